#include <fmt/core.h>

#include "cli/outputs.hpp"
#include "cli/wording.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal::cli {

Report run(const AggregateCommand& command, const SharedOptions& shared) {
  const Reduce reduce = parse_reduce(command.reduce);
  Context context(choose_device(shared.device));
  check_output(command.out, {".npy"}, {command.graph, command.features});
  const Tensor features = read_features(command.features).dense();
  const Graph graph = read_dataset_graph(command.graph, features.rows(), shared.direction());

  // One run would not earn back the search for a visit order.
  const AggregatePlan plan(
      context, graph,
      {.reduce = reduce, .backward = false, .tuning = {.order = VisitOrder::as_given}});
  const Tensor input = context.to_device(features);
  const Tensor output = context.empty(Layout::padded(DType::float32, features.shape()));
  const Storage workspace = context.allocate(plan.forward_workspace_bytes(features.columns()));
  const double milliseconds =
      context.time_ms([&] { plan.forward({input.matrix(), output.matrix()}, workspace); });
  write_npy(command.out, context.download(output));

  Report report{.json = {{"nodes", graph.nodes()},
                         {"edges", graph.edges()},
                         {"width", features.columns()},
                         {"reduce", command.reduce},
                         {"aggregate_ms", milliseconds},
                         {"out", command.out}}};
  report.json.update(to_json(context));
  report.text =
      line("aggregated", fmt::format("{} over {} and {} at width {}, in {}", command.reduce,
                                     counted(graph.nodes(), "node"), counted(graph.edges(), "edge"),
                                     features.columns(), duration(milliseconds))) +
      line("device", describe(context)) + line("saved", command.out);
  return report;
}

}  // namespace vicinal::cli
