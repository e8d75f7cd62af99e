// What a bug report about ranks should hold: the machine, its links, and whether a small run on
// them agrees with one rank's.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "vicinal/comm/trials.hpp"
#include "vicinal/gnn/trainer.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// Ranks add in another order.
constexpr double loss_tolerance = 1e-4;
constexpr std::array link_names{"memory", "peer", "host", "network"};

std::vector<float> losses_of(const DatasetShard& shard) {
  std::vector<float> losses;
  for (const char* type : {"gcn", "gat"}) {
    Trainer trainer(shard, options_for({parse_model_type(type)}));
    for (int epoch = 0; epoch < 3; ++epoch) losses.push_back(trainer.run_epoch().loss);
  }
  return losses;
}

Report report_machine() {
  Report report{
      {{"version", VICINAL_VERSION}, {"gpus", gpu_count()}},
      line("version", VICINAL_VERSION) +
          line("GPUs", gpu_count() > 0 ? std::to_string(gpu_count()) : "none: " + why_no_gpu())};
  for (const char* name : {"mpi", "nccl", "nvshmem"}) {
    std::string state = "loads";
    try {
      Module(name).require();
    } catch (const Error& error) {
      state = error.what();
    }
    report.json["modules"][name] = state;
    report.text += line(name, state);
  }
  return report;
}

Report report_links(Communicator& communicator) {
  const JobLayout& layout = communicator.layout();
  const int ranks = communicator.size();
  const std::vector<double> rates = measure_links(communicator);
  const std::vector<int> gpus =
      communicator.all_gather(std::vector{communicator.context().device().index});
  const char* link = link_names.at(static_cast<int>(layout.link));
  Report report = report_devices(communicator);
  report += {{{"link", link}, {"passed_over", layout.passed_over}, {"links", Json::array()}},
             line("link", link)};
  for (const std::string& sentence : layout.passed_over) {
    report.text += line("passed over", sentence);
  }
  for (int reader = 0; reader < ranks && ranks > 1; ++reader) {
    std::string cells;
    for (int owner = 0; owner < ranks; ++owner) {
      const double rate = rates[reader * ranks + owner] / 1e9;
      cells += owner == reader ? fmt::format("{:>8}", "-") : fmt::format("{:>8.1f}", rate);
      if (owner != reader) {
        report.json["links"].push_back({{"from", owner}, {"to", reader}, {"gb_per_s", rate}});
      }
    }
    const std::string place =
        communicator.context().on_gpu() ? fmt::format(" (GPU {})", gpus[reader]) : "";
    report.text +=
        line(reader == 0 ? "GB/s" : "", fmt::format("{}  to rank {}{}", cells, reader, place));
  }
  return report;
}

Report report_agreement(const std::vector<float>& spread, const std::vector<float>& alone) {
  double worst = 0;
  for (std::size_t i = 0; i < alone.size(); ++i) {
    const double difference = std::abs(spread[i] / alone[i] - 1);
    if (difference > worst || std::isnan(difference)) worst = difference;
  }
  return {{{"loss_difference", worst}, {"ok", worst <= loss_tolerance}},
          line("small run",
               fmt::format("its losses differ from one rank's by {:.1e}, where {:.0e} is allowed",
                           worst, loss_tolerance))};
}

}  // namespace

Report run(const DoctorCommand& /*command*/, Session& session) {
  const bool on_gpu = choose_device(session.options().device).is_gpu();
  session.start_job();
  const bool chooses = session.options().ranks == 0 && !session.job().has_processes();
  const Session spread =
      chooses ? session.with_ranks(std::max(on_gpu ? gpu_count() : 0, 2)) : session;
  const Dataset data = generate_dataset({"small", 4000, 60'000, 200, 0.7, 24, 5}, 0);
  Report report = report_machine();
  try {
    spread.on_shards(data, [&](DatasetShard& shard) {
      Communicator& communicator = shard.graph.communicator();
      const Report links = report_links(communicator);
      if (communicator.rank() == 0) report += links;
      const std::vector<float> losses = losses_of(shard);
      if (communicator.rank() > 0) return;
      report +=
          report_agreement(losses, losses_of(shard_of({communicator.context(), data.graph}, data)));
    });
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    if (!session.speaks()) throw;
    report += {{{"ok", false}, {"error", error.what()}}, line("error", error.what())};
  }
  if (session.speaks()) report.text += line("ok", report.json["ok"] == true ? "yes" : "no");
  return report;
}

}  // namespace vicinal::cli
