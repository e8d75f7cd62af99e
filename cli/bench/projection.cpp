// Times an epoch on one device. Then it times the busiest rank of larger jobs, alone, on stated
// links.
#include <algorithm>
#include <cmath>
#include <future>

#include <fmt/format.h>

#include "cli/bench/epoch.hpp"
#include "cli/bench/inputs.hpp"
#include "cli/bench/lone_rank.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/kernels/topology/tuner.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

constexpr double latency_seconds = 1e-5;

/// All ranks plan and run the first epoch, here, since what one fetches turns on the others' edges.
Report time_alone(const Session& session, const Dataset& data, const BenchModel& model,
                  const Partition& partition, StatedLink link, bool with_steps) {
  TrainOptions options = model.options;
  options.precision = session.options().precision;
  const int slices = session.options().slices;
  options.tuning = {.strategy = slices > 0 ? Strategy::columns : Strategy::pipelined,
                    .pieces = session.options().pieces,
                    .slices = slices};
  options.stream_features = false;
  Report report;
  const int threads = thread_count();
  std::promise<void> timing;
  const std::shared_future<void> timed = timing.get_future();
  const auto time_rank = [&](const SharedCommunicator& communicator) {
    Context& context = communicator->context();
    set_link(*communicator, link);
    DatasetShard shard = shard_of({communicator, data.graph, partition}, data);
    const Learner learner(std::array{ViewShard(shard)}, validate(options));
    learner.training().run();
    context.synchronize();
    // The shards' loads are about equal, so the busiest is the one with the largest halo.
    const Index halo_rows = shard.graph.incoming().halo->rows();
    const std::vector<Index> halos = communicator->all_gather(std::vector{halo_rows});
    if (communicator->rank() != std::ranges::max_element(halos) - halos.begin()) {
      return timed.wait();  // since freeing their memory would stall the device
    }
    const std::promise<void> until_return = std::move(timing);
    set_thread_count(threads);
    leave_alone(*communicator, link);
    learner.training().run();
    report.json = {{"halo_rows", halo_rows}, {"bytes_received", link.bytes}};
    report.json["projected_ms"] = measure_ms(*communicator, [&] { learner.training().run(); });
    if (!with_steps) return;
    const Report steps = time_steps(context, learner.training());
    report += {{{"steps", steps.json}}, steps.text};
  };
  session.with_ranks(partition.ranks()).on_ranks(time_rank);
  return report;
}

/// In bytes a second.
double bandwidth_of(const BenchProjectionCommand& command, bool is_peer) {
  const double given = is_peer ? command.peer_bandwidth : command.network_bandwidth;
  if (std::isfinite(given) && given > 0) return given * 1e9;
  throw InputError(fmt::format("--{}-bandwidth is {:g}; give a positive number of GB/s",
                               is_peer ? "peer" : "network", given));
}

std::string assumptions(const BenchProjectionCommand& command) {
  return fmt::format(
      "Only the time on 1 rank is of a whole run. The others are projections: the rank with the "
      "largest halo runs alone, and\n"
      "- up to {} devices are joined at {:g} GB/s each, and more at {:g} GB/s each;\n"
      "- a transfer takes {:g} microseconds more;\n"
      "- it never waits for another rank.\n",
      command.per_machine, bandwidth_of(command, true) / 1e9, bandwidth_of(command, false) / 1e9,
      latency_seconds * 1e6);
}

template <class... Cells>
std::string projection_line(const Cells&... cells) {
  return fmt::format("{:<16} {:<10} {:>5} {:>12} {:>10} {:>9} {:>8} {}\n", cells...);
}

}  // namespace

Report run(const BenchProjectionCommand& command, Session& session) {
  const std::vector<BenchModel> models = parse_models(command.models, command.dropout);
  require_one_process("bench projection");
  session.start_job();
  const std::string assumed = assumptions(command);
  Report devices;
  Report table{.text = projection_line("graph", "model", "ranks", "halo rows", "received",
                                       "epoch ms", "speed-up", "source")};
  for (const std::string& name : command.graphs) {
    const Dataset data = load_for_training(name, command.scale, session);
    std::vector<Partition> jobs;
    jobs.reserve(command.ranks.size());
    for (const int ranks : command.ranks) jobs.push_back(session.partition(data, ranks));
    for (const BenchModel& model : models) {
      const EpochTime alone = time_epoch(session, data, name, model, false);
      devices = alone.devices;
      const double alone_ms = alone.row["epoch_ms"];
      const auto add = [&](int ranks, Json row) {
        const double milliseconds = row[ranks > 1 ? "projected_ms" : "epoch_ms"];
        table.text += projection_line(
            benchmark_label(name), model.name, ranks, grouped(row["halo_rows"]),
            format_bytes(row["bytes_received"]), fmt::format("{:.3f}", milliseconds),
            fmt::format("{:.2f}", alone_ms / milliseconds), ranks > 1 ? "projected" : "measured");
        row.update(Json{{"graph", benchmark_label(name)}, {"model", model.name}, {"ranks", ranks}});
        table.json["results"].push_back(row);
      };
      add(1, {{"halo_rows", 0}, {"bytes_received", 0}, {"epoch_ms", alone_ms}});
      for (const Partition& job : jobs) {
        const int ranks = job.ranks();
        const StatedLink link{bandwidth_of(command, ranks <= command.per_machine), latency_seconds};
        const Report rank = time_alone(session, data, model, job, link, command.steps);
        add(ranks, rank.json);
        table.text += rank.text;
      }
    }
  }
  table += {{{"assumptions", assumed}}, assumed};
  return devices += table;
}

}  // namespace vicinal::cli
