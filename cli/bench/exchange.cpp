// Times one sum over all ranks under each strategy, changing one knob at a time from its default.
#include <vector>

#include <fmt/format.h>

#include "cli/bench/inputs.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/kernels/topology/tuner.hpp"
#include "vicinal/runs/saved_tuning.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

struct Variant {
  Tuning tuning;
  const char* note = "";
};

std::vector<Variant> variants_for(const Communicator& communicator) {
  const bool on_gpu = communicator.context().on_gpu();
  std::vector<Variant> variants{{{}, "the cost model's choice"}, {{.strategy = Strategy::bulk}}};
  const auto sweep = [&]<class Value>(Strategy strategy, Value Tuning::* knob,
                                      const std::vector<Value>& values, const char* note = "") {
    for (const Value value : values) {
      variants.push_back({{.strategy = strategy}, note});
      variants.back().tuning.*knob = value;
    }
  };
  for (int slices = 2; slices <= communicator.size(); ++slices) {
    if (communicator.size() % slices == 0) sweep(Strategy::columns, &Tuning::slices, {slices});
  }
  for (const Strategy strategy : {Strategy::pipelined, Strategy::direct}) {
    if (strategy == Strategy::direct && communicator.window() == nullptr) break;
    variants.push_back({{.strategy = strategy}});
    sweep(strategy, &Tuning::chunk_length, {32, 128, 512});
    sweep(strategy, &Tuning::chunk_length, {Chunk::longest}, "no chunking");
    if (on_gpu) sweep(strategy, &Tuning::block_threads, {32, 128, 512});
    if (strategy == Strategy::pipelined) {
      sweep(strategy, &Tuning::pieces, {1, 4, 16});
      continue;
    }
    sweep(strategy, &Tuning::distance, {Tuning::no_interleaving}, "no interleaving");
    if (!on_gpu) continue;
    sweep(strategy, &Tuning::distance, {4, 64});
    sweep(strategy, &Tuning::granularity, {Granularity::thread, Granularity::block});
  }
  return variants;
}

}  // namespace

Report run(const BenchExchangeCommand& command, Session& session) {
  session.start_job();
  if (session.job().ranks() < 2) {
    throw InputError("there is nothing to exchange on one rank; give --ranks, or use mpirun");
  }
  Report devices;
  Report table{
      .text = fmt::format("{:<16} {:>9} {:>12}  {}\n", "graph", "ms", "rows moved", "options")};
  for (const std::string& name : command.graphs) {
    const std::string label = benchmark_label(name);
    session.say("Measuring " + label);
    const Dataset whole = load_benchmark(name, command.scale, session.reading(Needs::graph));
    session.on_shards({.graph = whole.graph}, [&](DatasetShard& shard) {
      const Communicator& communicator = shard.graph.communicator();
      for (const auto& [tuning, note] : variants_for(communicator)) {
        trace_case(communicator.context(), fmt::format("{}, {}", label, as_options(tuning)));
        const Trial trial = run_trial(shard.graph, {.tuning = tuning, .width = command.width});
        if (communicator.rank() != 0) continue;
        devices = report_devices(communicator);
        table.json["results"].push_back({{"graph", label},
                                         {"options", as_options(tuning)},
                                         {"note", note},
                                         {"exchange", name_of(trial.tuning.strategy)},
                                         {"ms", trial.milliseconds},
                                         {"rows_moved", trial.rows_moved}});
        const bool chose = tuning.strategy == Strategy::automatic;
        table.text +=
            fmt::format("{:<16} {:>9.3f} {:>12}  {}{}\n", label, trial.milliseconds,
                        grouped(trial.rows_moved), as_options(chose ? trial.tuning : tuning),
                        *note == 0 ? "" : fmt::format(" ({})", note));
      }
    });
  }
  return devices += table;
}

}  // namespace vicinal::cli
