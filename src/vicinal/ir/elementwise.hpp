// Primitives that treat each row on its own. These are what the compiler fuses.
#pragma once

#include "vicinal/ir/expr.hpp"
#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// What a gradient rule is given. An op of one input has it as both `a` and `b`.
struct Backward {
  Value a;
  Value b;
  Value result;
  Value gradient;
  bool is_for_a;
};

struct ElementwiseRule {
  const char* name;
  Expr (*body)(Expr a, Expr b);
  /// Of the result's type: broadcasts are summed afterwards. Null if it is zero.
  Value (*gradient)(const Backward& at) = nullptr;
  /// Whether finite inputs may give a value or a gradient that is not finite.
  bool is_partial = false;
};

/// Those that rewrites and the compiler look for.
namespace rules {
extern const ElementwiseRule add, subtract, multiply, divide, relu, gate, cast, broadcast, softmax,
    mark;
}  // namespace rules

class Elementwise : public Primitive {
 public:
  explicit Elementwise(const ElementwiseRule& its_rule) : rule(&its_rule) {}

  std::string name() const override { return rule->name; }
  Value gradient(const Node& node, int input, Value gradient) const override;

  const ElementwiseRule* rule;
};

/// Those of a product, or else the value itself.
std::vector<Value> factors_of(Value value);
/// Either may be absent.
Value times(Value a, Value b);

class Literal final : public Primitive {
 public:
  explicit Literal(float its_value) : value(its_value) {}

  std::string name() const override { return "number"; }
  std::string key() const override;

  float value;
};

class SumChannels final : public Primitive {
 public:
  std::string name() const override { return "sum channels"; }
  Value gradient(const Node& node, int input, Value gradient) const override;
};

/// The same numbers under another type.
class Reshape final : public Primitive {
 public:
  std::string name() const override { return "reshape"; }
  Value gradient(const Node& node, int input, Value gradient) const override;
};

bool is_made_by(const ElementwiseRule& rule, Value value);
/// The type to which both broadcast, if there is one.
std::optional<Type> common_type(const Type& a, const Type& b);
Value elementwise(const ElementwiseRule& rule, const std::vector<Value>& inputs);

Value reshape(Value input, const Type& type);
Value broadcast(Value input, const Type& type);
/// The reverse: sums over all that `type` lacks.
Value sum_to(Value input, const Type& type);
/// What a cast was given; any other value itself.
Value before_cast(Value value);

}  // namespace vicinal::ir
