// Shows overlap on a real slow link with one GPU: rank 0 sums its shard there, while the other
// ranks only hold their rows in pinned host memory, at the far end of PCIe.
#include <algorithm>

#include <fmt/format.h>

#include "cli/bench/inputs.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/kernels/spmm/cost.hpp"
#include "vicinal/kernels/topology/tuner.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

class SlowLink {
 public:
  SlowLink(const GraphShard& graph, Index width, const Tuning& tuning)
      : graph_(&graph),
        tuning_(tuning),
        on_device_(graph.context().to_device(random_features(graph.nodes(), width))),
        on_host_(graph.context().pinned(on_device_.layout())) {
    graph.context().copy(on_host_, on_device_);
  }

  /// All ranks call this together.
  Trial time(Strategy strategy, Omit omit = Omit::nothing) const {
    Communicator& communicator = graph_->communicator();
    Context& context = graph_->context();
    const Index width = on_device_.columns();
    TopologyOptions options{.tuning = tuning_, .width = width, .omit = omit};
    options.tuning.strategy = strategy;
    const auto set_case = [&](const char* place) {
      trace_case(context, fmt::format("{} edges, {}, {}", graph_->incoming().matrix.entries(),
                                      name_of(strategy), place));
    };
    set_case("from the host");
    const Topology topology(*graph_, options);
    const SpmmPlan& plan = topology.by(End::target).plan(Reduction::sum);
    const Storage workspace = context.allocate(plan.workspace_bytes({width}));
    const Csr& edges = graph_->incoming().matrix;
    const SpanLabel label =
        omit == Omit::nothing
            ? SpanLabel{"aggregate",
                        spmm_cost({edges.rows, edges.columns, edges.entries(), false}, {width}),
                        width}
            : SpanLabel{"part of an aggregate", {}, width};
    const auto sum_into = [&](const Tensor& output) {
      const Span span(context, label);
      plan.run({.input = on_device_.matrix(), .output = output.matrix()}, workspace);
    };

    const Tensor output = context.zeros(DType::float32, on_device_.shape());
    const double milliseconds = measure_ms(
        communicator,
        [&] {
          if (communicator.rank() == 0) return sum_into(output);
          communicator.window()->open(on_host_.matrix(), {});
          communicator.window()->close();
        },
        5);

    const Tensor expected = context.zeros(DType::float32, on_device_.shape());
    set_case("on the GPU");
    sum_into(expected);
    if (communicator.rank() == 0 && omit == Omit::nothing) {
      require_equal(context.download(output), context.download(expected));
    }
    return {plan.tuning(width), milliseconds, plan.rows_moved()};
  }

 private:
  static void require_equal(const Tensor& over_the_link, const Tensor& on_the_device) {
    if (std::ranges::equal(over_the_link.span<const float>(), on_the_device.span<const float>())) {
      return;
    }
    throw Error("the sums over the slow link differ from those on the GPU; please report this");
  }

  const GraphShard* graph_;
  Tuning tuning_;
  Tensor on_device_;
  Tensor on_host_;
};

}  // namespace

Report run(const BenchOverlapCommand& command, Session& one_rank) {
  one_rank.start_job(Link::host);
  const Session session =
      one_rank.with_ranks(one_rank.options().ranks > 0 ? one_rank.job().ranks() : 4);
  if (!session.job().device().is_gpu()) {
    throw InputError("bench overlap times a GPU's link to its host; run it on a GPU");
  }
  if (session.job().has_processes() || session.job().ranks() < 2) {
    throw InputError(
        "bench overlap needs two or more ranks as threads; leave out --ranks and mpirun");
  }
  Report devices;
  Report table{.text = fmt::format("Rank 0's sum in ms, with the other ranks' rows in host memory\n"
                                   "{:<16} {:>10} {:>6} {:>9} {:>9} {:>9} {:>9} {:>17}\n",
                                   "graph", "rows moved", "pieces", "transfer", "compute",
                                   "pipelined", "bulk", "direct on ranges")};
  for (const std::string& name : command.graphs) {
    session.say("Measuring " + benchmark_label(name));
    Dataset data = load_benchmark(name, command.scale, session.reading(Needs::graph));
    data.features.reset();
    data.labels = data.split = {};
    Json row{{"graph", benchmark_label(name)}};
    const auto on_link = [&](const Session& ranks, const auto& measure) {
      ranks.on_shards(data, [&](DatasetShard& shard) {
        if (shard.graph.communicator().window() == nullptr) {
          throw Error("the GPUs cannot read each other; make only one visible");
        }
        const Json times =
            measure(SlowLink(shard.graph, command.width, ranks.tuning(shard.graph, command.width)));
        if (shard.graph.communicator().rank() != 0) return;
        row.update(times);
        devices = report_devices(shard.graph.communicator());
      });
    };
    on_link(session, [](const SlowLink& link) {
      const Trial pipelined = link.time(Strategy::pipelined);
      return Json{{"rows_moved", pipelined.rows_moved},
                  {"pieces", pipelined.tuning.pieces},
                  {"pipelined_ms", pipelined.milliseconds},
                  {"transfer_ms", link.time(Strategy::pipelined, Omit::compute).milliseconds},
                  {"compute_ms", link.time(Strategy::pipelined, Omit::transfer).milliseconds},
                  {"bulk_ms", link.time(Strategy::bulk).milliseconds}};
    });
    on_link(session.with_partition("ranges"), [](const SlowLink& link) {
      return Json{{"direct_ms", link.time(Strategy::direct).milliseconds}};
    });
    table.json["results"].push_back(row);
    const auto ms = [&](const char* key) { return row[key].get<double>(); };
    table.text += fmt::format("{:<16} {:>10} {:>6} {:>9.3f} {:>9.3f} {:>9.3f} {:>9.3f} {:>17.3f}\n",
                              benchmark_label(name), grouped(row["rows_moved"]),
                              row["pieces"].get<int>(), ms("transfer_ms"), ms("compute_ms"),
                              ms("pipelined_ms"), ms("bulk_ms"), ms("direct_ms"));
  }
  return devices += table;
}

}  // namespace vicinal::cli
