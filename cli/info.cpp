#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/graph/formats/listed_graph.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

Report describe_graph(const Graph& graph) {
  const GraphStatistics counts = statistics(graph);
  const double mean_degree =
      static_cast<double>(graph.edges()) / static_cast<double>(std::max<Index>(graph.nodes(), 1));
  return {.json = {{"nodes", graph.nodes()},
                   {"edges", graph.edges()},
                   {"symmetric", graph.symmetric()},
                   {"weighted", graph.weighted()},
                   {"self_loops", counts.self_loops},
                   {"lone_nodes", counts.lone_nodes},
                   {"max_in_degree", counts.max_in_degree}},
          .text = line("nodes", fmt::format("{}, of which {} without an edge",
                                            grouped(graph.nodes()), grouped(counts.lone_nodes))) +
                  line("edges", fmt::format("{}, {}, {}, with {}", grouped(graph.edges()),
                                            graph.symmetric() ? "symmetric" : "not symmetric",
                                            graph.weighted() ? "weighted" : "unweighted",
                                            counted(counts.self_loops, "self loop"))) +
                  line("in-degree", fmt::format("{:.1f} on average, {} at most", mean_degree,
                                                grouped(counts.max_in_degree)))};
}

Report describe_ids(const Nodes& nodes) {
  if (!nodes.names && nodes.first == 0) return {.json = {{"ids", "rows"}}};
  return {.json = {{"ids", nodes.names ? "names" : "from-1"}},
          .text = line("ids", nodes.names && nodes.count > 0
                                  ? "names, such as " + describe_node(nodes, 0)
                                  : "from 1")};
}

Report describe_columns(const std::vector<FeatureColumn>& columns) {
  constexpr std::size_t most_shown = 8;
  Json names;
  std::string text;
  for (const FeatureColumn& column : columns) {
    names.push_back(column.name);
    if (names.size() > most_shown) continue;
    text += (text.empty() ? "" : ", ") + column.describe();
    if (!column.categories.empty()) {
      text += fmt::format(" ({})", counted(column.width, "category", "categories"));
    } else if (column.width > 1) {
      text += fmt::format(" ({} numbers)", column.width);
    }
  }
  if (columns.size() > most_shown) text += fmt::format(" and {} more", columns.size() - most_shown);
  return {.json = {{"feature_columns", names}}, .text = line("columns", text)};
}

/// Without features or labels, the model is as wide as its hidden layers throughout.
Workload workload_of(const Dataset& data, const TrainOptions& options, Precision precision) {
  const Index nodes = data.graph.nodes();
  const Index in_split = data.split ? nodes - count_part(data.split, Part::none) : nodes;
  Workload workload{
      architecture_of(options, data.features ? data.features->columns() : options.hidden,
                      data.labels ? data.classes : options.hidden,
                      data.edge_features ? data.edge_features.columns() : 0),
      storage_of(precision), training_form(options, data.task), in_split};
  workload.training->picks_rows = nodes > 0 && scores_split_alone(in_split, nodes);
  workload.has_constant_features = options.dropout == 0;
  return workload;
}

Report describe_shards(const Dataset& data, const Partition& partition, const Workload& workload) {
  const Index width = nn::traits_of(workload.model).widest_message;
  const auto row = [](auto... cells) {
    return fmt::format("{:>4} {:>13} {:>15} {:>15} {:>13} {:>10}\n", cells...);
  };
  std::string table = "\n" + row("rank", "nodes", "edges", "cut edges", "halo rows", "memory");
  Json shards;
  ShardSize all;
  ShardSize most;
  for (int rank = 0; rank < partition.ranks(); ++rank) {
    const ShardSize size = size_of_shard(data.graph, partition, rank);
    Workload own = workload;
    own.scored_nodes = workload.scored_nodes * size.nodes / std::max<Index>(data.graph.nodes(), 1);
    const Index bytes = estimate_memory(size, data.graph.symmetric(), own);
    shards.push_back({{"nodes", size.nodes},
                      {"edges", size.edges},
                      {"cut_edges", size.cut_edges},
                      {"halo_rows", size.halo_rows},
                      {"memory_bytes", bytes}});
    table += row(rank, grouped(size.nodes), grouped(size.edges), grouped(size.cut_edges),
                 grouped(size.halo_rows), format_bytes(bytes));
    all.cut_edges += size.cut_edges;
    all.halo_rows += size.halo_rows;
    most.nodes = std::max(most.nodes, size.nodes);
    most.edges = std::max(most.edges, size.edges);
  }
  const auto fraction = [](Index part, Index whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<Index>(whole, 1));
  };
  const double node_balance = fraction(most.nodes * partition.ranks(), data.graph.nodes());
  const double edge_balance = fraction(most.edges * partition.ranks(), data.graph.edges());
  const Index bytes =
      all.halo_rows * scratch_stride(words_for(width, workload.dtype)) * Index{sizeof(float)};
  return {
      .json = {{"ranks", partition.ranks()},
               {"node_balance", node_balance},
               {"edge_balance", edge_balance},
               {"cut_edges", all.cut_edges},
               {"rows_moved", all.halo_rows},
               {"bytes_exchanged", bytes},
               {"shares", shards}},
      .text = line("balance",
                   fmt::format(
                       "the largest shard has {:.2f} times the mean of nodes, and {:.2f} of edges",
                       node_balance, edge_balance)) +
              line("cut", fmt::format("{}, {} of all", counted(all.cut_edges, "edge"),
                                      percent(fraction(all.cut_edges, data.graph.edges())))) +
              line("exchanged",
                   fmt::format("{} an aggregation, {} at width {}; under --exchange direct, one "
                               "for each cut edge",
                               counted(all.halo_rows, "row"), format_bytes(bytes), width)) +
              line("memory", fmt::format("estimated for training {} on dense features",
                                         describe(workload.model))) +
              table};
}

}  // namespace

Report run(const InfoCommand& command, Session& session) {
  const std::string extension = extension_of(command.path);
  if (extension == ".onnx" || (extension == ".xml" && !is_graphml(command.path))) {
    return describe_exported(command.path);
  }
  const TrainOptions options = options_for(command.model);
  DatasetOptions reading = session.reading(Needs::graph);
  reading.files.allows_infinite_weights = true;
  reading.reads_edge_features = architecture_of(options, 1, 1, 1).edge_features > 0;
  const Dataset data = read_dataset(command.path, reading);
  Report report = describe_graph(data.graph);
  report += describe_ids(data.nodes);
  if (data.features) {
    const double density = data.features->density();
    report.json.update(Json{{"features", data.features->columns()}, {"feature_density", density}});
    report.text +=
        line("features", fmt::format("{}, {} of them not zero", grouped(data.features->columns()),
                                     percent(density)));
    if (data.schema.names_features()) report += describe_columns(data.schema.features);
  }
  if (data.labels) {
    Index labelled = 0;
    for (Index node = 0; node < data.graph.nodes(); ++node) {
      labelled += is_labelled(data.labels, node) ? 1 : 0;
    }
    report.json.update(Json{
        {"task", name_of(data.task)}, {"classes", data.classes}, {"labelled_nodes", labelled}});
    if (!data.class_names.empty()) report.json["class_names"] = data.class_names;
    report.text += line("labels", fmt::format("{}, on {}", count_outputs(data.classes, data.task),
                                              counted(labelled, "node")));
  }
  if (data.split) report += report_split(data.split);
  if (const int ranks = session.options().ranks; ranks > 0) {
    report += describe_shards(data, session.partition(data, ranks),
                              workload_of(data, options, session.options().precision));
  }
  return report;
}

}  // namespace vicinal::cli
