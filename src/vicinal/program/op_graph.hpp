// A computation written down as ops on values, before anything is placed in memory or run.
#pragma once

#include <any>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/core/cost.hpp"
#include "vicinal/ops/pointwise/epilogue.hpp"
#include "vicinal/ops/precision.hpp"

namespace vicinal {

class OpGraph;
class ConstantFactor;
struct Node;

/// A matrix on the device that never changes. What is aggregated from it is kept here, for every
/// op graph that reads it.
struct Constant {
  Tensor tensor;
  std::map<std::shared_ptr<const void>, std::shared_ptr<Constant>> derived = {};  ///< by plan
};

/// What an OpGraph knows of a value.
struct ValueInfo {
  Layout layout;
  Tensor tensor = {};  ///< the caller's memory; without it, the Program finds some
  std::shared_ptr<Constant> constant = {};
  /// A constant that is sparse or streamed has no layout on the device, and only a product can read
  /// it.
  std::shared_ptr<const ConstantFactor> factor = {};
  Dropout factor_dropout = {};
  const Node* producer = nullptr;
};

/// A handle on a value, good for as long as its OpGraph lives.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Value&) const = default;

  OpGraph& graph() const;
  Index id() const { return id_; }
  const ValueInfo& info() const;
  const Shape& shape() const { return info().layout.shape; }
  DType dtype() const { return info().layout.dtype; }
  Index rows() const { return shape().front(); }
  Index columns() const { return shape().back(); }

 private:
  friend class OpGraph;
  Value(OpGraph* graph, Index id) : graph_(graph), id_(id) {}

  OpGraph* graph_ = nullptr;
  Index id_ = -1;
};

/// An Epilogue whose operands are still values.
struct Finish {
  Value bias = {};
  bool relu = false;
  Value gate = {};
  Dropout dropout = {};

  bool empty() const { return !bias && !relu && !gate && dropout.rate == 0; }
};

/// A node's values, once they have memory.
struct Operands {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Epilogue epilogue;
  Storage workspace;

  AnyMatrix input(std::size_t i) const { return inputs.at(i).view(); }
  AnyMatrix optional_input(std::size_t i) const {
    return i < inputs.size() ? input(i) : AnyMatrix();
  }
  AnyMatrix output() const { return outputs.front().view(); }
};

struct Op {
  std::string name;
  Cost cost = {};
  Index workspace_bytes = 0;
  bool takes_epilogue = false;
  bool in_place = false;      ///< its first output may take the memory of its first input
  bool has_effect = false;    ///< it changes an input, so it is never dropped or overtaken
  bool communicates = false;  ///< it meets other ranks on the host, so it cannot be captured
  std::any attributes = {};   ///< by which a rewrite knows it
  /// Decides all that can be decided. The work must not allocate.
  std::function<Work(const Operands&)> plan;
  /// The gradient at one input, given that at the first output.
  std::function<Value(const Node&, int input, Value gradient)> gradient = {};
};

struct Node {
  Op op;
  std::vector<Value> inputs;
  Finish finish = {};  ///< of the first output
  std::vector<Value> outputs = {};

  /// The inputs, and what the finish reads.
  std::vector<Value> reads() const;
};

/// Nodes in an order in which they can run. The functions of operations.hpp add them.
class OpGraph {
 public:
  /// The precision says whether products may use tf32. The types of values follow from the inputs'.
  explicit OpGraph(Context& context, Precision precision = Precision::fp32)
      : context_(&context), precision_(precision) {}
  OpGraph(const OpGraph&) = delete;
  OpGraph& operator=(const OpGraph&) = delete;
  ~OpGraph() = default;

  Context& context() const { return *context_; }
  bool allows_tf32() const { return precision_ == Precision::tf32; }
  const std::deque<Node>& nodes() const { return nodes_; }
  Index value_count() const { return std::ssize(values_); }

  /// A tensor on the context's device. Each run reads what it holds at that time.
  Value input(const Tensor& tensor);
  Value input(std::shared_ptr<Constant> constant);
  Value input(std::shared_ptr<const ConstantFactor> matrix, Dropout dropout = {});

  /// From now on the value is this tensor, and the node that gave it is not run.
  void hold(Value value, const Tensor& tensor) { values_[value.id()].tensor = tensor; }

  /// Appends a node, and gives it a new output for each layout.
  const std::vector<Value>& add(Node node, const std::vector<Layout>& outputs);
  /// The same for a node whose one output is a matrix.
  Value add(Node node, Index rows, Index columns, DType dtype = DType::float32);

 private:
  friend class Value;
  Value add_value(ValueInfo info);

  Context* context_;
  Precision precision_;
  std::deque<Node> nodes_;
  std::deque<ValueInfo> values_;
};

/// For a new value of the same shape and type.
inline Layout layout_like(Value value) {
  return Layout::padded(value.dtype(), value.shape());
}

}  // namespace vicinal
