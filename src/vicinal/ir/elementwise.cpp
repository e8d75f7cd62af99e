#include "vicinal/ir/elementwise.hpp"

#include <algorithm>
#include <numbers>

#include <fmt/format.h>

#include "vicinal/ir/epilogue.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {
namespace {

Expr first(Expr a, Expr /*b*/) {
  return a;
}

Expr is_positive(Expr value) {
  return apply(Code::less, like(value, 0), value);
}

template <class Yes, class No>
Expr choose(Expr condition, Yes yes, No no) {
  return condition.builder->add({Code::select, Number::f32, condition.place,
                                 like(condition, yes).place, like(condition, no).place});
}

Value passed_on(const Backward& at) {
  return at.gradient;
}

/// Of a maximum or a minimum. A tie gives each half, as in torch.
Value to_the_chosen(const Backward& at) {
  return at.gradient * equal(at.is_for_a ? at.a : at.b, at.result) / (equal(at.a, at.b) + 1);
}

constexpr ElementwiseRule largest{"maximum", [](Expr a, Expr b) { return larger(a, b); },
                                  to_the_chosen};
constexpr ElementwiseRule least{"minimum", [](Expr a, Expr b) { return smaller(a, b); },
                                to_the_chosen};
constexpr ElementwiseRule is_greater{"greater",
                                     [](Expr a, Expr b) { return apply(Code::less, b, a); }};
constexpr ElementwiseRule is_equal{"equal",
                                   [](Expr a, Expr b) { return apply(Code::equal, a, b); }};
constexpr ElementwiseRule detached{"detach", first};

constexpr ElementwiseRule exponential{"exp", [](Expr a, Expr) { return apply(Code::exp, a); },
                                      [](const Backward& at) { return at.gradient * at.result; },
                                      true};
constexpr ElementwiseRule logarithm{"log", [](Expr a, Expr) { return apply(Code::log, a); },
                                    [](const Backward& at) { return at.gradient / at.a; }, true};
constexpr ElementwiseRule logarithm_of_one_more{
    "log1p", [](Expr a, Expr) { return apply(Code::log1p, a); },
    [](const Backward& at) { return at.gradient / (at.a + 1); }, true};
constexpr ElementwiseRule sine{"sin", [](Expr a, Expr) { return apply(Code::sin, a); },
                               [](const Backward& at) { return at.gradient * cos(at.a); }};
constexpr ElementwiseRule cosine{"cos", [](Expr a, Expr) { return apply(Code::cos, a); },
                                 [](const Backward& at) { return at.gradient * sin(at.a) * -1; }};
constexpr ElementwiseRule error_function{"erf", [](Expr a, Expr) { return apply(Code::erf, a); },
                                         [](const Backward& at) {
                                           return at.gradient * exp(at.a * at.a * -1) *
                                                  (2 * std::numbers::inv_sqrtpi_v<float>);
                                         }};

/// As in torch, where the formulas would give NaN: x^0 has no slope in x, nor has 0^y in y.
Value power_gradient(const Backward& at) {
  const auto is_not_zero = [](Value value) {
    return 1 - equal(value, number(value.function(), 0));
  };
  return at.gradient * (at.is_for_a ? where_positive(at.b * pow(at.a, at.b - 1), is_not_zero(at.b))
                                    : where_positive(at.result * log(at.a), is_not_zero(at.a)));
}

constexpr ElementwiseRule power{"pow", [](Expr a, Expr b) { return apply(Code::power, a, b); },
                                power_gradient, true};
constexpr ElementwiseRule root{"sqrt", [](Expr a, Expr) { return apply(Code::sqrt, a); },
                               [](const Backward& at) { return at.gradient / (at.result * 2); },
                               true};

constexpr ElementwiseRule inverted_root{
    "inverse root",
    [](Expr a, Expr) {
      return choose(apply(Code::less, a, like(a, 1e-24)), 0, 1 / apply(Code::sqrt, a));
    },
    [](const Backward& at) { return at.gradient * at.result * at.result * at.result * -0.5F; }};

constexpr ElementwiseRule hyperbolic{
    "tanh", [](Expr a, Expr) { return apply(Code::tanh, a); },
    [](const Backward& at) { return at.gradient * (1 - at.result * at.result); }};

constexpr ElementwiseRule logistic{
    "sigmoid", [](Expr a, Expr) { return 1 / (apply(Code::exp, -a) + 1); },
    [](const Backward& at) { return at.gradient * at.result * (1 - at.result); }};

constexpr ElementwiseRule soft_plus{"softplus",
                                    [](Expr a, Expr) {
                                      return larger(a, a - a) +
                                             apply(Code::log1p, apply(Code::exp, smaller(a, -a)));
                                    },
                                    [](const Backward& at) { return at.gradient * sigmoid(at.a); }};

constexpr ElementwiseRule leaky_slope{"leaky relu gradient",
                                      [](Expr a, Expr b) { return choose(is_positive(a), 1, b); }};
constexpr ElementwiseRule leaky{
    "leaky relu", [](Expr a, Expr b) { return a * leaky_slope.body(a, b); },
    [](const Backward& at) { return at.gradient * elementwise(leaky_slope, {at.a, at.b}); }};

constexpr ElementwiseRule exponential_linear{
    "elu",
    [](Expr a, Expr) {
      // Near zero the difference would cancel, and the series is exact.
      const Expr series = a * (a * (a * (a * (a * (1.0 / 120) + 1.0 / 24) + 1.0 / 6) + 0.5) + 1);
      const Expr is_near = apply(Code::less, like(a, -0.1), a);
      return choose(is_positive(a), a, choose(is_near, series, apply(Code::exp, a) - 1));
    },
    [](const Backward& at) { return at.gradient * exp(minimum(at.a, 0)); }};

bool is_full(const Type& type, const Type& result) {
  return type.extent == Extent::column && type.rows == result.rows;
}

/// A number for each head, summed over the heads.
Value sum_heads(Value input) {
  const Type& type = input.type();
  if (type.heads > 1) {
    if (is_on_edges(input)) {
      refuse("the gradient of a scalar on edges", "one head, or a number for each", {input});
    }
    input = sum_channels(reshape(input, Type::matrix(type.rows, type.heads)));
  }
  return reshape(input, Type::scalar(type.rows));
}

}  // namespace

namespace rules {

constexpr ElementwiseRule add{"add", [](Expr a, Expr b) { return a + b; }, passed_on};
constexpr ElementwiseRule subtract{
    "subtract", [](Expr a, Expr b) { return a - b; },
    [](const Backward& at) { return at.is_for_a ? at.gradient : at.gradient * -1; }};
constexpr ElementwiseRule multiply{
    "multiply", [](Expr a, Expr b) { return a * b; },
    [](const Backward& at) { return at.gradient * (at.is_for_a ? at.b : at.a); }};
constexpr ElementwiseRule divide{"divide", [](Expr a, Expr b) { return a / b; },
                                 [](const Backward& at) {
                                   const Value quotient = at.gradient / at.b;
                                   return at.is_for_a ? quotient : quotient * at.result * -1;
                                 },
                                 true};
constexpr ElementwiseRule relu{
    "relu", [](Expr a, Expr) { return choose(apply(Code::less, a, like(a, 0)), 0, a); },
    [](const Backward& at) { return where_positive(at.gradient, at.a); }};
constexpr ElementwiseRule gate{
    "gate", [](Expr a, Expr b) { return choose(is_positive(b), a, 0); },
    [](const Backward& at) { return at.is_for_a ? where_positive(at.gradient, at.b) : Value(); }};
constexpr ElementwiseRule cast{"cast", first, passed_on};
constexpr ElementwiseRule broadcast{"broadcast", first, passed_on};
constexpr ElementwiseRule mark{"mark", first, passed_on};
// The weights of a softmax, marked with their logits so that a sum can take both in one pass.
constexpr ElementwiseRule softmax{
    "softmax", first, [](const Backward& at) { return at.is_for_a ? at.gradient : Value(); }};

}  // namespace rules

bool is_made_by(const ElementwiseRule& rule, Value value) {
  const auto* made = made_by<Elementwise>(value);
  return made != nullptr && made->rule == &rule;
}

std::vector<Value> factors_of(Value value) {
  if (!is_made_by(rules::multiply, value)) return {value};
  std::vector<Value> factors = factors_of(value.producer().inputs.front());
  std::ranges::copy(factors_of(value.producer().inputs.back()), std::back_inserter(factors));
  return factors;
}

Value times(Value a, Value b) {
  return a && b ? a * b : a ? a : b;
}

std::optional<Type> common_type(const Type& a, const Type& b) {
  if (!is_float(a.dtype) || !is_float(b.dtype)) return std::nullopt;
  if (a.rows != b.rows && !a.rows.is_one() && !b.rows.is_one()) return std::nullopt;
  const Type& wide = a.extent < b.extent ? b : a;
  const Type& narrow = a.extent < b.extent ? a : b;
  Type type{DType::float32, a.rows.is_one() ? b.rows : a.rows, wide.heads, wide.channels,
            wide.extent};
  if (narrow.extent == wide.extent && narrow.width() != wide.width()) return std::nullopt;
  if (narrow.extent != Extent::scalar && narrow.heads != wide.heads) {
    // A plain matrix takes the heads of what it meets.
    const Type& plain = wide.heads == 1 ? wide : narrow;
    type.heads = std::max(a.heads, b.heads);
    type.channels = wide.width() / type.heads;
    if (plain.heads != 1 || plain.extent != Extent::column || type.width() != wide.width()) {
      return std::nullopt;
    }
  }
  if (is_full(b, type)) type.dtype = b.dtype;
  if (is_full(a, type)) type.dtype = a.dtype;
  return type;
}

Value elementwise(const ElementwiseRule& rule, const std::vector<Value>& inputs) {
  const auto type = common_type(inputs.front().type(), inputs.back().type());
  if (!type) refuse(rule.name, "floats whose rows, heads and widths agree", inputs);
  return emit(std::make_shared<Elementwise>(rule), inputs, *type);
}

Value Elementwise::gradient(const Node& node, int input, Value gradient) const {
  if (rule->gradient == nullptr) return {};
  const Value whole = rule->gradient(
      {node.inputs.front(), node.inputs.back(), node.outputs.front(), gradient, input == 0});
  return whole ? sum_to(whole, node.inputs[input].type()) : Value();
}

std::string Literal::key() const {
  return fmt::format("{:a}", value);
}

Value number(Function& function, float value) {
  return function.add({std::make_shared<Literal>(value), {}}, {Type::scalar()}).front();
}

Value sum_channels(Value input) {
  if (input.extent() != Extent::column) refuse("sum_channels", "a matrix", {input});
  return emit(std::make_shared<SumChannels>(), {input},
              Type::per_head(input.rows(), input.type().heads));
}

Value SumChannels::gradient(const Node& node, int /*input*/, Value gradient) const {
  return broadcast(gradient, node.inputs.front().type());
}

Value dot(Value left, Value right) {
  return sum_channels(left * right);
}

Value reshape(Value input, const Type& type) {
  if (made_by<Reshape>(input) != nullptr) input = input.producer().inputs.front();
  return input.type() == type ? input : emit(std::make_shared<Reshape>(), {input}, type);
}

Value Reshape::gradient(const Node& node, int /*input*/, Value gradient) const {
  const Type& type = node.inputs.front().type();
  return reshape(cast(gradient, type.dtype), type);
}

Value split_heads(Value input, Index heads) {
  if (input.extent() != Extent::column || heads < 1 || input.width() % heads != 0) {
    refuse("split_heads", fmt::format("a width that {} heads divide", heads), {input});
  }
  return reshape(input, {input.dtype(), input.rows(), heads, input.width() / heads});
}

Value broadcast(Value input, const Type& type) {
  if (input.type() == type) return input;
  return emit(std::make_shared<Elementwise>(rules::broadcast), {input}, type);
}

Value sum_to(Value input, const Type& type) {
  if (type.extent < Extent::column && input.extent() == Extent::column) {
    input = sum_channels(type.extent == Extent::head ? split_heads(input, type.heads) : input);
  }
  if (input.rows() != type.rows) input = sum_rows(input);
  if (type.extent == Extent::scalar && input.extent() == Extent::head) input = sum_heads(input);
  return reshape(cast(input, type.dtype), type);
}

Value cast(Value input, DType dtype) {
  if (input.dtype() == dtype || input.extent() != Extent::column) return input;
  if (!is_float(input.dtype()) || !is_float(dtype)) refuse("cast", "floats", {input});
  Type type = input.type();
  type.dtype = dtype;
  return emit(std::make_shared<Elementwise>(rules::cast), {input}, type);
}

Value before_cast(Value value) {
  return is_made_by(rules::cast, value) ? value.producer().inputs.front() : value;
}

Value relu(Value input) {
  if (can_have_epilogue(input)) return with_epilogue(input, {.relu = true});
  return elementwise(rules::relu, {input});
}

Value leaky_relu(Value input, float slope) {
  return elementwise(leaky, {input, number(input.function(), slope)});
}

#define VICINAL_OF_ONE(name, rule)     \
  Value name(Value input) {            \
    return elementwise(rule, {input}); \
  }
#define VICINAL_OF_TWO(name, rule)    \
  Value name(Value a, Value b) {      \
    return elementwise(rule, {a, b}); \
  }

VICINAL_OF_TWO(operator+, rules::add)
VICINAL_OF_TWO(operator-, rules::subtract)
VICINAL_OF_TWO(operator*, rules::multiply)
VICINAL_OF_TWO(operator/, rules::divide)
VICINAL_OF_TWO(maximum, largest)
VICINAL_OF_TWO(minimum, least)
VICINAL_OF_TWO(greater, is_greater)
VICINAL_OF_TWO(equal, is_equal)
VICINAL_OF_TWO(where_positive, rules::gate)
VICINAL_OF_TWO(pow, power)
VICINAL_OF_ONE(detach, detached)
VICINAL_OF_ONE(exp, exponential)
VICINAL_OF_ONE(log, logarithm)
VICINAL_OF_ONE(log1p, logarithm_of_one_more)
VICINAL_OF_ONE(sin, sine)
VICINAL_OF_ONE(cos, cosine)
VICINAL_OF_ONE(erf, error_function)
VICINAL_OF_ONE(sqrt, root)
VICINAL_OF_ONE(inverse_root, inverted_root)
VICINAL_OF_ONE(tanh, hyperbolic)
VICINAL_OF_ONE(sigmoid, logistic)
VICINAL_OF_ONE(elu, exponential_linear)
VICINAL_OF_ONE(softplus, soft_plus)
#undef VICINAL_OF_ONE
#undef VICINAL_OF_TWO

Value gelu(Value input) {
  return input * (erf(input * (std::numbers::sqrt2_v<float> / 2)) * 0.5F + 0.5F);
}

}  // namespace vicinal::ir
