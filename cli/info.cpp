#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/gnn/reach.hpp"
#include "vicinal/graph/encoders.hpp"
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

/// What becomes of each.
Report describe_columns(const std::vector<FeatureColumn>& columns, const std::string& key,
                        std::string_view label) {
  constexpr std::size_t most_shown = 40;
  Report report;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const FeatureColumn& column = columns[i];
    report.json[key + "_columns"].push_back(column.name);
    report.json[key + "_encodings"].push_back(
        {{"name", column.name}, {"width", column.width}, {"encoding", describe_encoding(column)}});
    if (i < most_shown) {
      report.text += line(i == 0 ? label : "",
                          fmt::format("{}: {}", column.describe(), describe_encoding(column)));
    }
  }
  if (columns.size() > most_shown) {
    report.text += line("", fmt::format("and {} more", columns.size() - most_shown));
  }
  return report;
}

Report describe_types(const Dataset& data) {
  Report report;
  for (const Dataset& type : data.types) {
    const Report columns = describe_columns(type.schema.features, "feature", "");
    Json own{{"nodes", type.graph.nodes()},
             {"features", type.features ? type.features->columns() : 0}};
    if (!columns.json.is_null()) own.update(columns.json);
    report.json["node_types"][type.schema.name] = own;
    report.text +=
        line("type", fmt::format("{}: {}, with {}", quote(type.schema.name),
                                 counted(type.graph.nodes(), "node"),
                                 type.features ? counted(type.features->columns(), "feature")
                                               : "learned embeddings"));
    report.text += columns.text;
  }
  const std::vector<Relation>& relations = data.schema.relations;
  if (relations.empty()) return report;
  report.json["relations"] = relations.size();
  report.text += line(
      "relations", fmt::format("{}, such as {}", relations.size(), quote(relations.front().name)));
  return report;
}

/// Without features or labels, the model is as wide as its hidden layers throughout.
Workload workload_of(const Dataset& data, const TrainOptions& options, Precision precision) {
  const Index nodes = data.graph.nodes();
  const Index in_split =
      data.split && data.level == Level::nodes ? nodes - count_part(data.split, Part::none) : nodes;
  Workload workload{
      architecture_of(options, data.features ? data.features->columns() : options.hidden,
                      data.labels ? data.classes : options.hidden, width_of(data.edge_features)),
      storage_of(precision), training_form(options, data.task), in_split};
  if (nodes > 0 && are_few(in_split, nodes)) workload.training->training_hops = 0;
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
  reading.reads_structure = true;
  const Dataset data = read_dataset(command.path, reading);
  Report report = describe_graph(data.graph);
  report += describe_ids(data.nodes);
  if (data.features) {
    const double density = data.features->density();
    report.json.update(Json{{"features", data.features->columns()}, {"feature_density", density}});
    report.text +=
        line("features", fmt::format("{}, {} of them not zero", grouped(data.features->columns()),
                                     percent(density)));
    if (data.schema.names_features()) {
      report += describe_columns(data.schema.features, "feature", "columns");
    }
  }
  report += describe_types(data);
  report += describe_columns(data.schema.edge_features, "edge_feature", "of edges");
  if (data.level == Level::graphs) {
    report += {{{"graphs", count_items(data)}}, line("graphs", grouped(count_items(data)))};
  }
  if (data.task == Task::link) report += {{{"task", "link"}}, line("task", "links")};
  if (!data.why_no_labels.empty()) session.warn(data.why_no_labels + ".");
  if (data.labels) {
    Index labelled = 0;
    for (Index node = 0; node < count_items(data); ++node) {
      labelled += is_labelled(data.labels, node) ? 1 : 0;
    }
    report.json.update(Json{{"task", name_of(data.task)},
                            {"classes", data.classes},
                            {fmt::format("labelled_{}s", noun_of(data.level)), labelled}});
    if (!data.class_names.empty()) report.json["class_names"] = data.class_names;
    report.text += line("labels", fmt::format("{}, on {}", count_outputs(data.classes, data.task),
                                              counted(labelled, noun_of(data.level))));
  }
  if (data.split) report += report_split(data);
  if (const int ranks = session.options().ranks; ranks > 0) {
    const Workload workload = workload_of(data, options, session.options().precision);
    if (!is_estimable(workload.model)) {
      throw InputError(fmt::format("the memory of {} cannot be estimated; choose another --model",
                                   workload.model.type->name));
    }
    const Stopwatch cutting;
    const Partition partition = session.partition(data, ranks);
    report.json["partition_ms"] = cutting.milliseconds();
    report += describe_shards(data, partition, workload);
  }
  return report;
}

}  // namespace vicinal::cli
