#include <cmath>
#include <numbers>

#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

using OfOne = std::function<Expr(Expr)>;
using OfTwo = std::function<Expr(Expr, Expr)>;

Expr magnitude(Expr x) {
  return is_real(x.type()) ? apply(Code::with_sign, x, like(x, 1)) : select(x < 0, -x, x);
}

Expr sigmoid(Expr x) {
  return 1 / (1 + apply(Code::exp, -x));
}

Expr softplus(Expr x) {
  return larger(x, 0) + apply(Code::log1p, apply(Code::exp, -magnitude(x)));
}

Expr hard_sigmoid(Expr x, double alpha, double beta) {
  return larger(smaller(x * alpha + beta, 1), 0);
}

Expr gelu(Expr x, bool approximates) {
  const Expr step =
      approximates ? apply(Code::tanh, std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))
                   : apply(Code::erf, x / std::numbers::sqrt2);
  return 0.5 * x * (1 + step);
}

/// With the divisor's sign.
Expr floored_remainder(Expr a, Expr b) {
  const Expr rest = apply(Code::remainder, a, b);
  const Expr moved = select(is_true(rest) & ((rest < 0) ^ (b < 0)), rest + b, rest);
  return is_real(a.type()) ? apply(Code::with_sign, moved, b) : moved;
}

/// By squaring, since a double cannot hold every power of an integer.
Expr whole_power(Expr base, Expr exponent) {
  const Expr times = convert(exponent, Number::i64);
  const Expr bits = select(times > 63, 64 + (times & 1), times);
  Expr result = like(base, 1);
  Expr square = base;
  for (Index bit = 1; bit <= 64; bit *= 2, square = square * square) {
    result = select(is_true(bits & bit), result * square, result);
  }
  return select(times < 0, select(equal(magnitude(base), 1), select(times & 1, base, 1), 0),
                result);
}

Expr power(Expr base, Expr exponent) {
  if (is_real(base.type()) && is_real(exponent.type())) {
    // Norms and GELUs are exported with these, and pow is slow.
    if (exponent.known_real() == 2) return base * base;
    if (exponent.known_real() == 3) return base * base * base;
    return apply(Code::power, base, convert(exponent, base.type()));
  }
  if (!is_real(base.type()) && !is_real(exponent.type())) return whole_power(base, exponent);
  return convert(apply(Code::power, convert(base, Number::f64), convert(exponent, Number::f64)),
                 base.type());
}

struct Activation {
  std::string_view attributes;
  double alpha;
  double beta;
  Expr (*function)(Expr x, double alpha, double beta);
};

const std::map<std::string_view, Activation>& activations() {
  static const std::map<std::string_view, Activation> all{
      {"Relu", {"", 0, 0, [](Expr x, double, double) { return larger(x, 0); }}},
      {"Sigmoid", {"", 0, 0, [](Expr x, double, double) { return sigmoid(x); }}},
      {"Tanh", {"", 0, 0, [](Expr x, double, double) { return apply(Code::tanh, x); }}},
      {"Softplus", {"", 0, 0, [](Expr x, double, double) { return softplus(x); }}},
      {"Softsign", {"", 0, 0, [](Expr x, double, double) { return x / (1 + magnitude(x)); }}},
      {"Mish",
       {"", 0, 0, [](Expr x, double, double) { return x * apply(Code::tanh, softplus(x)); }}},
      {"HardSwish",
       {"", 0, 0, [](Expr x, double, double) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }}},
      {"HardSigmoid", {"alpha beta", 0.2, 0.5, hard_sigmoid}},
      {"Swish", {"alpha", 1, 0, [](Expr x, double a, double) { return x * sigmoid(x * a); }}},
      {"LeakyRelu",
       {"alpha", 0.01, 0, [](Expr x, double a, double) { return select(x < 0, x * a, x); }}},
      {"ThresholdedRelu",
       {"alpha", 1, 0, [](Expr x, double a, double) { return select(x > a, x, 0); }}},
      {"Elu",
       {"alpha", 1, 0,
        [](Expr x, double a, double) { return select(x < 0, a * apply(Code::expm1, x), x); }}},
      {"Celu", {"alpha", 1, 0, [](Expr x, double a, double) {
                  return larger(x, 0) + smaller(a * apply(Code::expm1, x / a), 0);
                }}}};
  return all;
}

Rule of_one(const OfOne& function) {
  return {"", [=](const Call& call) { return map(call[0], function); }};
}

Rule of_two(const OfTwo& function) {
  return {"", [=](const Call& call) { return map(call[0], call[1], function); }};
}

Rule of_code(Code code) {
  return of_two([code](Expr a, Expr b) { return apply(code, a, b); });
}

Rule comparison(const OfTwo& function) {
  return {"", [=](const Call& call) {
            return map({call[0], call[1]}, DType::boolean,
                       [=](auto of) { return function(of[0], of[1]); });
          }};
}

Array join_all(const Call& call, Code code) {
  Array result = call[0];
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    result = map(result, call[i], [code](Expr a, Expr b) { return apply(code, a, b); });
    if (i % 8 == 0) result.store();
  }
  return result;
}

Array clip(const Call& call) {
  Array x = call[0];
  if (call.opset < 11) {
    return map(x, [least = call.real("min", -HUGE_VAL), most = call.real("max", HUGE_VAL)](
                      Expr value) { return smaller(larger(value, least), most); });
  }
  if (call.has(1)) x = map(x, call[1], [](Expr a, Expr b) { return larger(a, b); });
  return call.has(2) ? map(x, call[2], [](Expr a, Expr b) { return smaller(a, b); }) : x;
}

Array gelu_layer(const Call& call) {
  const bool approximates = call.choice("approximate", {"none", "tanh"}) == "tanh";
  return map(call[0], [approximates](Expr x) { return gelu(x, approximates); });
}

Array cast_to(const Call& call) {
  const std::optional<DType> dtype = dtype_of_onnx(call.integer("to"));
  if (!dtype) throw InputError("Vicinal lacks " + describe_onnx_type(call.integer("to")));
  return cast(call[0], *dtype);
}

Array is_infinite(const Call& call) {
  return map({call[0]}, DType::boolean,
             [up = call.flag("detect_positive", true),
              down = call.flag("detect_negative", true)](auto of) {
               const Expr x = of[0];
               return (equal(x, HUGE_VAL) & up) | (equal(x, -HUGE_VAL) & down);
             });
}

Array shift(const Call& call) {
  const Code code =
      call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Code::shift_left : Code::shift_right;
  return map(call[0], call[1], [code](Expr a, Expr b) { return apply(code, a, b); });
}

Arrays dropout(const Call& call) {
  require(!call.has(2) || call.integer(2) == 0,
          "Vicinal lacks its training mode; export the model in eval mode");
  return {call[0], filled(call.opset < 10 ? call[0].dtype() : DType::boolean, call[0].shape(), 1)};
}

Rules rules_with_attributes() {
  return {
      {"BitShift", {"direction", shift}},
      {"Cast", {"to saturate round_mode", cast_to}},
      {"CastLike",
       {"saturate round_mode", [](const Call& call) { return cast(call[0], call[1].dtype()); }}},
      {"Clip", {"max min", clip}},
      {"Dropout", {"ratio seed", dropout}},
      {"IsInf", {"detect_positive detect_negative", is_infinite}},
      {"IsNaN",
       {"",
        [](const Call& call) {
          return map({call[0]}, DType::boolean, [](auto of) { return equal(of[0], of[0]) ^ 1; });
        }}},
      {"Where",
       {"",
        [](const Call& call) {
          return map({call[0], call[1], call[2]}, call[1].dtype(),
                     [](auto of) { return select(of[0], of[1], of[2]); });
        }}},
      {"Sum", {"", [](const Call& call) { return join_all(call, Code::add); }}},
      {"Max", {"", [](const Call& call) { return join_all(call, Code::max); }}},
      {"Min", {"", [](const Call& call) { return join_all(call, Code::min); }}},
      {"Mean",
       {"",
        [](const Call& call) {
          return map(join_all(call, Code::add),
                     [count = std::ssize(call.inputs)](Expr x) { return x / count; });
        }}},
      {"Mod",
       {"fmod",
        [](const Call& call) {
          return (call.flag("fmod") ? of_code(Code::remainder) : of_two(floored_remainder))
              .lower(call);
        }}},
      {"Gelu", {"approximate", gelu_layer}},
      {"GeGLU", {"approximate", [](const Call& call) { return gelu_layer(call) * call[1]; }}},
      {"SwiGLU",
       {"alpha",
        [](const Call& call) {
          return map(call[0], activation("Swish", call.real("alpha", 1), NAN)) * call[1];
        }}},
      {"Selu",
       {"alpha gamma",
        [](const Call& call) {
          return map(call[0], [alpha = call.real("alpha", 1.6732632423543772),
                               gamma = call.real("gamma", 1.0507009873554805)](Expr x) {
            return gamma * select(x > 0, x, alpha * apply(Code::expm1, x));
          });
        }}},
      {"Shrink", {"bias lambd", [](const Call& call) {
                    return map(call[0], [bias = call.real("bias", 0),
                                         edge = call.real("lambd", 0.5)](Expr given) {
                      const Expr x = is_real(given.type()) ? given : convert(given, Number::f64);
                      return select(x < -edge, x + bias, select(x > edge, x - bias, 0));
                    });
                  }}}};
}

}  // namespace

std::function<Expr(Expr)> activation(std::string_view type, double alpha, double beta) {
  const auto found = activations().find(type);
  require(found != activations().end(), "Vicinal lacks the activation {}", quote(type));
  const Activation& kind = found->second;
  return [=](Expr x) {
    return kind.function(x, std::isnan(alpha) ? kind.alpha : alpha,
                         std::isnan(beta) ? kind.beta : beta);
  };
}

Rules elementwise_rules() {
  Rules rules = rules_with_attributes();
  for (const auto& [type, kind] : activations()) {
    rules[type] = {kind.attributes, [](const Call& call) {
                     return map(call[0], activation(call.layer.type, call.real("alpha", NAN),
                                                    call.real("beta", NAN)));
                   }};
  }
  const std::map<std::string_view, Code> functions{
      {"Exp", Code::exp},   {"Expm1", Code::expm1}, {"Log", Code::log},     {"Log1p", Code::log1p},
      {"Sqrt", Code::sqrt}, {"Sin", Code::sin},     {"Cos", Code::cos},     {"Tan", Code::tan},
      {"Asin", Code::asin}, {"Acos", Code::acos},   {"Atan", Code::atan},   {"Sinh", Code::sinh},
      {"Cosh", Code::cosh}, {"Asinh", Code::asinh}, {"Acosh", Code::acosh}, {"Atanh", Code::atanh},
      {"Erf", Code::erf},   {"Floor", Code::floor}, {"Ceil", Code::ceil},   {"Round", Code::round}};
  for (const auto& [type, code] : functions) {
    rules[type] = of_one([chosen = code](Expr x) { return apply(chosen, x); });
  }
  const std::map<std::string_view, Code> operators{
      {"Add", Code::add},           {"Sub", Code::subtract},       {"Mul", Code::multiply},
      {"Div", Code::divide},        {"And", Code::bit_and},        {"Or", Code::bit_or},
      {"Xor", Code::bit_xor},       {"BitwiseAnd", Code::bit_and}, {"BitwiseOr", Code::bit_or},
      {"BitwiseXor", Code::bit_xor}};
  for (const auto& [type, code] : operators) rules[type] = of_code(code);
  rules.merge(
      Rules{{"Abs", of_one(magnitude)},
            {"Neg", of_one([](Expr x) { return -x; })},
            {"Not", of_one([](Expr x) { return x ^ 1; })},
            {"BitwiseNot", of_one([](Expr x) { return x ^ -1; })},
            {"Reciprocal", of_one([](Expr x) { return 1 / x; })},
            {"Sign", of_one([](Expr x) { return select(x > 0, 1, select(x < 0, -1, x)); })},
            {"Pow", of_two(power)},
            {"PRelu", of_two([](Expr x, Expr slope) { return select(x < 0, x * slope, x); })},
            {"Equal", comparison([](Expr a, Expr b) { return equal(a, b); })},
            {"Less", comparison([](Expr a, Expr b) { return a < b; })},
            {"LessOrEqual", comparison([](Expr a, Expr b) { return a <= b; })},
            {"Greater", comparison([](Expr a, Expr b) { return a > b; })},
            {"GreaterOrEqual", comparison([](Expr a, Expr b) { return a >= b; })}});
  return rules;
}

}  // namespace vicinal::imported
