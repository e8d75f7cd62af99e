// Graphs in host memory, and aggregation over them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/files.hpp"
#include "python/native/runtime.hpp"
#include "vicinal/gnn/aggregator.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/nn/architecture.hpp"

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

void make_files(Files* files, const Path& path,
                const std::vector<std::tuple<std::string, nb::bytes>>& given, bool directed,
                bool mgg_weights, const Path& staged) {
  ReadOptions options{.directed = directed, .mgg_weights = mgg_weights};
  for (const auto& [name, value] : given) {
    for (const ReadOption& option : read_options()) {
      if (option.name == name) set_option(options, option, {value.c_str(), value.size()});
    }
  }
  new (files) Files{path, options, staged.empty() ? "" : (staged / "").string()};
}

/// The graph, and its nodes' names or else the id of its first row.
std::tuple<Graph, std::vector<std::string>, Index> read(const Files& files, bool undirected,
                                                        std::optional<Index> nodes) {
  DatasetOptions options{
      .files = files.options, .reads_features = false, .labels = LabelUse::unread, .nodes = nodes};
  options.files.direction = direction_of(undirected);
  options.files.text.observer.on_note = [&](const std::string& note) { files.warn(note); };
  const Dataset data = read_dataset(files.path, options);
  std::vector<std::string> names(data.nodes.names ? data.graph.nodes() : 0);
  for (Index node = 0; std::string& name : names) name = data.nodes.id_of(node++);
  return {data.graph, names, data.nodes.first};
}

std::tuple<Tensor, Tensor, Tensor> edges_of(const Graph& graph) {
  return {graph.incoming().indices, entry_rows(graph.incoming()), graph.incoming().values};
}

/// Each node's rank.
Tensor owners(const Graph& graph, int ranks, bool by_community) {
  return owners_in(by_community ? cut_little(graph, ranks) : cut_evenly(graph, ranks));
}

class KeptAggregator {
 public:
  KeptAggregator(SharedRuntime runtime, Stream stream, const Graph& graph,
                 const std::string& reduce, bool tuned)
      : runtime_(std::move(runtime)), aggregator_(runtime_->run(stream, [&] {
          const Tuning tuning{.order = tuned ? VisitOrder::automatic : VisitOrder::as_given};
          return std::make_shared<Aggregator>(GraphShard(runtime_->context(), graph),
                                              parse_reduce(reduce), TopologyOptions{tuning});
        })) {}

  void run(Stream stream, const Tensor& input, const Tensor& output) const {
    runtime_->run(stream,
                  [&] { aggregator_->bind(input, output).run_as("aggregate", input.columns()); });
  }

 private:
  SharedRuntime runtime_;
  std::shared_ptr<Aggregator> aggregator_;
};

}  // namespace

void Files::warn(std::string message) const {
  if (!staged.empty() && message.starts_with(staged)) message.erase(0, staged.size());
  python::warn(message);
}

void warn(const std::string& message) {
  const nb::gil_scoped_acquire held;
  const nb::object text = nb::steal(PyUnicode_DecodeFSDefault(message.c_str()));
  nb::module_::import_("warnings").attr("warn")(text);
}

void bind_graph(nb::module_& module) {
  using namespace nb::literals;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<Files>(module, "Files").def("__init__", make_files);
  nb::class_<Graph>(module, "Graph")
      .def_static("of", make_graph, "nodes"_a, "sources"_a, "targets"_a, "weights"_a.none(),
                  "undirected"_a, released)
      .def_static("read", read, "files"_a, "undirected"_a, "nodes"_a.none(), released)
      .def_prop_ro("nodes", &Graph::nodes)
      .def_prop_ro("edges", &Graph::edges)
      .def_prop_ro("weighted", &Graph::weighted)
      .def("edge_list", edges_of, released);
  module.def("owners", owners, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<KeptAggregator>(module, "Aggregator")
      .def(nb::init<SharedRuntime, Stream, const Graph&, const std::string&, bool>())
      .def("run", &KeptAggregator::run);
}

}  // namespace vicinal::python
