// A computation as primitives on values, before anything is fused, placed or run.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/ir/attributes.hpp"
#include "vicinal/ir/value.hpp"

namespace vicinal::ir {

/// An operation. The function that adds it infers its type; that and its gradient stand together.
class Primitive {
 public:
  Primitive() = default;
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;
  virtual ~Primitive() = default;

  virtual std::string name() const = 0;
  /// Nodes with the same key, inputs and types are one. An empty key matches none.
  virtual std::string key() const { return name(); }
  /// At one input, given that at the first output; absent where it is zero.
  virtual Value gradient(const Node& node, int input, Value gradient) const;

  /// Whether constant inputs make its result a constant.
  virtual bool folds() const { return true; }
  /// Whether it changes an input. Its output is then a token, and nothing moves past it.
  virtual bool has_effect() const { return false; }
  /// Whether its kernel can add a bias, gate and drop its result before it stores that.
  virtual bool takes_epilogue() const { return false; }
  /// Whether its first output may take the memory of an input that is laid out alike.
  virtual bool runs_in_place() const { return false; }
};

struct Node {
  std::shared_ptr<const Primitive> primitive;
  std::vector<Value> inputs;
  std::vector<Value> outputs = {};

  template <class Kind>
  const Kind* as() const {
    return dynamic_cast<const Kind*>(primitive.get());
  }
};

/// The primitive that gave the value, if it is of that kind.
template <class Kind>
const Kind* made_by(Value value) {
  return value.producer().as<Kind>();
}

enum class InputKind : std::uint8_t {
  variable,  ///< each run reads what it holds at that time
  constant,
  factor,  ///< see Value::is_factor
};

class Input final : public Primitive {
 public:
  explicit Input(InputKind its_kind) : kind(its_kind) {}

  std::string name() const override { return "input"; }
  std::string key() const override { return {}; }
  bool folds() const override { return kind == InputKind::constant; }

  InputKind kind;
};

/// Which of a larger graph's edges one has. `degree` is always that of the larger one.
enum class Coverage : std::uint8_t {
  whole,
  piece,   ///< all that end at the nodes that count
  sample,  ///< some of those, so a sum is scaled up: by the edges' weights if it reads them
};

struct GraphInfo {
  Rows sources;
  Rows targets;
  bool is_weighted = false;
  Rows edges = {};
  Rows entries = {};       ///< the edges in the order in which a kernel visits them
  int without_loops = -1;  ///< the graph to which this one adds self loops
  Coverage coverage = Coverage::whole;
};

struct FunctionOptions {
  bool is_distributed = false;  ///< each rank holds a shard of the rows
  bool pads_rows = true;        ///< of the matrices that it stores, for the widest loads
  bool allows_tf32 = false;
  bool has_constants = true;  ///< or what never changes is computed in every run too
};

class Function {
 public:
  explicit Function(FunctionOptions options = {}) : options_(options) {}
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() = default;

  const FunctionOptions& options() const { return options_; }

  /// A new count of rows. The name is for messages.
  Rows rows(std::string name);
  GraphRef graph(Rows sources, Rows targets, bool is_weighted = false,
                 Coverage coverage = Coverage::whole);
  /// The same graph with exactly one self loop at each node.
  GraphRef with_self_loops(GraphRef graph);
  Value input(const Type& type, InputKind kind = InputKind::variable);

  /// Adds a node as it is, unless an equal one is there.
  const std::vector<Value>& add(Node node, const std::vector<Type>& outputs);

  /// In an order in which they can run.
  const std::deque<Node>& nodes() const { return nodes_; }
  Index value_count() const { return std::ssize(values_); }
  const GraphInfo& info(GraphRef graph) const { return graphs_.at(graph.id); }
  /// The graph whose edges these are, if they are any's.
  std::optional<GraphRef> graph_of(Rows edges);
  std::string name_of(Rows rows) const;

 private:
  friend class Value;

  struct ValueInfo {
    Type type;
    const Node* producer;
    bool is_constant;
  };

  FunctionOptions options_;
  std::vector<std::string> row_names_;
  std::deque<GraphInfo> graphs_;
  std::deque<Node> nodes_;
  std::deque<ValueInfo> values_;
  std::map<std::string, const Node*> known_;
};

inline bool is_on_edges(Value value) {
  return value.function().graph_of(value.rows()).has_value();
}

/// The nodes that these values need, in order, where those that are `given` need none.
std::vector<const Node*> nodes_behind(const std::vector<Value>& values,
                                      const std::vector<Value>& given = {});

/// Adds a node with one output, or what the rewrite rules put in its place.
Value emit(std::shared_ptr<const Primitive> primitive, std::vector<Value> inputs, const Type& type);

/// Throws an InputError that names the op, what it needs, and the values that it was given.
[[noreturn]] void refuse(std::string_view op, std::string_view need,
                         const std::vector<Value>& given);

}  // namespace vicinal::ir
