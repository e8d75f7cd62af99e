#include "vicinal/kernels/loop_nest/chains.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "vicinal/core/simd.hpp"

namespace vicinal::ir {
namespace {

bool is_link(const Instruction& each) {
  constexpr std::array codes{Code::add, Code::subtract, Code::multiply, Code::divide,
                             Code::max, Code::min,      Code::round};
  return each.type == Number::f32 && std::ranges::count(codes, each.code) > 0;
}

// Plain loops would keep their values in memory from one link to the next.
using Vector = float __attribute__((vector_size(32)));

void load(float& value, const float* from) {
  value = *from;
}
void load(Vector& value, const float* from) {
  value = *reinterpret_cast<const LooseVector*>(from);
}
void store(const float& value, float* to) {
  *to = value;
}
void store(const Vector& value, float* to) {
  *reinterpret_cast<LooseVector*>(to) = value;
}

void round_each(float& value) {
  value = std::rint(value);
}

void round_each(Vector& values) {
  Vector rounded = values;
#pragma omp simd
  for (int i = 0; i < 8; ++i) rounded[i] = std::rint(rounded[i]);
  values = rounded;
}

/// Calls `body` with each value and its first lane. A loop would be unrolled too late.
template <class T, std::size_t Count, class Body>
void for_each(std::array<T, Count>& held, const Body& body) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    (body(held[I], Index{I * sizeof(T) / sizeof(float)}), ...);
  }(std::make_index_sequence<Count>());
}

template <class T, std::size_t Count>
void run_link(const BoundLink& link, Index lane, std::array<T, Count>& held) {
  const auto each = [&](auto step) {
    for_each(held, [&](T& value, Index at) {
      T other;
      load(other, link.other + lane + at);
      step(value, other);
    });
  };
  // NOLINTBEGIN(misc-redundant-expression): a != a finds NaN
  switch (link.code) {
    case Code::add:
      return each([](T& a, const T& b) { a += b; });
    case Code::subtract:
      return each([](T& a, const T& b) { a -= b; });
    case Code::multiply:
      return each([](T& a, const T& b) { a *= b; });
    case Code::divide:
      return each([](T& a, const T& b) { a /= b; });
    case Code::max:
      return each([](T& a, const T& b) { a = a > b || a != a ? a : b; });
    case Code::min:
      return each([](T& a, const T& b) { a = a < b || a != a ? a : b; });
    default:
      for_each(held, [](T& value, Index) { round_each(value); });
  }
  // NOLINTEND(misc-redundant-expression)
}

/// `Count` of T at a time, for as long as there are so many lanes. It gives the next lane.
template <class T, std::size_t Count>
Index run_from(Index lane, const Lanes& lanes, const float* first,
               std::span<const BoundLink> links) {
  constexpr Index width = Count * sizeof(T) / sizeof(float);
  auto* result = static_cast<float*>(lanes.result);
  for (const Index last = lanes.count - width; lane <= last; lane += width) {
    std::array<T, Count> held;
    for_each(held, [&](T& value, Index at) { load(value, first + lane + at); });
    for (const BoundLink& link : links) run_link(link, lane, held);
    for_each(held, [&](T& value, Index at) { store(value, result + lane + at); });
  }
  return lane;
}

}  // namespace

void find_chains(const LoopNest& nest, const std::vector<int>& readers,
                 std::vector<int>& instructions, std::vector<Chain>& chains) {
  std::vector<Chain> ending_at(nest.code.size());
  std::vector<bool> is_inner(nest.code.size());
  const auto goes_on = [&](int place) {
    const std::size_t links = ending_at[place].links.size();
    return readers[place + 1] == 1 && links > 0 && links < most_links;
  };
  for (const int place : instructions) {
    const Instruction& each = nest.code[place];
    if (!is_link(each)) continue;
    int a = each.a;
    int b = each.b;
    const bool commutes = each.code == Code::add || each.code == Code::multiply;
    if (commutes && !goes_on(a) && goes_on(b)) std::swap(a, b);
    is_inner[a] = goes_on(a);
    ending_at[place] = is_inner[a] ? std::move(ending_at[a]) : Chain{a};
    ending_at[place].links.push_back({each.code, b});
  }
  std::erase_if(instructions, [&](int place) { return is_inner[place]; });
  for (const int place : instructions) {
    if (ending_at[place].links.size() > 1) chains[place] = std::move(ending_at[place]);
  }
}

void run_chain(const Lanes& lanes, const float* first, std::span<const BoundLink> links) {
  vectorized(lanes.simd, [&] {
    Index lane = run_from<Vector, 8>(0, lanes, first, links);
    lane = run_from<Vector, 2>(lane, lanes, first, links);
    lane = run_from<Vector, 1>(lane, lanes, first, links);
    run_from<float, 1>(lane, lanes, first, links);
  });
}

}  // namespace vicinal::ir
