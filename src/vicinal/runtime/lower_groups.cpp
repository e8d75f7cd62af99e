// Ops on rows that lie in groups.
#include "vicinal/ir/groups.hpp"
#include "vicinal/kernels/grouped/grouped.hpp"
#include "vicinal/kernels/links/links.hpp"
#include "vicinal/runtime/lower.hpp"

namespace vicinal {
namespace {

Op grouped_op(const ir::Step& step, const ir::GroupedMatmul& product, const Bindings& bindings) {
  const ir::Value left = step.inputs[0];
  const bool sums_rows = product.form == GroupedForm::matrices_gradient;
  const ir::Value other = sums_rows ? step.inputs[1] : step.outputs[0];
  const std::vector<Index>& starts = bindings.groups(left.rows());
  const Index floats = left.width() * other.width() / product.blocks;
  return {.name = product.name(),
          .cost = {.flops = 2 * starts.back() * floats,
                   .bytes = 4 * (starts.back() * (left.width() + other.width()) +
                                 std::ssize(starts) * floats)},
          .workspace_bytes = grouped_workspace_bytes(product.form, starts, floats),
          .plan = [&context = bindings.context(), starts, form = product.form,
                   blocks = product.blocks](const Operands& at) {
            return plan(context,
                        GroupedProduct{form, at.inputs[0].matrix(), at.inputs[1].matrix(),
                                       at.outputs[0].matrix(), blocks},
                        starts, at.workspace);
          }};
}

Op rotation_op(const ir::Step& step, const ir::RotateRows& rotate, const Bindings& bindings) {
  Context& context = bindings.context();
  return {.name = rotate.name(),
          .cost = elementwise_cost(bindings, step.inputs[0], 0, 2),
          .plan = [&context, key = rotate.draws, goes_back = rotate.goes_back,
                   counter = bindings.step(),
                   starts = context.to_device(Tensor::of(bindings.groups(step.inputs[0].rows())))](
                      const Operands& at) {
            const Rotation op{at.inputs[0].rows(),
                              at.inputs[0].matrix(),
                              at.outputs[0].matrix(),
                              starts.data<Index>(),
                              key,
                              counter.data<Index>(),
                              goes_back};
            return [&context, op, starts] { run(context, LinkOp(op)); };
          }};
}

}  // namespace

std::optional<Op> lower_groups(const ir::Step& step, Bindings& bindings) {
  if (const auto* product = step.as<ir::GroupedMatmul>()) {
    return grouped_op(step, *product, bindings);
  }
  if (const auto* rotate = step.as<ir::RotateRows>()) return rotation_op(step, *rotate, bindings);
  return std::nullopt;
}

}  // namespace vicinal
