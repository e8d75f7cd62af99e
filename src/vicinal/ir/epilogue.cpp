#include "vicinal/ir/epilogue.hpp"

#include <fmt/format.h>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {

std::vector<Value> Stages::reads() const {
  std::vector<Value> values;
  if (bias) values.push_back(bias);
  if (gate) values.push_back(gate);
  if (scale) values.push_back(scale);
  return values;
}

std::string Stages::name() const {
  return fmt::format("{}{}{}{}{}", bias ? " + bias" : "", relu ? " + relu" : "",
                     gate ? " + gate" : "", dropout.rate > 0 ? " + dropout" : "",
                     scale ? " + scale" : "");
}

bool can_have_epilogue(Value value) {
  return value.extent() == Extent::column && is_float(value.dtype()) && !is_on_edges(value);
}

Value with_epilogue(Value input, const Stages& stages) {
  if (stages.empty()) return input;
  std::vector<Value> inputs = stages.reads();
  inputs.insert(inputs.begin(), input);
  return emit(std::make_shared<Epilogue>(stages), inputs, input.type());
}

std::string Epilogue::key() const {
  return fmt::format("epilogue{} {:a} {} {}", stages.name(), stages.dropout.rate,
                     stages.dropout.key.bits(), stages.dropout.is_in_gate);
}

Value Epilogue::gradient(const Node& node, int input, Value gradient) const {
  // The output is positive just where ReLU and dropout both let a value pass.
  Stages back{.gate = stages.relu ? node.outputs.front() : stages.gate, .dropout = stages.dropout};
  back.dropout.is_in_gate |= stages.relu;
  const Value passed = with_epilogue(gradient, back);
  if (input == 0) return passed;
  return input == 1 && stages.bias ? sum_to(passed, stages.bias.type()) : Value();
}

std::string Mask::key() const {
  return fmt::format("mask {:a} {}", dropout.rate, dropout.key.bits());
}

Value dropout(Value input, const DropoutRate& rate) {
  if (rate.rate == 0) return input;
  const bool is_fraction = rate.rate > 0 && rate.rate < 1;
  if (!is_fraction) refuse("dropout", "a rate from 0 to under 1", {input});
  if (can_have_epilogue(input)) return with_epilogue(input, {.dropout = rate});
  return input * input.function().add({std::make_shared<Mask>(rate), {}}, {input.type()}).front();
}

bool Value::is_factor() const {
  if (const auto* input = made_by<Input>(*this)) return input->kind == InputKind::factor;
  const auto* epilogue = made_by<Epilogue>(*this);
  return epilogue != nullptr && epilogue->stages.reads().empty() && !epilogue->stages.relu &&
         made_by<Input>(producer().inputs.front()) != nullptr &&
         producer().inputs.front().is_factor();
}

}  // namespace vicinal::ir
