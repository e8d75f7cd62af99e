// A thread to a few neighbouring items; or a warp to each, whose lanes take the steps in turn and
// join in a fixed order. An integer that is known to fit 32 bits is held in 32.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {
namespace {

constexpr std::string_view prelude = R"(typedef long long I;
typedef unsigned long long U;
typedef unsigned short Bits;
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T part[N]; };
float from_float16(Bits a) { float v; asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(a)); return v; }
Bits to_float16(float a) { Bits v; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(v) : "f"(a)); return v; }
float from_bfloat16(Bits a) { return __uint_as_float(unsigned(a) << 16); }
Bits to_bfloat16(float a) {
  const unsigned bits = __float_as_uint(a);
  return a != a ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#if __CUDA_ARCH__ >= 800
float larger(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
float smaller(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
float larger(float a, float b) { return a > b || a != a ? a : b; }
float smaller(float a, float b) { return a < b || a != a ? a : b; }
#endif
// Within 1e-6, and erfc within 2 parts in 10,000, for GELU's tail. The polynomial is a minimax fit of log2(erfc(a)) / a.
float short_erf(float a) {
  const float b = smaller(fabsf(a), 4.5f);
  float rest = b * (((((0.000245198345f * b - 0.00414737194f) * b + 0.0316551568f) * b - 0.150174153f) * b - 0.918061305f) * b - 1.62792862f);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(rest));
  return b < 0.01f ? a * 1.12837917f : copysignf(1 - rest, a);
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
  if (is_real(dtype)) return is_16_bit(dtype) ? "Bits" : type_name(number_for(dtype));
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

std::string_view text_of(Code code, Number type) {
  // One instruction in place of three, which counts where each tap of a window is clipped.
  if (type == Number::f32 && code == Code::max) return "larger(a, b)";
  if (type == Number::f32 && code == Code::min) return "smaller(a, b)";
  return source_of(code, type);
}

std::string applied(Code code, Number type, const char* held, std::string_view a,
                    std::string_view b) {
  return fmt::format("[]({0} a, {0} b) {{ typedef {0} T; return T({1}); }}({2}, {3})", held,
                     text_of(code, type), a, b);
}

std::string widened_text(DType dtype, const std::string& element) {
  if (is_16_bit(dtype)) return fmt::format("from_{}({})", name_of(dtype), element);
  return dtype == DType::boolean ? element + " != 0" : element;
}

std::string narrowed_text(DType dtype, int place) {
  if (is_16_bit(dtype)) return fmt::format("to_{}(r{})", name_of(dtype), place);
  return fmt::format("({})(r{}{})", stored_name(dtype), place, dtype == DType::boolean ? ">0" : "");
}

class Printer {
 public:
  Printer(const LoopNest& given, Launch launch)
      : nest_(unrolled(given, launch)),
        lanes_(launch.lanes),
        items_(given.items() / (launch.lanes == 1 ? launch.width : 1)) {}

  std::string kernel() const {
    std::string parameters;
    for (std::size_t i = 0; const Operand& input : nest_.inputs) {
      parameters += fmt::format("const {}* __restrict__ in{}, ", stored_name(input.dtype), i++);
    }
    return fmt::format(
        "extern \"C\" __global__ void formula({0}Pack<{1}, {2}>* __restrict__ out, U* fault) {{\n"
        "  const I item = (I(blockIdx.x) * {3} + threadIdx.x) / {4};\n"
        "  if (item >= {5}LL) return;\n{6}{7}}}\n",
        parameters, stored_name(nest_.output.dtype), nest_.results.size(), block_threads, lanes_,
        items_, once(), writing());
  }

 private:
  bool is_short(int place) const {
    return place == no_operand || nest_.code[place].range.lies_in(range_of(DType::int32));
  }

  const char* held_as(Number type, std::initializer_list<int> places) const {
    return std::ranges::all_of(places, [&](int place) { return is_short(place); })
               ? "int"
               : type_name(type);
  }

  std::string address(const Instruction& load, Index count) const {
    const Index last = nest_.inputs[load.bits].size - count;
    return nest_.code[load.a].range.lies_in({0, last})
               ? fmt::format("(in{} + r{})", load.bits, load.a)
               : fmt::format("(in{} + min(U(r{}), {}ULL))", load.bits, load.a, last);
  }

  /// The exact one, and GELU's division before it, would take longer than the memory does.
  std::string short_erf(int argument) const {
    const Instruction& made = nest_.code[argument];
    const bool scales = made.code == Code::divide && nest_.code[made.b].code == Code::constant;
    return scales ? fmt::format("short_erf(r{} * (1 / r{}))", made.a, made.b)
                  : fmt::format("short_erf(r{})", argument);
  }

  std::string value(int place) const {
    const Instruction& each = nest_.code[place];
    if (each.code == Code::erf && each.type == Number::f32 && is_16_bit(nest_.output.dtype)) {
      return short_erf(each.a);
    }
    switch (each.code) {
      case Code::constant:
        return constant_text(each.type, each.bits);
      case Code::item:
        return "item";
      case Code::step:
        return "step";
      case Code::load:
        return widened_text(nest_.inputs[each.bits].dtype, address(each, 1) + "[0]");
      case Code::pack: {
        const auto count = static_cast<Index>(nest_.code[each.b].bits);
        return fmt::format("*(const Pack<{}, {}>*){}", stored_name(nest_.inputs[each.bits].dtype),
                           count, address(each, count));
      }
      case Code::part:
        return widened_text(nest_.inputs[nest_.code[each.a].bits].dtype,
                            fmt::format("r{}.part[{}]", each.a, each.bits));
      case Code::check:
        return fmt::format("checked(r{}, r{}, fault, {})", each.a, each.b, each.bits);
      case Code::quotient:
      case Code::modulo:
        return fmt::format("{0}(r{1}) {2} {0}(r{3})",
                           is_short(each.a) && is_short(each.b) ? "unsigned" : "U", each.a,
                           each.code == Code::modulo ? '%' : '/', each.b);
      case Code::select:
        return fmt::format("r{} ? r{} : r{}", each.a, each.b, each.c);
      case Code::convert:
        return fmt::format("r{}", each.a);
      case Code::rank:
        return fmt::format("rank_of(r{})", each.a);
      default:
        return applied(each.code, each.type, held_as(each.type, {place, each.a, each.b}),
                       fmt::format("r{}", each.a),
                       fmt::format("r{}", each.b == no_operand ? each.a : each.b));
    }
  }

  std::string line(int place) const {
    const Instruction& each = nest_.code[place];
    return fmt::format("  const {} r{} = {};\n",
                       each.code == Code::pack ? "auto" : held_as(each.type, {place}), place,
                       value(place));
  }

  /// Runs `body` at each step, after what the values need.
  std::string loop(const std::vector<int>& values, std::size_t end, int count,
                   const std::string& body) const {
    const Index steps = nest_.loop.steps;
    const bool is_counted = count != no_operand;
    std::string text = fmt::format(
        "#pragma unroll {0}\n  for ({1} step = threadIdx.x % {2}; step < {3}; step += {2}) {{\n",
        !is_counted && lanes_ == 1 && steps <= 25 ? steps : 4,
        !is_counted && steps < 1 << 30 ? "int" : "I", lanes_,
        is_counted ? fmt::format("r{}", count) : fmt::format("{}LL", steps));
    for (const int place : nest_.each_step(values, end)) text += line(place);
    return text + body + "  }\n";
  }

  /// Those from `first` to before `end` share one loop.
  std::string totals(int first, int end) const {
    std::vector<int> terms;
    std::string before;
    std::string body;
    std::string after;
    for (int place = first; place < end; ++place) {
      const Instruction& each = nest_.code[place];
      const auto join = static_cast<Join>(each.bits);
      const std::string name = fmt::format("r{}", place);
      const auto joined = [&](const std::string& term) {
        return fmt::format("  {} = {};\n", name,
                           applied(code_of(join), each.type, type_name(each.type), name, term));
      };
      terms.push_back(each.a);
      before += fmt::format("  auto {} = {};\n", name,
                            constant_text(each.type, identity_bits(join, each.type)));
      body += joined(fmt::format("r{}", each.a));
      for (int apart = lanes_ / 2; apart > 0; apart /= 2) {
        after += joined(fmt::format("__shfl_xor_sync(~0U, {}, {})", name, apart));
      }
    }
    return before + loop(terms, first, nest_.code[first].b, body) + after;
  }

  std::string once() const {
    const std::vector<bool> varies = nest_.varies();
    std::string text;
    for (int place = 0, end = 1; place < std::ssize(varies); place = end++) {
      const Instruction& each = nest_.code[place];
      if (each.code != Code::total) {
        if (!varies[place]) text += line(place);
        continue;
      }
      while (end < std::ssize(varies) && nest_.code[end].code == Code::total &&
             nest_.code[end].a < place && nest_.code[end].b == each.b) {
        ++end;
      }
      text += totals(place, end);
    }
    return text;
  }

  std::string writing() const {
    std::string parts;
    for (const int result : nest_.results) {
      parts += narrowed_text(nest_.output.dtype, result) + ", ";
    }
    if (!nest_.loop.is_written) {
      return fmt::format("  if (threadIdx.x % {} == 0) out[item] = {{{{{}}}}};\n", lanes_, parts);
    }
    return loop(nest_.results, nest_.code.size(), no_operand,
                fmt::format("  out[item * {} + step] = {{{{{}}}}};\n", nest_.loop.steps, parts));
  }

  LoopNest nest_;
  int lanes_;
  Index items_;
};

}  // namespace

std::string cuda_source(const LoopNest& nest, Launch launch) {
  return std::string(prelude) + Printer(nest, launch).kernel();
}

}  // namespace vicinal::ir
