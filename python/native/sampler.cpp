// The neighbour sampler, for vicinal.torch's loaders.
#include "vicinal/graph/sampler.hpp"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal::python {
namespace {

void make_sampler(Sampler* sampler, const Tensor& offsets, const Tensor& sources,
                  const std::vector<std::vector<Index>>& fanouts, const Tensor& relations,
                  const Tensor& weights, const Tensor& times, bool replaces, bool takes_latest,
                  bool is_disjoint) {
  const Csr incoming{offsets.size() - 1, offsets.size() - 1, offsets, sources};
  validate(incoming);
  new (sampler)
      Sampler(incoming, {fanouts, relations, weights, times, replaces, takes_latest, is_disjoint});
}

auto draw(const Sampler& sampler, const Tensor& seeds, const Tensor& times, std::uint64_t key,
          int threads) {
  set_thread_count(threads);
  const Sample sample =
      sampler(seeds.span<const NodeId>(), RandomKey(key), times.span<const Index>());
  return std::tuple(Tensor::of(sample.nodes), Tensor::of(sample.roots), sample.hop_ends,
                    Tensor::of(sample.offsets), Tensor::of(sample.sources),
                    Tensor::of(sample.entries));
}

}  // namespace

void bind_sampler(nb::module_& module) {
  using nb::arg;
  nb::class_<Sampler>(module, "Sampler")
      .def("__init__", make_sampler, arg(), arg(), arg(), arg().none(), arg().none(), arg().none(),
           arg(), arg(), arg())
      .def("draw", draw, arg(), arg().none(), arg(), arg(),
           nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace vicinal::python
