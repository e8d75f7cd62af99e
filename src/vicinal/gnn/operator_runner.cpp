#include "vicinal/gnn/operator_runner.hpp"

#include "vicinal/core/error.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal {
namespace {

std::string_view name_of(nn::OperatorKind kind, bool is_backward) {
  using Kind = nn::OperatorKind;
  if (kind < Kind::max) return is_backward ? "attention gradient" : "attention";
  if (kind < Kind::edge_dot) return is_backward ? "aggregate gradient" : "aggregate";
  return kind == Kind::edge_dot       ? "edge dot"
         : kind == Kind::edge_softmax ? "edge softmax"
                                      : "edge softmax gradient";
}

}  // namespace

struct OperatorRunner::Compiled {
  Compiled(Context& context, const nn::OperatorForm& form)
      : op(form), forward(op.outputs), backward(op.gradients), unbound(context) {}

  nn::Operator op;
  ir::Program forward;
  ir::Program backward;
  Bindings unbound;  ///< whose copies share its kernels
};

std::shared_ptr<const OperatorRunner::Compiled> OperatorRunner::compiled(
    const nn::OperatorForm& form) {
  // A rate of dropout that follows a schedule makes a new form in every step.
  constexpr std::size_t most_forms = 256;
  const std::scoped_lock lock(mutex_);
  if (const auto found = known_.find(form); found != known_.end()) return found->second;
  if (known_.size() >= most_forms) known_.clear();
  return known_[form] = std::make_shared<const Compiled>(*context_, form);
}

void OperatorRunner::run(const nn::OperatorForm& form, OperatorCall call) {
  const std::shared_ptr<const Compiled> made = compiled(form);
  const nn::Operator& op = made->op;
  if (op.outputs.size() == 3 && call.outputs.size() == 2) {
    const Tensor both = call.outputs.back();
    call.outputs = {call.outputs.front(), both.slice(1, 0, form.heads),
                    both.slice(1, form.heads, form.heads)};
  }
  Bindings bindings = made->unbound;
  const auto give = [&](const std::vector<ir::Value>& values, const std::vector<Tensor>& tensors,
                        bool are_read) {
    if (values.size() != tensors.size()) {
      throw InputError("an op was given the wrong number of arrays");
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      are_read ? bindings.bind(values[i], tensors[i]) : bindings.write_to(values[i], tensors[i]);
    }
  };
  const bool is_backward = static_cast<bool>(call.gradient);
  bindings.bind(op.graph, call.topology);
  bindings.set_step(call.seed);
  for (std::size_t i = 0; is_backward && i < std::min(op.inputs.size(), call.inputs.size()); ++i) {
    Tensor& input = call.inputs[i];
    if (is_on_edges(op.inputs[i])) {
      input = call.topology->with_leaving_edges(input.reshape({input.size(), 1}));
    }
  }
  give(op.inputs, call.inputs, true);
  give(op.outputs, call.outputs, is_backward);
  if (is_backward) {
    bindings.bind(op.output_gradient, call.gradient);
    give(op.gradients, call.gradients, false);
  }
  const Executable program(is_backward ? made->backward : made->forward, bindings,
                           {.captures = false});
  program.run_as(name_of(form.kind, is_backward), form.width);
}

}  // namespace vicinal
