// Times sums over neighbours. Every result is checked: on a GPU against cuSPARSE, which is timed
// too, and on the CPU against the float64 reference. 16-bit sums are also timed
// against our own in float32.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include <fmt/format.h>

#include "cli/bench/cusparse.hpp"
#include "cli/bench/inputs.hpp"
#include "cli/bench/sum_errors.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/gnn/aggregator.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/topology/reference.hpp"
#include "vicinal/kernels/topology/tuner.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// Rounding in a float32 sum of a million terms stays under this, and a lost edge does not.
constexpr double tolerance = 2e-4;

class GraphBench {
 public:
  GraphBench(Context& context, const Graph& graph, const BenchAggregateCommand& command,
             DType dtype, std::string label)
      : label_(std::move(label)),
        context_(&context),
        graph_(graph),
        dtype_(dtype),
        samples_(command.samples || graph.edges() > std::numeric_limits<NodeId>::max()),
        aggregator_({context, graph}, Reduce::sum,
                    {{.blocks = command.without_blocks ? Blocks::never : Blocks::automatic}}) {
    context.synchronize();
    plan_ms_ = since_start_.milliseconds();
    if constexpr (cuda_built) {
      if (context.on_gpu() && !samples_) baseline_.emplace(context, graph);
    }
  }

  Json measure(Index width) {
    const Tensor floats = context_->to_device(random_features(graph_.nodes(), width));
    const Tensor input = cast(floats, dtype_);
    const Tensor output = poisoned(input);
    const double milliseconds = time_sums(input, output);
    Json row{{"edges", graph_.edges()},
             {"dense_edges", graph_.edges() - aggregator_.plan().indices().size()},
             {"width", width},
             {"plan_ms", plan_ms_},
             {"ms", milliseconds}};

    const Tensor wide = cast(input, DType::float32);
    const Tensor expected = poisoned(floats);
    if (is_16_bit(dtype_)) {
      const double wide_ms = time_sums(wide, expected);
      row.update(Json{{"fp32_ms", wide_ms}, {"speedup", wide_ms / milliseconds}});
    } else if (!baseline_ && !samples_) {
      reference::run(graph_, Reduce::sum, reference::Aggregate{input.matrix(), expected.matrix()});
    }
    if constexpr (cuda_built) {
      if (baseline_) {
        const BaselineTime best = baseline_->fastest(wide.matrix(), expected.matrix());
        row.update(Json{{"cusparse_ms", best.milliseconds},
                        {"cusparse_algorithm", best.algorithm},
                        {"cusparse_speedup", best.milliseconds / milliseconds}});
        if (!is_16_bit(dtype_)) row["speedup"] = row["cusparse_speedup"];
      }
    }
    const Tensor result = context_->download(output);
    const double error =
        samples_ ? sampled_error(graph_.incoming(), result.view(), context_->download(input).view())
                 : largest_error(graph_.incoming(), result.view(),
                                 context_->download(expected).matrix());
    if (error > tolerance) {
      throw Error(fmt::format("the sums at width {} are wrong by {:.2g}; please report this", width,
                              error));
    }
    row["error"] = error;
    return row;
  }

 private:
  double time_sums(const Tensor& input, const Tensor& output) {
    trace_case(*context_, fmt::format("{}, {}", label_, name_of(input.dtype())));
    const Executable sums = aggregator_.bind(input, output);
    Communicator alone(*context_);
    return measure_ms(alone, [&] { sums.run_as("aggregate", input.columns()); });
  }

  Tensor cast(const Tensor& matrix, DType dtype) const {
    if (matrix.dtype() == dtype) return matrix;
    Tensor result = context_->empty(Layout::padded(dtype, matrix.shape()));
    vicinal::run(*context_, Pointwise{.input = matrix.view(), .output = result.view()});
    context_->synchronize();
    return result;
  }

  /// NaNs, so that a value that is never written cannot pass the check.
  Tensor poisoned(const Tensor& like) const {
    Tensor tensor = context_->empty(Layout::padded(like.dtype(), like.shape()));
    context_->fill(tensor.storage(), std::byte{0xff});
    return tensor;
  }

  Stopwatch since_start_;
  std::string label_;
  Context* context_;
  Graph graph_;
  DType dtype_;
  bool samples_;  ///< cuSPARSE and the reference cannot take every graph
  Aggregator aggregator_;
  double plan_ms_ = 0;
  std::optional<CusparseSum> baseline_;
};

std::string format_row(const Json& row) {
  std::string text =
      fmt::format("{:<16} {:>12} {:>8.0f} {:>6} {:>9.3f} {:>8.1e}", row["graph"].get<std::string>(),
                  grouped(row["edges"]), row["plan_ms"].get<double>(), row["width"].get<Index>(),
                  row["ms"].get<double>(), row["error"].get<double>());
  if (row.contains("fp32_ms")) {
    text += fmt::format(" {:>9.3f} {:>7.2f}", row["fp32_ms"].get<double>(),
                        row["speedup"].get<double>());
  }
  if (row.contains("cusparse_ms")) {
    text += fmt::format(" {:>12.3f} {:<9} {:>7.2f}", row["cusparse_ms"].get<double>(),
                        row["cusparse_algorithm"].get<std::string>(),
                        row["cusparse_speedup"].get<double>());
  }
  return text + "\n";
}

void summarize_speedups(Report& report, const std::string& key, std::string_view baseline) {
  const auto has_key = [&](const Json& row) { return row.contains(key); };
  if (!std::all_of(report.json["results"].begin(), report.json["results"].end(), has_key)) return;
  double logarithms = 0;
  double lowest = INFINITY;
  for (const Json& row : report.json["results"]) {
    logarithms += std::log(row[key].get<double>());
    lowest = std::min(lowest, row[key].get<double>());
  }
  const double mean = std::exp(logarithms / static_cast<double>(report.json["results"].size()));
  report.json.update(Json{{"mean_" + key, mean}, {"lowest_" + key, lowest}});
  report.text +=
      fmt::format("{:.2f} times {} (geometric mean); at least {:.2f}\n", mean, baseline, lowest);
}

}  // namespace

Report run(const BenchAggregateCommand& command, Session& session) {
  Context context(choose_device(session.options().device));
  context.set_trace(session.start_trace(context.device()));
  const DType dtype = storage_of(session.options().precision);
  const char* compared = context.on_gpu() ? "  cuSPARSE ms algorithm speedup" : "";
  Report report = report_devices(Communicator(context));
  report.json["precision"] = name_of(session.options().precision);
  report.text +=
      fmt::format("{:<16} {:>12} {:>8} {:>6} {:>9} {:>8}{}{}\n", "graph", "edges", "plan ms",
                  "width", "ms", "error", is_16_bit(dtype) ? "   fp32 ms speedup" : "", compared);
  for (const std::string& name : command.graphs) {
    fmt::print(stderr, "Measuring {}\n", benchmark_label(name));
    Graph graph = load_benchmark(name, command.scale, session.reading(Needs::graph)).graph;
    if (command.orders_ids) graph = in_community_order(context, graph);
    if (graph.edges() == 0) fail_in(name, "it has no edges, so there is nothing to time");
    GraphBench bench(context, graph, command, dtype, benchmark_label(name));
    for (const Index width : command.widths) {
      Json row{{"graph", benchmark_label(name)}};
      row.update(bench.measure(width));
      report.text += format_row(row);
      report.json["results"].push_back(row);
    }
  }
  summarize_speedups(report, "speedup", is_16_bit(dtype) ? "fp32" : "cuSPARSE's best");
  if (is_16_bit(dtype)) summarize_speedups(report, "cusparse_speedup", "cuSPARSE's best in fp32");
  return report;
}

}  // namespace vicinal::cli
