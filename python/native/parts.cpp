// A data set that the ranks of a framework's process group read between them.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "python/native/files.hpp"
#include "python/native/group.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal::python {
namespace {

/// All ranks make every call together.
class PartedDataset {
 public:
  PartedDataset(const Files& files, bool undirected, int rank, int size, const Post& post)
      : host_(Device::cpu()), ranks_(communicator_of(host_, rank, size, post, false)) {
    DatasetOptions options{.files = files.options, .holders = Holders(ranks_)};
    options.files.direction = undirected ? Direction::undirected : Direction::as_given;
    if (rank == 0) {
      options.files.text.observer.on_note = [&](const std::string& note) { files.warn(note); };
    }
    data_ = read_dataset(files.path, options);
  }

  Tensor offsets() const {
    return Tensor::of(
        std::vector(data_.graph.offsets(), data_.graph.offsets() + data_.graph.nodes() + 1));
  }

  Tensor owners(bool by_community) const {
    const int ranks = ranks_->size();
    return owners_in(by_community ? cut_little(*ranks_, data_.graph, ranks)
                                  : cut_evenly(data_.graph, ranks));
  }

  /// The sources and the weights of the edges that end at these nodes.
  std::tuple<Tensor, Tensor> edges_into(const Tensor& nodes) const {
    const Csr rows = take_rows(data_.graph.holders(), data_.graph.held_incoming(), nodes);
    return {rows.indices, rows.values};
  }

  /// Their features, labels and parts of the split.
  std::tuple<Tensor, Tensor, Tensor> values_of(const Tensor& nodes) const {
    const auto take = [&](const Tensor& whole) { return whole ? take_rows(whole, nodes) : whole; };
    return {data_.features ? take_rows(*data_.features, nodes).dense() : Tensor(),
            take(data_.labels), take(data_.split)};
  }

  /// Empty where the nodes' ids are their numbers.
  std::vector<std::string> ids_of(const Tensor& nodes) const {
    std::vector<std::string> ids(data_.nodes.names || data_.nodes.first != 0 ? nodes.size() : 0);
    for (const NodeId* node = nodes.data<NodeId>(); std::string& id : ids) {
      id = data_.nodes.id_of(*node++);
    }
    return ids;
  }

  std::vector<std::string> class_names() const { return data_.class_names; }

 private:
  Context host_;
  SharedCommunicator ranks_;
  Dataset data_;
};

}  // namespace

void bind_parts(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<PartedDataset>(module, "PartedDataset")
      .def(nb::init<const Files&, bool, int, int, const Post&>(), released)
      .def("offsets", &PartedDataset::offsets)
      .def("owners", &PartedDataset::owners, released)
      .def("edges_into", &PartedDataset::edges_into, released)
      .def("values_of", &PartedDataset::values_of, released)
      .def("ids_of", &PartedDataset::ids_of)
      .def("class_names", &PartedDataset::class_names);
}

}  // namespace vicinal::python
