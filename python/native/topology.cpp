// The ops that vicinal.torch registers. Each writes into arrays that the caller made.
#include "vicinal/kernels/topology/topology.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/group.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/traced_runner.hpp"
#include "vicinal/kernels/topology/framework.hpp"

namespace vicinal::python {
namespace {

using Tensors = std::vector<Tensor>;
/// This rank, their count, their transport and whether that sends from GPUs; and for each row of
/// the halo its owner and its row there.
using Halo = std::tuple<int, int, Post, bool, Tensor>;

End end_of(bool transposed) {
  return transposed ? End::source : End::target;
}

/// What counts a value's rows, or else their count; its width; and its dtype.
using Form = std::tuple<std::string, Index, Index, std::string>;

struct BoundFunction {
  BoundFunction(SharedRuntime its_runtime, const std::string& json)
      : runtime(std::move(its_runtime)), runner(runtime->context(), json, runtime->regions()) {}

  std::vector<std::optional<Form>> forms_of(const std::vector<ir::Value>& values) const {
    std::vector<std::optional<Form>> forms(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      const ir::Rows rows = values[i].rows();
      forms[i].emplace(runner.traced().function->name_of(rows), rows.count, values[i].width(),
                       name_of(values[i].dtype()));
    }
    return forms;
  }

  SharedRuntime runtime;
  TracedRunner runner;
};

class BoundTopology {
 public:
  BoundTopology(SharedRuntime runtime, std::shared_ptr<const Topology> topology)
      : runtime_(std::move(runtime)), topology_(std::move(topology)) {}

  static BoundTopology of(const SharedRuntime& runtime, Stream stream, const Tensor& ends,
                          Index sources, Index targets, bool renews_loops,
                          const std::optional<Halo>& halo) {
    if (ends.rank() != 2 || ends.rows() != 2) throw InputError("edge_index must be [2, edges]");
    const auto list = [&](const Tensor& both) -> EdgeList {
      const auto row = [&](Index i) { return both.slice(0, i, 1).reshape({both.columns()}); };
      return {row(0), row(1), sources, targets, renews_loops};
    };
    Context& context = runtime->context();
    return {runtime, runtime->run(stream, [&] {
              if (!halo) return std::make_shared<const Topology>(context, list(ends));
              const auto& [rank, ranks, post, sends_from_gpus, needed] = *halo;
              const auto rows = needed.records<RemoteRow>();
              const auto plan = std::make_shared<const HaloPlan>(
                  communicator_of(context, rank, ranks, post, sends_from_gpus), sources,
                  std::vector(rows.begin(), rows.end()));
              return std::make_shared<const Topology>(
                  plan, list(context.download(ends)),
                  TopologyOptions{{.strategy = Strategy::pipelined, .pieces = 1}});
            })};
  }

  Index entries(bool transposed) const {
    const nb::gil_scoped_release released;
    return topology_->by(end_of(transposed)).entries();
  }
  Index edges() const { return topology_->edges(); }
  bool has_transpose() const { return topology_->has(End::source); }

  BoundTopology tuned(Stream stream, bool with_blocks) const {
    return {runtime_, runtime_->run(stream, [&] {
              return topology_->tuned(with_blocks ? Blocks::automatic : Blocks::never);
            })};
  }

  bool has_blocks(Stream stream) const {
    return runtime_->run(stream, [&] {
      const Adjacency& side = topology_->by(End::target);
      return &side.plan(Reduction::sum) != &side.passes();
    });
  }

  void plan_transpose(Stream stream) const {
    runtime_->run(stream, [&] { topology_->by(End::source); });
  }

  void write_ends(Stream stream, const Tensor& ends) const {
    runtime_->require_here(ends);
    runtime_->run(stream, [&] { vicinal::write_ends(*topology_, ends); });
  }

  void to_entries(Stream stream, bool transposed, const Tensor& from, const Tensor& to) const {
    of_edges(from);
    runtime_->run(stream, [&] {
      vicinal::to_entries(*topology_, end_of(transposed), from, of_entries(to, transposed));
    });
  }

  void write_factors(Stream stream, bool transposed, bool is_gcn, const Tensor& factors) const {
    runtime_->run(stream, [&] {
      vicinal::write_factors(*topology_, end_of(transposed), is_gcn ? Reduce::gcn : Reduce::mean,
                             of_entries(factors, transposed));
    });
  }

  /// A sum, plus (1 + extra) * input, plus the bias. The scales are of the input's rows and the
  /// output's.
  void spmm(Stream stream, bool transposed, const Tensor& input, const Tensor& output,
            const Tensor& weights, const Tensor& input_scales, const Tensor& output_scales,
            const Tensor& extra, const Tensor& bias, const std::optional<Finish>& finish) const {
    runtime_->vector(input_scales, input.rows());
    runtime_->run(stream, [&] {
      run(*topology_, end_of(transposed),
          Spmm{.weights = of_entries(weights, transposed),
               .input = runtime_->rows(input),
               .row_scale = runtime_->vector(output_scales, output.rows()),
               .self_extra = runtime_->vector(extra, 1),
               .self = extra ? input.view() : AnyMatrix(),
               .epilogue = runtime_->epilogue(bias, finish),
               .output = runtime_->rows(output)},
          input_scales);
    });
  }

  void apply(Stream stream, const BoundFunction& function, bool is_backward, const Tensors& read,
             const Tensors& written, const Tensor& seed) const {
    runtime_->require_here(seed);
    if (function.runtime != runtime_) throw InputError("the function is for another device");
    for (const Tensors* all : {&read, &written}) {
      for (const Tensor& matrix : *all) runtime_->rows(matrix);
    }
    const TracedCall call{topology_, read, written, seed};
    runtime_->run(stream, [&] {
      is_backward ? function.runner.backward(call) : function.runner.forward(call);
    });
  }

 private:
  float* of_edges(const Tensor& values) const { return runtime_->vector(values, edges()); }
  float* of_entries(const Tensor& values, bool transposed) const {
    return runtime_->vector(values, topology_->by(end_of(transposed)).entries());
  }

  SharedRuntime runtime_;
  std::shared_ptr<const Topology> topology_;
};

}  // namespace

void bind_topology(nb::module_& module) {
  using namespace nb::literals;
  const auto forms = [](std::vector<ir::Value> nn::TracedFunction::* values) {
    return [=](const BoundFunction& self) { return self.forms_of(self.runner.traced().*values); };
  };
  nb::class_<BoundFunction>(module, "Function")
      .def(nb::init<SharedRuntime, const std::string&>())
      .def_prop_ro("results", forms(&nn::TracedFunction::results))
      .def_prop_ro("output_gradients", forms(&nn::TracedFunction::output_gradients))
      .def_prop_ro("gradients", forms(&nn::TracedFunction::gradients))
      .def_prop_ro("kept", [](const BoundFunction& self) { return self.runner.traced().kept; });
  nb::class_<BoundTopology>(module, "Topology")
      .def_static("of", &BoundTopology::of, "runtime"_a, "stream"_a, "ends"_a, "sources"_a,
                  "targets"_a, "renews_loops"_a, "halo"_a.none())
      .def("entries", &BoundTopology::entries)
      .def("has_blocks", &BoundTopology::has_blocks)
      .def_prop_ro("edges", &BoundTopology::edges)
      .def_prop_ro("has_transpose", &BoundTopology::has_transpose)
      .def("tuned", &BoundTopology::tuned)
      .def("plan_transpose", &BoundTopology::plan_transpose)
      .def("write_ends", &BoundTopology::write_ends)
      .def("to_entries", &BoundTopology::to_entries)
      .def("write_factors", &BoundTopology::write_factors)
      .def("spmm", &BoundTopology::spmm, "stream"_a, "transposed"_a, "input"_a, "output"_a,
           "weights"_a.none(), "input_scales"_a.none(), "output_scales"_a.none(), "extra"_a.none(),
           "bias"_a.none(), "finish"_a.none())
      .def("apply", &BoundTopology::apply, "stream"_a, "function"_a, "is_backward"_a, "read"_a,
           "written"_a, "seed"_a.none());
}

}  // namespace vicinal::python
