#include "vicinal/ir/training.hpp"

#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {
namespace {

Node scoring(std::shared_ptr<const Primitive> primitive, Value logits, const Targets& targets,
             bool by_class) {
  const bool fits =
      logits.extent() == Extent::column && targets.split.rows() == logits.rows() &&
      (logits.dtype() == DType::float32 || (by_class && logits.dtype() == DType::bfloat16)) &&
      targets.labels.type() == (by_class ? Type::scalar(logits.rows(), DType::int32)
                                         : Type::matrix(logits.rows(), logits.width()));
  Node node{std::move(primitive), {logits, targets.labels, targets.split}};
  if (!fits) refuse(node.primitive->name(), "logits, with labels and a part for each", node.inputs);
  return node;
}

Value effect(std::shared_ptr<const Primitive> primitive, std::vector<Value> inputs) {
  std::erase(inputs, Value());
  if (made_by<Input>(inputs.front()) == nullptr) {
    refuse(primitive->name(), "an input to change", {inputs.front()});
  }
  return inputs.front()
      .function()
      .add({std::move(primitive), inputs}, {Type::scalar(Rows::fixed(0))})
      .front();
}

}  // namespace

std::string Loss::name() const {
  if (kind == LossKind::cross_entropy) return "cross-entropy";
  return kind == LossKind::squared ? "squared error" : "binary cross-entropy";
}

LossValues loss(LossKind kind, Value logits, const Targets& targets, Index training_rows) {
  if (training_rows < 1) throw InputError("a loss needs a row to train on");
  const bool by_class = kind == LossKind::cross_entropy;
  const float scale = 1 / static_cast<float>(training_rows * (by_class ? 1 : logits.width()));
  const std::vector<Value> outputs =
      logits.function().add(scoring(std::make_shared<Loss>(kind, scale), logits, targets, by_class),
                            {logits.type(), Type::scalar(logits.rows())});
  const auto weighted = [&](Value rows) { return targets.weights ? rows * targets.weights : rows; };
  return {sum_rows(weighted(outputs[1])) * scale, weighted(outputs[0])};
}

Value count_correct(Value logits, const Targets& targets) {
  return logits.function()
      .add(scoring(std::make_shared<CountCorrect>(), logits, targets, true),
           {Type::scalar(Rows::fixed(split_parts), DType::int64)})
      .front();
}

Value tally(Measure measure, Value logits, const Targets& targets, Value units) {
  Node node = scoring(std::make_shared<Tally>(measure), logits, targets, false);
  node.inputs.push_back(units);
  return sum_rows(logits.function().add(node, {Type::matrix(logits.rows(), split_parts)}).front());
}

Value assign(Value input, Value value) {
  if (value.type() != input.type()) refuse("assign", "a value of the input's type", {input, value});
  return effect(std::make_shared<Assign>(), {input, value});
}

Value increment(Value counter, Value loss_scale, const std::vector<Value>& gradients) {
  // One value that is not finite spoils the sum of all.
  Value total;
  for (const Value gradient : gradients) {
    const Value matrix = reshape(gradient, Type::matrix(gradient.rows(), gradient.width()));
    const Value sum = sum_rows(sum_channels(matrix));
    total = total ? total + sum : sum;
  }
  return effect(std::make_shared<Increment>(), {counter, loss_scale, total});
}

Value adam_update(const std::vector<Learnt>& all, Value steps, Value loss_scale) {
  std::vector<Value> inputs;
  std::vector<AdamOptions> options;
  for (const auto& [parameter, gradient, state, own] : all) {
    if (gradient.type() != parameter.type()) {
      refuse("adam", "a gradient of the parameter's type", {parameter, gradient});
    }
    inputs.insert(inputs.end(), {parameter, gradient, state.mean, state.variance});
    options.push_back(own);
  }
  inputs.insert(inputs.end(), {steps, loss_scale});
  return effect(std::make_shared<Adam>(options), inputs);
}

}  // namespace vicinal::ir
