#include "vicinal/kernels/loop_nest/loop_nest.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace vicinal::ir {

bool LoopNest::has_own_counts() const {
  return std::ranges::any_of(code, [](const Instruction& each) {
    return each.code == Code::total && each.b != no_operand;
  });
}

std::vector<bool> LoopNest::varies() const {
  std::vector<bool> all;
  const auto does = [&](int operand) { return operand != no_operand && all[operand]; };
  for (const Instruction& each : code) {
    all.push_back(each.code == Code::step ||
                  (each.code != Code::total && (does(each.a) || does(each.b) || does(each.c))));
  }
  return all;
}

std::vector<int> LoopNest::each_step(const std::vector<int>& values, std::size_t end) const {
  const std::vector<bool> varying = varies();
  // One more than its place, so that no_operand has a slot too.
  std::vector<bool> needed(code.size() + 1);
  for (const int value : values) needed[value + 1] = true;
  std::vector<int> places;
  for (int place = static_cast<int>(end) - 1; place >= 0; --place) {
    const Instruction& each = code[place];
    if (!varying[place] || (!needed[place + 1] && each.code != Code::check)) continue;
    needed[each.a + 1] = needed[each.b + 1] = needed[each.c + 1] = true;
    places.push_back(place);
  }
  std::ranges::reverse(places);
  return places;
}

std::uint64_t identity_bits(Join join, Number type) {
  const bool is_extreme = join == Join::max || join == Join::min;
  const int plain = join == Join::product ? 1 : 0;
  if (is_real(type)) {
    return std::bit_cast<std::uint64_t>(is_extreme ? (join == Join::max ? -HUGE_VAL : HUGE_VAL)
                                                   : plain);
  }
  if (!is_extreme) return plain;
  const std::uint64_t least = type == Number::u64 ? 0 : std::uint64_t{1} << 63;
  return join == Join::max ? least : ~least;
}

Code code_of(Join join) {
  if (join == Join::max || join == Join::min) return join == Join::max ? Code::max : Code::min;
  return join == Join::sum ? Code::add : Code::multiply;
}

Cost cost_of(const LoopNest& nest) {
  const std::vector<bool> varies = nest.varies();
  const Index items = nest.output.size;
  Cost cost{
      .bytes = items * size_of(nest.output.dtype),
      .arithmetic = nest.output.dtype == DType::float64 ? Arithmetic::fp64 : Arithmetic::fp32};
  std::vector<Index> reads(nest.inputs.size());
  for (std::size_t i = 0; const Instruction& each : nest.code) {
    const bool is_total = each.code == Code::total;
    const Index times = nest.items() * (varies[i++] || is_total ? nest.loop.steps : 1);
    if (each.code == Code::load) reads[each.bits] += times;
    if ((each.code > Code::rank || is_total) && is_real(each.type)) cost.flops += times;
  }
  for (std::size_t i = 0; const Operand& input : nest.inputs) {
    const Index distinct = std::min(reads[i], input.size);
    cost.bytes += distinct * size_of(input.dtype);
    // A row of weights that all items read stays in registers or the nearest cache.
    if (input.size > items) cost.reread_bytes += (reads[i] - distinct) * size_of(input.dtype);
    ++i;
  }
  return cost;
}

Work plan(Context& context, const LoopNest& nest, const Buffers& buffers) {
  if (nest.output.size == 0) return [] {};
  if constexpr (cuda_built) {
    if (context.on_gpu()) return plan_on_gpu(context, nest, buffers);
  }
  return plan_on_cpu(context, nest, buffers);
}

}  // namespace vicinal::ir
