// Times an epoch on one device, and projects it to more by the cost model and the graph's real
// cuts.
#include <algorithm>
#include <cmath>
#include <optional>

#include <fmt/format.h>

#include "cli/bench/epoch.hpp"
#include "cli/bench/inputs.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/kernels/spmm/cost_model.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

ShardSize largest_shard(const Graph& graph, const Partition& partition) {
  ShardSize most;
  for (int rank = 0; rank < partition.ranks(); ++rank) {
    const ShardSize size = size_of_shard(graph, partition, rank);
    most = {std::max(most.nodes, size.nodes), std::max(most.edges, size.edges),
            std::max(most.cut_edges, size.cut_edges), std::max(most.halo_rows, size.halo_rows)};
  }
  return most;
}

double part_of_whole(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<Index>(whole, 1));
}

/// `measured` is one device's row, with its steps.
double projected_ms(const Json& measured, const Graph& graph, ExchangeProblem problem,
                    DType dtype) {
  double steps_ms = 0;
  for (const Json& step : measured["steps"]) steps_ms += step["ms"].get<double>();
  double total = 0;
  for (const Json& step : measured["steps"]) {
    // Timed alone, each op also pays for a launch.
    const double alone = step["ms"].get<double>() * measured["epoch_ms"].get<double>() / steps_ms;
    if (!step["name"].get<std::string>().starts_with("aggregate")) {
      total += alone * part_of_whole(problem.size.nodes, graph.nodes());
      continue;
    }
    problem.width = words_for(step["width"].get<Index>(), dtype);
    total += std::max(alone * part_of_whole(problem.size.edges, graph.edges()),
                      1000 * predict_seconds(problem, choose_exchange(problem, {})));
  }
  return total;
}

/// In bytes a second.
double bandwidth_of(const BenchProjectionCommand& command, Link link, bool on_gpu) {
  const bool is_peer = link == Link::peer;
  const std::optional<double> given = is_peer ? command.peer_bandwidth : command.network_bandwidth;
  if (!given) return nominal_bandwidth(link, on_gpu);
  if (!std::isfinite(*given) || *given <= 0) {
    throw InputError(fmt::format("--{}-bandwidth is {:g}; give a positive number of GB/s",
                                 is_peer ? "peer" : "network", *given));
  }
  return *given * 1e9;
}

std::string assumptions(const BenchProjectionCommand& command, bool on_gpu) {
  return fmt::format(
      "Only the time on 1 rank is measured. The others are projections, which assume that:\n"
      "- up to {} devices are joined at {:g} GB/s each, and more at {:g} GB/s each;\n"
      "- an aggregation takes the cost model's time for the largest shard, or that shard's part of "
      "the measured time if that is longer;\n"
      "- other ops shrink with the largest shard's nodes;\n"
      "- launches, meetings of ranks and the sum of their gradients take no time.\n",
      command.per_machine, bandwidth_of(command, Link::peer, on_gpu) / 1e9,
      bandwidth_of(command, Link::network, on_gpu) / 1e9);
}

void require_projectable(const BenchModel& model) {
  if (!nn::traits_of(architecture_of(model.options, 1, 1)).has_regions) return;
  throw InputError(fmt::format(
      "--models: the cost model does not cover the message function of {}; choose another",
      model.name));
}

template <class... Cells>
std::string projection_line(const Cells&... cells) {
  return fmt::format("{:<16} {:<10} {:>5} {:>12} {:>9} {:>8} {}\n", cells...);
}

}  // namespace

Report run(const BenchProjectionCommand& command, Session& session) {
  const std::vector<BenchModel> models = parse_models(command.models, command.dropout);
  for (const BenchModel& model : models) require_projectable(model);
  require_one_process("bench projection");
  session.start_job();
  const bool on_gpu = session.job().device().is_gpu();
  const DType dtype = storage_of(session.options().precision);
  const std::string assumed = assumptions(command, on_gpu);
  Report devices;
  Report table{.text = projection_line("graph", "model", "ranks", "halo rows", "epoch ms",
                                       "speed-up", "source")};
  for (const std::string& name : command.graphs) {
    const Dataset data = load_for_training(name, command.scale, session);
    const std::string label = benchmark_label(name);
    std::vector<ExchangeProblem> problems;
    problems.reserve(command.ranks.size());
    for (const int ranks : command.ranks) {
      const Link link = ranks <= command.per_machine ? Link::peer : Link::network;
      problems.push_back({.size = largest_shard(data.graph, session.partition(data, ranks)),
                          .on_gpu = on_gpu,
                          .link = link,
                          .bandwidth = bandwidth_of(command, link, on_gpu)});
    }
    for (const BenchModel& model : models) {
      const EpochTime alone = time_epoch(session, data, name, model, true);
      devices = alone.devices;
      const double alone_ms = alone.row["epoch_ms"];
      const auto add = [&](int ranks, Index halo_rows, double milliseconds) {
        table.json["results"].push_back({{"graph", label},
                                         {"model", model.name},
                                         {"ranks", ranks},
                                         {"halo_rows", halo_rows},
                                         {ranks > 1 ? "projected_ms" : "epoch_ms", milliseconds}});
        table.text += projection_line(
            label, model.name, ranks, grouped(halo_rows), fmt::format("{:.3f}", milliseconds),
            fmt::format("{:.2f}", alone_ms / milliseconds), ranks > 1 ? "projected" : "measured");
      };
      add(1, 0, alone_ms);
      for (std::size_t i = 0; i < problems.size(); ++i) {
        add(command.ranks[i], problems[i].size.halo_rows,
            projected_ms(alone.row, data.graph, problems[i], dtype));
      }
    }
  }
  table += {{{"assumptions", assumed}}, assumed};
  return devices += table;
}

}  // namespace vicinal::cli
