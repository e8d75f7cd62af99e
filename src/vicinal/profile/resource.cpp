#include "vicinal/profile/resource.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/io/choices.hpp"

namespace vicinal::profiling {

std::string_view name_of(Resource resource) {
  constexpr std::array<std::string_view, resources.size()> names{
      "DRAM",        "L3",          "L2",          "L1",         "shared memory",
      "host link",   "peer link",   "fp16 FMA",    "fp32 FMA",   "fp64 FMA",
      "tensor fp16", "tensor bf16", "tensor tf32", "tensor fp64"};
  return name_of_choice(resource, names);
}

Amounts& Amounts::operator+=(const Amounts& more) {
  for (const Resource resource : resources) (*this)[resource] += more[resource];
  return *this;
}

double Amounts::flops() const {
  double sum = 0;
  for (const Resource resource : resources) sum += is_arithmetic(resource) ? (*this)[resource] : 0;
  return sum;
}

double Amounts::bytes() const {
  const Amounts& of = *this;
  return of[Resource::dram] > 0 ? of[Resource::dram]
                                : of[Resource::host_link] + of[Resource::peer_link];
}

Amounts amounts_of(const Cost& cost, bool on_gpu) {
  Amounts amounts;
  amounts[resource_of(cost.arithmetic)] = static_cast<double>(cost.flops);
  amounts[Resource::dram] = static_cast<double>(cost.bytes);
  const double asked = static_cast<double>(cost.bytes) + static_cast<double>(cost.reread_bytes);
  amounts[Resource::l1] = amounts[Resource::l2] = asked;
  if (!on_gpu) amounts[Resource::l3] = asked;
  amounts[Resource::host_link] = static_cast<double>(cost.host_bytes);
  amounts[Resource::peer_link] = static_cast<double>(cost.peer_bytes);
  return amounts;
}

std::string format_amount(double amount, std::string_view unit) {
  constexpr std::array prefixes{"n", "µ", "m", "", "k", "M", "G", "T", "P", "E"};
  const bool is_time = unit == "s";
  std::size_t place = 3;
  for (; is_time && amount > 0 && amount < 0.9995 && place > 0; --place) amount *= 1000;
  for (; !is_time && amount >= 999.5 && place + 1 < prefixes.size(); ++place) amount /= 1000;
  const int decimals = amount >= 99.95 || amount == 0 ? 0 : amount >= 9.995 ? 1 : 2;
  const std::string ending = prefixes.at(place) + std::string(unit);
  return fmt::format("{:.{}f}{}{}", amount, decimals, ending.empty() ? "" : " ", ending);
}

std::string format_rate(double rate, Resource resource) {
  return format_amount(rate, is_arithmetic(resource) ? "FLOP/s" : "B/s");
}

std::string format_fraction(double fraction) {
  return fmt::format("{:.{}f}%", 100 * fraction, fraction < 0.0095 ? 1 : 0);
}

}  // namespace vicinal::profiling
