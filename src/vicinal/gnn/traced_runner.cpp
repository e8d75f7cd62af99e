#include "vicinal/gnn/traced_runner.hpp"

#include <algorithm>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal {
namespace {

Tensor padded(Context& context, const Tensor& matrix) {
  if (matrix.view().aligned) return matrix;
  Tensor copy = context.empty(Layout::padded(matrix.dtype(), matrix.shape()));
  run(context, Pointwise{.input = matrix.view(), .output = copy.view()});
  return copy;
}

}  // namespace

void TracedRunner::forward(const TracedCall& call) const {
  std::call_once(is_loaded_,
                 [&] { unbound_.load({traced_.forward.get(), traced_.backward.get()}); });
  run(*traced_.forward, traced_.inputs, call, traced_.name);
}

void TracedRunner::backward(TracedCall call) const {
  std::vector<ir::Value> read(traced_.kept.size());
  std::ranges::transform(traced_.kept, read.begin(),
                         [&](int place) { return traced_.value_at(place); });
  std::ranges::copy_if(traced_.output_gradients, std::back_inserter(read),
                       [](ir::Value value) { return static_cast<bool>(value); });
  for (std::size_t i = 0; i < std::min(read.size(), call.read.size()); ++i) {
    if (is_on_edges(read[i])) call.read[i] = call.topology->with_leaving_edges(call.read[i]);
  }
  run(*traced_.backward, read, call, traced_.name + " gradient");
}

void TracedRunner::run(const ir::Program& program, const std::vector<ir::Value>& read,
                       const TracedCall& call, std::string_view name) const {
  const std::vector<ir::Value>& outputs = program.outputs();
  if (read.size() != call.read.size() || outputs.size() != call.written.size()) {
    throw InputError("a message function was given the wrong number of arrays");
  }
  Context& context = unbound_.context();
  const bool pads = traced_.function->options().pads_rows;
  Bindings bindings = unbound_;
  bindings.bind(traced_.graph, call.topology);
  bindings.set_step(call.seed);
  Index width = 0;
  for (std::size_t i = 0; const ir::Value value : read) {
    const Tensor& tensor = call.read[i++];
    const bool travels = pads && value.extent() == ir::Extent::column && !is_on_edges(value);
    bindings.bind(value, travels ? padded(context, tensor) : tensor);
    width = std::max(width, value.width());
  }
  // An output may be an input, or another output; it is then copied.
  std::vector<Index> copied;
  for (Index i = 0; const ir::Value output : outputs) {
    if (bindings.tensor(storage_of(output)) || (pads && !is_on_edges(output))) {
      copied.push_back(i++);
    } else {
      bindings.write_to(output, call.written[i++]);
    }
  }
  const Executable executable(program, bindings, {.captures = false});
  executable.run_as(name, width);
  for (const Index i : copied) {
    const Tensor& to = call.written[i];
    vicinal::run(context, Pointwise{.input = executable.result(i).slice(0, 0, to.rows()).view(),
                                    .output = to.view()});
  }
}

}  // namespace vicinal
