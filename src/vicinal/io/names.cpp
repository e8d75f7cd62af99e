#include "vicinal/io/names.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {
namespace {

std::uint32_t hash_of(std::string_view name) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
}

/// U+0300 to U+033F.
constexpr char combining_lead = '\xcc';

/// With a question mark for each accented Latin letter, in either of Unicode's forms.
std::string without_accented_letters(std::string_view name) {
  std::string plain;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_composed = name[i] >= '\xc3' && name[i] <= '\xc7';
    if (name[i] == combining_lead && !plain.empty()) plain.pop_back();
    const bool is_accented = is_composed || name[i] == combining_lead;
    plain += is_accented ? '?' : name[i];
    i += is_accented ? 1 : 0;
  }
  return plain;
}

}  // namespace

void StringList::push_back(std::string_view text) {
  if (bytes_.size() + text.size() > bytes_.capacity()) require_host_bytes(2 * std::ssize(bytes_));
  bytes_ += text;
  ends_.push_back(std::ssize(bytes_));
}

void StringList::append(const StringList& more) {
  for (Index i = 0; i < more.size(); ++i) push_back(more[i]);
}

std::size_t NameIndex::place_of(std::string_view name, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t place = hash & mask;; place = (place + 1) & mask) {
    const Slot slot = slots_[place];
    if (slot.number < 0 || (slot.hash == hash && names_[slot.number] == name)) return place;
  }
}

std::optional<NodeId> NameIndex::find(std::string_view name) const {
  const NodeId number = slots_[place_of(name, hash_of(name))].number;
  return number < 0 ? std::nullopt : std::optional(number);
}

NodeId NameIndex::add(std::string_view name) {
  if (2 * size() >= std::ssize(slots_)) grow();
  const std::uint32_t hash = hash_of(name);
  Slot& slot = slots_[place_of(name, hash)];
  if (slot.number >= 0) return slot.number;
  if (size() == most_nodes) {
    throw InputError(fmt::format("there are more names than the limit of {}", most_nodes));
  }
  slot = {hash, static_cast<NodeId>(size())};
  names_.push_back(name);
  return slot.number;
}

void NameIndex::grow() {
  require_host_bytes(2 * std::ssize(slots_) * Index{sizeof(Slot)});
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  const std::size_t mask = slots_.size() - 1;
  for (const Slot slot : old) {
    if (slot.number < 0) continue;
    std::size_t place = slot.hash & mask;
    while (slots_[place].number >= 0) place = (place + 1) & mask;
    slots_[place] = slot;
  }
}

std::vector<NodeId> sorted_order(const StringList& names) {
  std::vector<NodeId> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  const auto name_of = [&](NodeId place) { return names[place]; };
  if (!std::ranges::is_sorted(order, comes_before, name_of)) {
    std::ranges::stable_sort(order, comes_before, name_of);
  }
  return order;
}

std::optional<std::string_view> find_twin_by_accents(const StringList& names) {
  const auto is_decomposed = [&](Index i) {
    return names[i].find(combining_lead) < names[i].size();
  };
  NameIndex decomposed;
  for (Index i = 0; i < names.size(); ++i) {
    if (is_decomposed(i)) decomposed.add(without_accented_letters(names[i]));
  }
  for (Index i = 0; decomposed.size() > 0 && i < names.size(); ++i) {
    if (!is_decomposed(i) && decomposed.find(without_accented_letters(names[i]))) return names[i];
  }
  return std::nullopt;
}

}  // namespace vicinal
