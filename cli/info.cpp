#include <algorithm>

#include <fmt/core.h>

#include "cli/wording.hpp"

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

}  // namespace

Report run(const InfoCommand& command, const SharedOptions& shared) {
  const Dataset data = read_dataset(command.path, {.direction = shared.direction()});
  Report report = describe_graph(data.graph);
  if (data.features) {
    const double density = data.features->density();
    report.json.update(Json{{"features", data.features->columns()}, {"feature_density", density}});
    report.text +=
        line("features", fmt::format("{}, {} of them not zero", grouped(data.features->columns()),
                                     percent(density)));
  }
  if (data.labels) {
    const Index labelled =
        data.labels.size() - std::ranges::count(data.labels.span<const std::int32_t>(), unlabelled);
    report.json.update(Json{{"classes", data.classes}, {"labelled_nodes", labelled}});
    report.text += line("classes", fmt::format("{}, on {}", grouped(data.classes),
                                               counted(labelled, "labelled node")));
  }
  if (data.split) {
    const Index train = count_part(data.split, Part::train);
    const Index valid = count_part(data.split, Part::valid);
    const Index test = count_part(data.split, Part::test);
    report.json.update(Json{{"train_nodes", train}, {"valid_nodes", valid}, {"test_nodes", test}});
    report.text += line("split", fmt::format("train {}, validation {}, test {}", grouped(train),
                                             grouped(valid), grouped(test)));
  }
  return report;
}

}  // namespace vicinal::cli
