// Losses, metrics and the optimiser.
#include "vicinal/ir/training.hpp"
#include "vicinal/kernels/adam/adam.hpp"
#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/loss/value_loss.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/runtime/lower.hpp"

namespace vicinal {
namespace {

static_assert(ir::split_parts == part_count);

/// For a kernel that needs no workspace. `arguments` makes its struct from the operands.
template <class Arguments>
Op simple_op(const ir::Step& step, const Bindings& bindings, Cost cost,
             const Arguments& arguments) {
  return {.name = step.primitive->name(),
          .cost = cost,
          .plan = [&context = bindings.context(), arguments](const Operands& at) {
            return [&context, op = arguments(at)] { run(context, op); };
          }};
}

LossScale* loss_scale_in(const Operands& at, std::size_t input) {
  return reinterpret_cast<LossScale*>(at.optional_input(input).data);
}

Op loss_op(const ir::Step& step, const ir::Loss& loss, const Bindings& bindings) {
  if (loss.kind == LossKind::cross_entropy) {
    return simple_op(step, bindings, elementwise_cost(bindings, step.inputs[0], 4, 2),
                     [&step](const Operands& at) { return cross_entropy_of(step, at); });
  }
  return simple_op(step, bindings, elementwise_cost(bindings, step.inputs[0], 6, 3),
                   [kind = loss.kind, scale = loss.scale](const Operands& at) {
                     return ValueLoss{.kind = kind,
                                      .logits = at.inputs[0].matrix(),
                                      .labels = at.inputs[1].matrix(),
                                      .split = at.inputs[2].data<Part>(),
                                      .scale = scale,
                                      .losses = at.outputs[1].data<float>(),
                                      .gradient = at.outputs[0].matrix()};
                   });
}

Op adam_op(const ir::Step& step, const ir::Adam& adam, const Bindings& bindings) {
  const std::size_t shared = 4 * adam.options.size();
  Cost cost;
  for (std::size_t first = 0; first < shared; first += 4) {
    const Cost own = elementwise_cost(bindings, step.inputs[first], 12, 7);
    cost.flops += own.flops;
    cost.bytes += own.bytes;
  }
  return simple_op(step, bindings, cost, [shared, all = adam.options](const Operands& at) {
    std::vector<AdamUpdate> updates;
    for (std::size_t first = 0; first < shared; first += 4) {
      updates.push_back({.options = all[first / 4],
                         .step = at.inputs[shared].data<Index>(),
                         .gradient = at.inputs[first + 1].matrix(),
                         .parameter = at.inputs[first].matrix(),
                         .mean = at.inputs[first + 2].matrix(),
                         .variance = at.inputs[first + 3].matrix(),
                         .scale = loss_scale_in(at, shared + 1)});
    }
    return updates;
  });
}

}  // namespace

CrossEntropy cross_entropy_of(const ir::Node& loss, const Operands& at) {
  return {.logits = at.input(0),
          .labels = at.inputs[1].data<std::int32_t>(),
          .split = at.inputs[2].data<Part>(),
          .scale = loss.as<ir::Loss>()->scale,
          .losses = at.outputs[1].data<float>(),
          .gradient = at.output()};
}

std::optional<Op> lower_training(const ir::Step& step, Bindings& bindings) {
  const auto op = [&](Index flops, Index passes, const auto& arguments) {
    return simple_op(step, bindings, elementwise_cost(bindings, step.inputs[0], flops, passes),
                     arguments);
  };
  if (const auto* loss = step.as<ir::Loss>()) return loss_op(step, *loss, bindings);
  if (step.as<ir::CountCorrect>() != nullptr) {
    return op(1, 1, [](const Operands& at) {
      return CountCorrect{.logits = at.input(0),
                          .labels = at.inputs[1].data<std::int32_t>(),
                          .split = at.inputs[2].data<Part>(),
                          .counts = at.outputs[0].data<Index>()};
    });
  }
  if (const auto* tally = step.as<ir::Tally>()) {
    return op(3, 2, [measure = tally->measure](const Operands& at) {
      return Tally{.measure = measure,
                   .logits = at.inputs[0].matrix(),
                   .labels = at.inputs[1].matrix(),
                   .split = at.inputs[2].data<Part>(),
                   .units = at.inputs[3].data<float>(),
                   .output = at.outputs[0].matrix()};
    });
  }
  if (step.as<ir::Assign>() != nullptr) {
    return op(0, 2, [](const Operands& at) { return Pointwise{at.input(1), at.input(0)}; });
  }
  if (step.as<ir::Increment>() != nullptr) {
    return op(0, 0, [](const Operands& at) {
      return Increment{at.inputs[0].data<Index>(), loss_scale_in(at, 1),
                       at.optional_input(2).words().data};
    });
  }
  if (const auto* adam = step.as<ir::Adam>()) return adam_op(step, *adam, bindings);
  return std::nullopt;
}

}  // namespace vicinal
