// What can limit a kernel: the levels of memory, the links, and the kinds of arithmetic.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "vicinal/core/cost.hpp"

namespace vicinal::profiling {

enum class Resource : std::uint8_t {
  // From the slowest.
  dram,
  l3,
  l2,
  l1,
  shared_memory,
  host_link,
  peer_link,
  // In the order of Arithmetic.
  fp16,
  fp32,
  fp64,
  tensor_fp16,
  tensor_bf16,
  tensor_tf32,
  tensor_fp64,
};

inline constexpr auto resources = [] {
  std::array<Resource, static_cast<int>(Resource::tensor_fp64) + 1> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Resource>(i);
  return all;
}();

constexpr bool is_memory(Resource resource) {
  return resource <= Resource::shared_memory;
}

constexpr bool is_arithmetic(Resource resource) {
  return resource >= Resource::fp16;
}

constexpr Resource resource_of(Arithmetic arithmetic) {
  return static_cast<Resource>(static_cast<int>(Resource::fp16) + static_cast<int>(arithmetic));
}

std::string_view name_of(Resource resource);

/// Bytes or FLOPs of each resource, in all or in a second.
struct Amounts {
  std::array<double, resources.size()> values = {};

  double& operator[](Resource resource) { return values.at(static_cast<int>(resource)); }
  double operator[](Resource resource) const { return values.at(static_cast<int>(resource)); }
  Amounts& operator+=(const Amounts& more);
  bool operator==(const Amounts&) const = default;

  double flops() const;
  /// To and from DRAM; or over a link, if there were none.
  double bytes() const;
};

/// As if every cache were empty, and each reread went as far as the last of them.
Amounts amounts_of(const Cost& cost, bool on_gpu);

/// Three digits and a prefix: "3.17 TB" for the unit "B", "12.5 µs" for "s".
std::string format_amount(double amount, std::string_view unit);
/// "3.17 TB/s" or "65.7 TFLOP/s".
std::string format_rate(double rate, Resource resource);
/// "88%", or "0.3%".
std::string format_fraction(double fraction);

}  // namespace vicinal::profiling
