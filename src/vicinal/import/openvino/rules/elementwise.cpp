#include <algorithm>
#include <cmath>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

using Lowering = std::function<Results(const Call&)>;

Lowering same_as(std::string_view type) {
  return [type](const Call& call) { return onnx(call, type, call.inputs); };
}

/// Shapes that are equal, as "none" has them, broadcast to themselves.
Rule broadcasting(const Lowering& lower, std::string_view attributes = "auto_broadcast") {
  return {attributes, [=](const Call& call) {
            call.choice("auto_broadcast", {"numpy", "none", "explicit"});
            return lower(call);
          }};
}

Array divide(const Call& call) {
  if (is_real(call[0].dtype()) || !call.flag("m_pythondiv", true)) return call[0] / call[1];
  return map(call[0], call[1], [](Expr a, Expr b) {
    const Expr rounded_up = is_true(apply(Code::remainder, a, b)) & ((a < 0) ^ (b < 0));
    return a / b - convert(rounded_up, a.type());
  });
}

Array round_layer(const Call& call) {
  const bool is_to_even =
      call.choice("mode", {"half_to_even", "half_away_from_zero"}) == "half_to_even";
  if (!is_real(call[0].dtype())) return call[0];
  return map(call[0], [is_to_even](Expr x) {
    const Expr even = apply(Code::round, x);
    const Expr half = apply(Code::with_sign, like(x, 0.5), x);
    return is_to_even ? even : select(equal(x - even, half), x + half, even);
  });
}

Array clamp_layer(const Call& call) {
  const DType dtype = call[0].dtype();
  Arrays inputs{call[0], {}, {}};
  // A bound that an integer cannot reach must not wrap.
  const double least = call.real("min", -HUGE_VAL);
  const double most = call.real("max", HUGE_VAL);
  if (is_real(dtype) || std::abs(least) < 0x1p63) {
    inputs[1] = filled(dtype, {}, is_real(dtype) ? least : std::ceil(least));
  }
  if (is_real(dtype) || std::abs(most) < 0x1p63) {
    inputs[2] = filled(dtype, {}, is_real(dtype) ? most : std::floor(most));
  }
  return onnx(call, "Clip", inputs);
}

/// A vector of slopes is for the channels, if it fits them.
Array leaky(const Call& call) {
  const Array& x = call[0];
  const bool is_by_channel = x.rank() > 1 && call[1].shape() == Shape{x.shape()[1]};
  const Array slope = call[1].size() == 1 ? call[1].reshape({})
                      : is_by_channel     ? along(call[1], 1, x.rank())
                                          : call[1];
  return onnx(call, "PRelu", {x, slope});
}

/// With one range of 256 levels it is a QuantizeLinear and a DequantizeLinear, whose bytes oneDNN
/// then multiplies. This is empty for any other.
Array through_bytes(const Call& call) {
  const Array& x = call[0];
  const auto is_number = [&](const Array& limit) {
    return limit.size() == 1 && limit.rank() <= x.rank() && Sketch(limit).stage() == nullptr;
  };
  const Stage* stage = Sketch(x).stage();
  if (stage == nullptr || stage->onednn() == nullptr || x.dtype() != DType::float32 ||
      !std::ranges::all_of(Arrays{call[1], call[2], call[3], call[4]}, is_number)) {
    return {};
  }
  const double low = real_in(call, 1);
  const double first = real_in(call, 3);
  const double step_in = (real_in(call, 2) - low) / 255;
  const double step_out = (real_in(call, 4) - first) / 255;
  const double zero = std::round(-first / step_out);
  // The limits are floats, so a whole zero point comes out only nearly so.
  const bool has_whole_zero = zero >= 0 && zero <= 255 && std::abs(first / step_out + zero) < 1e-4;
  if (!has_whole_zero || !(step_in > 0) || !std::isnormal(static_cast<float>(step_in))) return {};
  const auto number = [](double value) { return filled(DType::float32, {}, value); };
  const Array codes =
      onnx(call, "QuantizeLinear", {low == 0 ? x : x - number(low), number(step_in)}).make_cheap();
  // A converted QuantizeLinear, whose integers a Convert takes back.
  if (step_out == 1) return cast(widest(codes) - filled(DType::int64, {}, zero), DType::float32);
  return onnx(call, "DequantizeLinear", {codes, number(step_out), filled(DType::uint8, {}, zero)});
}

Array fake_quantize(const Call& call) {
  const Index levels = call.integer("levels");
  require(levels >= 2, "it needs at least two levels");
  if (Array bytes = levels == 256 ? through_bytes(call) : Array()) return bytes;
  return map({call[0], call[1], call[2], call[3], call[4]}, call[0].dtype(),
             [steps = levels - 1](auto of) {
               const auto [x, low, high, first, last] =
                   std::array{of[0], of[1], of[2], of[3], of[4]};
               // By steps, so that whole levels come out whole: a Convert may cut them off next.
               const Expr level = apply(Code::round, (x - low) / ((high - low) / steps));
               return select(
                   x <= smaller(low, high), first,
                   select(x > larger(low, high), last, level * ((last - first) / steps) + first));
             });
}

Rules ops_as_in_onnx() {
  using Names = std::initializer_list<std::pair<std::string_view, std::string_view>>;
  Rules rules;
  for (const char* type : {"Abs",  "Acos", "Acosh", "Asin",  "Asinh", "Atan", "Atanh", "Cos",
                           "Cosh", "Erf",  "Exp",   "Floor", "IsNaN", "Log",  "Mish",  "Sigmoid",
                           "Sign", "Sin",  "Sinh",  "Sqrt",  "Tan",   "Tanh"}) {
    rules[type] = {"", same_as(type)};
  }
  for (const auto& [own, type] : Names{{"Ceiling", "Ceil"},
                                       {"ConvertLike", "CastLike"},
                                       {"HSwish", "HardSwish"},
                                       {"LogicalNot", "Not"},
                                       {"Negative", "Neg"},
                                       {"ReLU", "Relu"},
                                       {"Relu", "Relu"},
                                       {"SoftPlus", "Softplus"},
                                       {"SoftSign", "Softsign"}}) {
    rules[own] = {"", same_as(type)};
  }
  for (const auto& [own, type] : Names{{"Add", "Add"},
                                       {"BitwiseAnd", "BitwiseAnd"},
                                       {"BitwiseOr", "BitwiseOr"},
                                       {"BitwiseXor", "BitwiseXor"},
                                       {"Equal", "Equal"},
                                       {"FloorMod", "Mod"},
                                       {"Greater", "Greater"},
                                       {"GreaterEqual", "GreaterOrEqual"},
                                       {"Less", "Less"},
                                       {"LessEqual", "LessOrEqual"},
                                       {"LogicalAnd", "And"},
                                       {"LogicalOr", "Or"},
                                       {"LogicalXor", "Xor"},
                                       {"Maximum", "Max"},
                                       {"Minimum", "Min"},
                                       {"Multiply", "Mul"},
                                       {"Power", "Pow"},
                                       {"Subtract", "Sub"},
                                       {"Xor", "Xor"}}) {
    rules[own] = broadcasting(same_as(type));
  }
  return rules;
}

Rule with_setting(std::string_view type, const Setting& setting) {
  return broadcasting([=](const Call& call) { return onnx(call, type, call.inputs, {setting}); });
}

Rules activation_ops() {
  return {{"Clamp", {"min max", clamp_layer}},
          {"Elu",
           {"alpha",
            [](const Call& call) {
              return onnx(call, "Elu", {call[0]}, {{"alpha", call.real("alpha", 1)}});
            }}},
          {"Gelu",
           {"approximation_mode",
            [](const Call& call) {
              const bool is_exact = call.choice("approximation_mode", {"erf", "tanh"}) == "erf";
              return onnx(call, "Gelu", {call[0]}, {{"approximate", is_exact ? "none" : "tanh"}});
            }}},
          {"HSigmoid",
           {"",
            [](const Call& call) {
              return onnx(call, "HardSigmoid", {call[0]}, {{"alpha", 1.0 / 6}});
            }}},
          {"HardSigmoid",
           {"",
            [](const Call& call) {
              return onnx(call, "HardSigmoid", {call[0]},
                          {{"alpha", real_in(call, 1)}, {"beta", real_in(call, 2)}});
            }}},
          {"PReLU", {"", leaky}},
          {"PRelu", {"", leaky}},
          {"Selu",
           {"",
            [](const Call& call) {
              return onnx(call, "Selu", {call[0]},
                          {{"alpha", real_in(call, 1)}, {"gamma", real_in(call, 2)}});
            }}},
          {"Swish", {"", [](const Call& call) {
                       return onnx(call, "Swish", {call[0]},
                                   {{"alpha", call.has(1) ? real_in(call, 1) : 1}});
                     }}}};
}

Array invert(const Call& call) {
  return onnx(call, call[0].dtype() == DType::boolean ? "Not" : "BitwiseNot", {call[0]});
}

Array convert_layer(const Call& call) {
  return cast(call[0], type_in(call, "destination_type"));
}

Array is_finite(const Call& call) {
  return map({call[0]}, DType::boolean, [](auto of) { return equal(of[0] - of[0], 0); });
}

Array is_infinite(const Call& call) {
  return onnx(call, "IsInf", {call[0]},
              {{"detect_negative", call.flag("detect_negative", true)},
               {"detect_positive", call.flag("detect_positive", true)}});
}

Array differs(const Call& call) {
  return onnx(call, "Not", {onnx(call, "Equal", call.inputs)});
}

Array squared_difference(const Call& call) {
  return map(call[0], call[1], [](Expr a, Expr b) { return (a - b) * (a - b); });
}

}  // namespace

Rules elementwise_ops() {
  Rules rules{{"BitwiseLeftShift", with_setting("BitShift", {"direction", "LEFT"})},
              {"BitwiseNot", {"", invert}},
              {"BitwiseRightShift", with_setting("BitShift", {"direction", "RIGHT"})},
              {"Convert", {"destination_type", convert_layer}},
              {"Divide", broadcasting(divide, "auto_broadcast m_pythondiv")},
              {"FakeQuantize", broadcasting(fake_quantize, "auto_broadcast levels")},
              {"IsFinite", {"", is_finite}},
              {"IsInf", {"detect_negative detect_positive", is_infinite}},
              {"Mod", with_setting("Mod", {"fmod", 1})},
              {"NotEqual", broadcasting(differs)},
              {"Round", {"mode", round_layer}},
              {"Select", broadcasting(same_as("Where"))},
              {"SquaredDifference", broadcasting(squared_difference)}};
  rules.merge(ops_as_in_onnx());
  rules.merge(activation_ops());
  return rules;
}

}  // namespace vicinal::imported::openvino
