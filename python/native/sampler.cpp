// The neighbour sampler, for vicinal.torch's loaders.
#include "vicinal/kernels/sample/sampler.hpp"

#include <fmt/format.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal::python {
namespace {

/// It is given host arrays, and gives the runtime's.
class LoaderSampler {
 public:
  LoaderSampler(SharedRuntime runtime, Stream stream, const Tensor& offsets, const Tensor& sources,
                const Tensor& relations, const Tensor& weights, const Tensor& times, bool replaces,
                bool takes_latest)
      : runtime_(std::move(runtime)),
        nodes_(offsets.size() - 1),
        sampler_(runtime_->run(stream, [&] {
          const Csr incoming{nodes_, nodes_, offsets, sources};
          validate(incoming);
          Budget all;
          return Sampler(runtime_->context(), incoming,
                         {relations, weights, times, replaces, takes_latest}, all);
        })) {}

  auto draw(Stream stream, const Tensor& seeds, const Tensor& times, bool is_disjoint,
            const Fanouts& fanouts, Index key, int threads) const {
    for (const NodeId seed : seeds.span<const NodeId>()) {
      if (seed >= 0 && seed < nodes_) continue;
      throw InputError(
          fmt::format("the seed {} is no node; give ids from 0 to {}", seed, nodes_ - 1));
    }
    if (times && times.size() != seeds.size()) throw InputError("each seed needs one time");
    set_thread_count(threads);
    const Sample sample = runtime_->run(stream, [&] {
      Recording recording(runtime_->context());
      const auto uploaded = [&](const Tensor& list) {
        return list ? recording.upload(list) : list;
      };
      const Tensor roots = is_disjoint || times ? Tensor::of(all_up_to(seeds.size())) : Tensor();
      return sampler_(recording,
                      {uploaded(seeds), uploaded(Tensor::of(std::vector{key})), uploaded(roots),
                       uploaded(times)},
                      fanouts);
    });
    const DrawnEdges& edges = sample.edges;
    return std::tuple(sample.node_ends, sample.edge_ends, sample.nodes, sample.roots, edges.sources,
                      edges.targets, edges.entries, edges.relations);
  }

 private:
  SharedRuntime runtime_;
  Index nodes_;
  Sampler sampler_;
};

}  // namespace

void bind_sampler(nb::module_& module) {
  using nb::arg;
  nb::class_<LoaderSampler>(module, "Sampler")
      .def(nb::init<SharedRuntime, Stream, const Tensor&, const Tensor&, const Tensor&,
                    const Tensor&, const Tensor&, bool, bool>(),
           arg(), arg(), arg(), arg(), arg().none(), arg().none(), arg().none(), arg(), arg())
      .def("draw", &LoaderSampler::draw, arg(), arg(), arg().none(), arg(), arg(), arg(), arg());
}

}  // namespace vicinal::python
