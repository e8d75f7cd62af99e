#include "vicinal/program/op_graph.hpp"

#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/matmul/constant_factor.hpp"

namespace vicinal {

OpGraph& Value::graph() const {
  if (graph_ == nullptr) throw InputError("a value was used before it was given one");
  return *graph_;
}

const ValueInfo& Value::info() const {
  return graph().values_[id_];
}

std::vector<Value> Node::reads() const {
  std::vector<Value> values = inputs;
  if (finish.bias) values.push_back(finish.bias);
  if (finish.gate) values.push_back(finish.gate);
  return values;
}

Value OpGraph::add_value(ValueInfo info) {
  values_.push_back(std::move(info));
  return {this, value_count() - 1};
}

Value OpGraph::input(const Tensor& tensor) {
  if (!tensor || tensor.rank() == 0 || tensor.device() != context_->device()) {
    throw InputError(
        fmt::format("a program's input must be an array on its device, {}; use "
                    "Context::to_device",
                    context_->device().name()));
  }
  return add_value({.layout = tensor.layout(), .tensor = tensor});
}

Value OpGraph::input(std::shared_ptr<Constant> constant) {
  const Value value = input(constant->tensor);
  values_.back().constant = std::move(constant);
  return value;
}

Value OpGraph::input(std::shared_ptr<const ConstantFactor> matrix, Dropout dropout) {
  Layout layout{.dtype = matrix->dtype(), .shape = {matrix->rows(), matrix->columns()}};
  return add_value(
      {.layout = std::move(layout), .factor = std::move(matrix), .factor_dropout = dropout});
}

const std::vector<Value>& OpGraph::add(Node node, const std::vector<Layout>& outputs) {
  for (const Value value : node.reads()) {
    if (&value.graph() != this) {
      throw InputError(fmt::format("{}: its inputs belong to different op graphs", node.op.name));
    }
    if (value.info().factor) {
      throw InputError(fmt::format(
          "{}: a sparse or streamed input can only be dropped out and multiplied", node.op.name));
    }
  }
  Node& added = nodes_.emplace_back(std::move(node));
  for (const Layout& layout : outputs) {
    added.outputs.push_back(add_value({.layout = layout, .producer = &added}));
  }
  return added.outputs;
}

Value OpGraph::add(Node node, Index rows, Index columns, DType dtype) {
  return add(std::move(node), {Layout::padded(dtype, {rows, columns})}).front();
}

}  // namespace vicinal
