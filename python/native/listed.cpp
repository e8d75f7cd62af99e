// The ops that vicinal.torch registers. Each writes into arrays that the caller made.
#include "vicinal/ops/listed/listed.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal::python {
namespace {

/// Values, queries, source scalars, target scalars and the vector.
using Operands = std::array<Tensor, 5>;
/// The heads, the slope, the share dropped, and the seed of that on the device.
using Form = std::tuple<Index, float, float, Tensor>;

class Side {
 public:
  Side(SharedRuntime runtime, ListedPlan plan)
      : runtime_(std::move(runtime)), plan_(std::move(plan)) {}

  /// By target, and for a small list by source too.
  static std::vector<Side> of(const SharedRuntime& runtime, Stream stream, const Tensor& ends,
                              Index sources, Index targets, bool renews_loops) {
    if (ends.rank() != 2 || ends.rows() != 2) throw InputError("edge_index must be [2, edges]");
    const auto row = [&](Index i) { return ends.slice(0, i, 1).reshape({ends.columns()}); };
    return runtime->run(stream, [&] {
      Context& context = runtime->context();
      std::vector<Side> sides;
      for (SortedEdges& edges :
           sort_edges(context, {row(0), row(1), sources, targets, renews_loops})) {
        sides.emplace_back(runtime, ListedPlan(context, std::move(edges)));
      }
      return sides;
    });
  }

  const ListedPlan& plan() const { return plan_; }

  Side tuned(Stream stream) const {
    return {runtime_, runtime_->run(stream, [&] { return plan_.tuned(); })};
  }

  Side transposed(Stream stream) const {
    return {runtime_, runtime_->run(stream, [&] { return plan_.transposed(); })};
  }

  void write_ends(Stream stream, const Tensor& ends) const {
    runtime_->require_here(ends);
    runtime_->run(stream, [&] { plan_.write_ends(ends); });
  }

  void to_entries(Stream stream, const Tensor& from, const Tensor& to) const {
    runtime_->run(stream, [&] { plan_.to_entries(of_edges(from), of_entries(to)); });
  }

  void to_edges(Stream stream, const Tensor& from, const Tensor& to) const {
    runtime_->run(stream, [&] { plan_.to_edges(of_entries(from), of_edges(to)); });
  }

  void write_factors(Stream stream, const Side& side, bool is_gcn, const Tensor& factors) const {
    runtime_->run(stream, [&] {
      vicinal::write_factors(is_gcn ? Degrees::gcn : Degrees::mean, plan_, with(side).outgoing,
                             of_entries(factors));
    });
  }

  /// A sum if `sign` is 0, and otherwise an extreme; plus (1 + extra) * own, plus the bias.
  void gather(Stream stream, const Tensor& input, const Tensor& output, int sign,
              const Tensor& weights, const Tensor& own, const Tensor& extra,
              const Tensor& bias) const {
    runtime_->run(stream, [&] {
      plan_.run(Gather{.fold = sign == 0 ? Fold::sum : Fold::extreme,
                       .sign = sign < 0 ? -1.0F : 1.0F,
                       .weights = of_entries(weights),
                       .input = runtime_->rows(input),
                       .adds_self = static_cast<bool>(own),
                       .self_extra = runtime_->vector(extra, 1),
                       .self = runtime_->rows(own),
                       .epilogue = {.bias = runtime_->floats(bias)},
                       .output = runtime_->rows(output)});
    });
  }

  void extreme_gradient(Stream stream, const Side& outgoing, const std::array<Tensor, 2>& weights,
                        const Tensor& input, const Tensor& output, const Tensor& output_gradient,
                        const Tensor& input_gradient) const {
    runtime_->run(stream, [&] {
      run(with(outgoing),
          ExtremeGradient{of_entries(weights[0]), of_entries(weights[1]), runtime_->rows(input),
                          runtime_->rows(output), runtime_->rows(output_gradient),
                          runtime_->rows(input_gradient)});
    });
  }

  void dot(Stream stream, const Tensor& sources, const Tensor& targets,
           const Tensor& output) const {
    runtime_->run(stream, [&] {
      plan_.run(EdgeDot{runtime_->rows(sources), runtime_->rows(targets), of_entries(output)});
    });
  }

  void softmax(Stream stream, const Tensor& input, const Tensor& output,
               const Tensor& gradient) const {
    runtime_->run(stream, [&] {
      plan_.run(EdgeSoftmax{of_entries(input), of_entries(output), of_entries(gradient)});
    });
  }

  void attend(Stream stream, const Form& form, const Operands& inputs, const Tensor& output,
              const Tensor& log_sums) const {
    runtime_->run(stream, [&] { run(plan_, attention(form, inputs, output, log_sums)); });
  }

  void attention_gradient(Stream stream, const Side& outgoing, const Form& form,
                          const Operands& inputs, const Tensor& output, const Tensor& log_sums,
                          const Tensor& output_gradient, const Operands& gradients) const {
    runtime_->run(stream, [&] {
      run(with(outgoing),
          AttentionGradient{attention(form, inputs, output, log_sums),
                            runtime_->rows(output_gradient), views<AnyMatrix, Matrix>(gradients)});
    });
  }

 private:
  float* of_edges(const Tensor& values) const { return runtime_->vector(values, plan_.edges()); }
  float* of_entries(const Tensor& values) const {
    return runtime_->vector(values, plan_.entries());
  }

  ListedSides with(const Side& outgoing) const {
    if (outgoing.runtime_ != runtime_) throw InputError("the two plans are of different runtimes");
    return {plan_, outgoing.plan_};
  }

  template <class Rows, class Floats>
  AttentionOperands<Rows, Floats> views(const Operands& operands) const {
    return {runtime_->rows(operands[0]), runtime_->rows(operands[1]), runtime_->floats(operands[2]),
            runtime_->floats(operands[3]), runtime_->floats(operands[4])};
  }

  Attention attention(const Form& form, const Operands& inputs, const Tensor& output,
                      const Tensor& log_sums) const {
    const auto& [heads, slope, rate, seed] = form;
    const Scoring scoring = inputs[4]   ? Scoring::gatv2
                            : inputs[1] ? Scoring::dot
                                        : Scoring::additive;
    runtime_->require_here(seed);
    if (rate > 0 && seed.size() != 1) throw InputError("dropout needs one seed");
    return {{scoring, heads, slope, {.rate = rate, .step = seed.data<Index>()}},
            views<ConstAnyMatrix, ConstMatrix>(inputs),
            runtime_->rows(output),
            runtime_->floats(log_sums)};
  }

  SharedRuntime runtime_;
  ListedPlan plan_;
};

}  // namespace

void bind_listed(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Side>(module, "Side")
      .def_static("of", &Side::of)

      .def_prop_ro("entries", [](const Side& side) { return side.plan().entries(); })
      .def_prop_ro("edges", [](const Side& side) { return side.plan().edges(); })
      .def("tuned", &Side::tuned)
      .def("transposed", &Side::transposed)
      .def("write_ends", &Side::write_ends)
      .def("to_entries", &Side::to_entries)
      .def("to_edges", &Side::to_edges)
      .def("gather", &Side::gather, "stream"_a, "input"_a, "output"_a, "sign"_a, "weights"_a.none(),
           "own"_a.none(), "extra"_a.none(), "bias"_a.none())
      .def("write_factors", &Side::write_factors)
      .def("extreme_gradient", &Side::extreme_gradient)
      .def("dot", &Side::dot)
      .def("softmax", &Side::softmax, "stream"_a, "input"_a, "output"_a, "gradient"_a.none())
      .def("attend", &Side::attend)
      .def("attention_gradient", &Side::attention_gradient);
}

}  // namespace vicinal::python
