// Graphs in host memory, and aggregation over them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "python/native/runtime.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/ops/aggregate/aggregate.hpp"

namespace vicinal::python {
namespace {

Direction direction_of(bool undirected) {
  return undirected ? Direction::undirected : Direction::as_given;
}

Graph make_graph(Index nodes, const Tensor& sources, const Tensor& targets, const Tensor& weights,
                 bool undirected) {
  return {nodes,
          {sources.span<const NodeId>(), targets.span<const NodeId>(), weights.span<const float>()},
          direction_of(undirected)};
}

Graph read(const Path& path, bool undirected) {
  return read_dataset(path, {.direction = direction_of(undirected), .reads_labels = false}).graph;
}

std::tuple<Tensor, Tensor, Tensor> edges_of(const Graph& graph) {
  return {graph.incoming().indices, entry_rows(graph.incoming()), graph.incoming().values};
}

/// Each node's rank.
Tensor owners(Runtime& runtime, Stream stream, const Graph& graph, int ranks, bool by_community) {
  return runtime.run(stream, [&] {
    const Tensor line = by_community ? community_line(runtime.context(), graph) : Tensor();
    const Partition partition = cut_evenly(graph, line, ranks);
    Tensor found = Tensor::host(DType::int32, {graph.nodes()});
    for (int rank = 0; rank < ranks; ++rank) {
      const Tensor nodes = partition.items_of(rank);
      for (const NodeId node : nodes.span<const NodeId>()) found.data<NodeId>()[node] = rank;
    }
    return found;
  });
}

class Aggregator {
 public:
  Aggregator(SharedRuntime runtime, Stream stream, const Graph& graph, const std::string& reduce,
             bool tuned)
      : runtime_(std::move(runtime)), plan_(runtime_->run(stream, [&] {
          const Tuning tuning{.order = tuned ? VisitOrder::automatic : VisitOrder::as_given};
          return AggregatePlan(runtime_->context(), graph, {parse_reduce(reduce), false, tuning});
        })) {}

  void run(Stream stream, const Tensor& input, const Tensor& output) const {
    runtime_->run(stream, [&] {
      const Index bytes = plan_.forward_workspace_bytes(input.columns(), input.dtype());
      plan_.forward({runtime_->rows(input), runtime_->rows(output)},
                    bytes > 0 ? runtime_->context().allocate(bytes) : Storage());
    });
  }

 private:
  SharedRuntime runtime_;
  AggregatePlan plan_;
};

}  // namespace

void bind_graph(nb::module_& module) {
  using namespace nb::literals;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Graph>(module, "Graph")
      .def_static("of", make_graph, "nodes"_a, "sources"_a, "targets"_a, "weights"_a.none(),
                  "undirected"_a, released)
      .def_static("read", read, released)
      .def_prop_ro("nodes", &Graph::nodes)
      .def_prop_ro("edges", &Graph::edges)
      .def_prop_ro("weighted", &Graph::weighted)
      .def("edge_list", edges_of, released);
  module.def("owners", owners);
  nb::class_<Aggregator>(module, "Aggregator")
      .def(nb::init<SharedRuntime, Stream, const Graph&, const std::string&, bool>())
      .def("run", &Aggregator::run);
}

}  // namespace vicinal::python
