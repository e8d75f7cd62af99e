// A thread to each item; or a warp, whose lanes take the steps in turn and join in a fixed order.
#include <array>

#include <fmt/format.h>

#include "vicinal/ops/formula/formula.hpp"

namespace vicinal::formula {
namespace {

constexpr std::string_view prelude = R"(typedef long long I;
typedef unsigned long long U;
typedef unsigned short Bits;
float from_float16(Bits a) { float v; asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(a)); return v; }
Bits to_float16(float a) { Bits v; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(v) : "f"(a)); return v; }
float from_bfloat16(Bits a) { return __uint_as_float(unsigned(a) << 16); }
Bits to_bfloat16(float a) {
  const unsigned bits = __float_as_uint(a);
  return a != a ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
I rank_of(double a) {
  const I highest = ~0ULL >> 1, bits = __double_as_longlong(a);
  return a != a ? highest : bits < 0 ? -(bits & highest) : bits;
}
I checked(I place, I limit, U* fault, U number) {
  if (U(place) < U(limit)) return place;
  atomicMax(fault, number);
  return 0;
}
)";

const char* type_name(Number number) {
  return std::array{"float", "double", "I", "U"}.at(static_cast<std::size_t>(number));
}

std::string stored_name(DType dtype) {
  if (is_real(dtype)) return is_narrow(dtype) ? "Bits" : type_name(number_for(dtype));
  const Index bytes = size_of(dtype);
  return (is_unsigned(dtype) ? "unsigned " : "signed ") + std::string(bytes == 1   ? "char"
                                                                      : bytes == 2 ? "short"
                                                                      : bytes == 4 ? "int"
                                                                                   : "long long");
}

std::string constant_text(Number type, std::uint64_t bits) {
  return fmt::format("{}({}({:#x}ULL))", type_name(type),
                     is_real(type) ? "__longlong_as_double" : "", bits);
}

#define VICINAL_TEXT(name, ...) \
  if (code == Code::name) return #__VA_ARGS__;

std::string_view text_of(Code code, Number type) {
  VICINAL_CODES_OF_ANY_NUMBER(VICINAL_TEXT)
  if (is_real(type)) {
    VICINAL_CODES_OF_REALS(VICINAL_TEXT)
  }
  VICINAL_CODES_OF_WHOLES(VICINAL_TEXT)
  return {};
}

std::string applied(Code code, Number type, std::string_view a, std::string_view b) {
  return fmt::format("[]({0} a, {0} b) {{ typedef {0} T; return T({1}); }}({2}, {3})",
                     type_name(type), text_of(code, type), a, b);
}

std::string load_text(const Formula& formula, const Instruction& load) {
  const Operand& input = formula.inputs[load.bits];
  const std::string element =
      fmt::format("in{}[min(U(r{}), {}ULL)]", load.bits, load.a, input.size - 1);
  if (is_narrow(input.dtype)) return fmt::format("from_{}({})", name_of(input.dtype), element);
  return input.dtype == DType::boolean ? element + " != 0" : element;
}

std::string value_text(const Formula& formula, const Instruction& each) {
  switch (each.code) {
    case Code::constant:
      return constant_text(each.type, each.bits);
    case Code::item:
      return "item";
    case Code::step:
      return "step";
    case Code::load:
      return load_text(formula, each);
    case Code::check:
      return fmt::format("checked(r{}, r{}, fault, {})", each.a, each.b, each.bits);
    case Code::quotient:
      return fmt::format("U(r{}) / U(r{})", each.a, each.b);
    case Code::select:
      return fmt::format("r{} ? r{} : r{}", each.a, each.b, each.c);
    case Code::convert:
      return fmt::format("r{}", each.a);
    case Code::rank:
      return fmt::format("rank_of(r{})", each.a);
    default:
      return applied(each.code, each.type, fmt::format("r{}", each.a),
                     fmt::format("r{}", each.b == no_operand ? each.a : each.b));
  }
}

std::string lines_of(const Formula& formula, bool varying) {
  const std::vector<bool> varies = formula.varies();
  std::string text;
  for (std::size_t place = 0; place < varies.size(); ++place) {
    const Instruction& each = formula.code[place];
    if (varies[place] == varying) {
      text += fmt::format("  const {} r{} = {};\n", type_name(each.type), place,
                          value_text(formula, each));
    }
  }
  return text;
}

std::string joining_text(const Formula& formula) {
  const Number type = formula.code[formula.result].type;
  const std::string term = fmt::format("r{}", formula.result);
  if (formula.join == Join::none) return fmt::format("  const auto total = {};\n", term);
  const Code join = code_of(formula.join);
  return fmt::format(
      "  auto total = {0};\n"
      "  for (I step = threadIdx.x % {1}; step < {2}; step += {1}) {{\n{3}  total = {4};\n  }}\n"
      "  for (int apart = {1} / 2; apart > 0; apart /= 2) total = {5};\n",
      constant_text(type, identity_bits(formula.join, type)), lanes_for(formula),
      formula.own_steps == no_operand ? fmt::format("{}LL", formula.steps)
                                      : fmt::format("r{}", formula.own_steps),
      lines_of(formula, true), applied(join, type, "total", term),
      applied(join, type, "total", "__shfl_down_sync(~0U, total, apart)"));
}

}  // namespace

int lanes_for(const Formula& formula) {
  const bool is_few = formula.output.size < 1 << 14;
  return formula.join != Join::none && formula.steps >= 32 && (formula.steps_are_adjacent || is_few)
             ? 32
             : 1;
}

std::string cuda_source(const Formula& formula) {
  std::string parameters;
  for (std::size_t i = 0; const Operand& input : formula.inputs) {
    parameters += fmt::format("const {}* __restrict__ in{}, ", stored_name(input.dtype), i++);
  }
  const DType dtype = formula.output.dtype;
  const std::string stored = is_narrow(dtype)          ? fmt::format("to_{}(total)", name_of(dtype))
                             : dtype == DType::boolean ? "total > 0"
                                                       : "total";
  return fmt::format(
      "{0}extern \"C\" __global__ void formula({1}{2}* __restrict__ out, U* fault) {{\n"
      "  const I item = (I(blockIdx.x) * {3} + threadIdx.x) / {4};\n"
      "  if (item >= {5}LL) return;\n{6}{7}"
      "  if (threadIdx.x % {4} == 0) out[item] = {8};\n}}\n",
      prelude, parameters, stored_name(dtype), block_threads, lanes_for(formula),
      formula.output.size, lines_of(formula, false), joining_text(formula), stored);
}

}  // namespace vicinal::formula
