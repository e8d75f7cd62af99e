#include "vicinal/io/names.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/core/radix_sort.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {
namespace {

constexpr Index searched_together = 32;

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
  const Index before = std::ssize(bytes_);
  if (bytes_.size() + more.bytes_.size() > bytes_.capacity()) require_host_bytes(2 * before);
  bytes_ += more.bytes_;
  for (const Index end : more.ends_) ends_.push_back(before + end);
}

void StringList::prefetch(std::span<const NodeId> places) const {
  for (const NodeId i : places) __builtin_prefetch(ends_.data() + std::max(i - 1, 0));
  for (const NodeId i : places) __builtin_prefetch(bytes_.data() + (i > 0 ? ends_[i - 1] : 0));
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
  if (2 * size() >= std::ssize(slots_)) grow(2 * slots_.size());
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

// Among millions of names each step of a search misses the cache, so some take each step together.
std::vector<NodeId> NameIndex::find_all(const StringList& names) const {
  std::vector<NodeId> found(names.size());
  parallel_blocks(names.size(), 1 << 14, [&](Index begin, Index end) {
    std::array<std::uint32_t, searched_together> hashes{};
    for (Index first = begin; first < end; first += searched_together) {
      const Index count = std::min(searched_together, end - first);
      for (Index i = 0; i < count; ++i) {
        hashes[i] = hash_of(names[first + i]);
        __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
      }
      for (Index i = 0; i < count; ++i) {
        std::size_t place = hashes[i] & (slots_.size() - 1);
        while (slots_[place].number >= 0 && slots_[place].hash != hashes[i]) {
          place = (place + 1) & (slots_.size() - 1);
        }
        found[first + i] = slots_[place].number;
      }
      names_.prefetch(std::span(found).subspan(first, count));
      for (Index i = 0; i < count; ++i) {
        found[first + i] = slots_[place_of(names[first + i], hashes[i])].number;
      }
    }
  });
  return found;
}

void NameIndex::add_all(const StringList& names, std::span<const NodeId> places) {
  if (const auto slots = std::bit_ceil(2 * (size() + places.size()) + 1); slots > slots_.size()) {
    grow(slots);
  }
  for (std::size_t first = 0; first < places.size(); first += searched_together) {
    const auto some =
        places.subspan(first, std::min<std::size_t>(searched_together, places.size() - first));
    names.prefetch(some);
    for (const NodeId i : some) {
      __builtin_prefetch(&slots_[hash_of(names[i]) & (slots_.size() - 1)]);
    }
    for (const NodeId i : some) add(names[i]);
  }
}

void NameIndex::grow(std::size_t slots) {
  require_host_bytes(static_cast<Index>(slots * sizeof(Slot)));
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots));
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
  if (std::ranges::is_sorted(order, comes_before, name_of)) return order;
  // By size and the first bytes that may differ, which lie side by side, and only then by the rest.
  std::string_view shared = names[0];
  for (const NodeId i : order) {
    shared = {shared.begin(), std::ranges::mismatch(shared, names[i]).in1};
  }
  struct Head {
    std::uint64_t bytes;
    std::uint32_t size;
    NodeId place;
  };
  std::vector<Head> heads(order.size());
  for (const NodeId i : order) {
    heads[i] = {0, static_cast<std::uint32_t>(names[i].size()), i};
    for (const char byte : names[i].substr(shared.size(), sizeof(Head::bytes))) {
      heads[i].bytes = heads[i].bytes << 8U | static_cast<unsigned char>(byte);
    }
  }
  radix_sort(heads, [](const Head& head) { return head.bytes; });
  radix_sort(heads, [](const Head& head) { return head.size; });
  std::ranges::transform(heads, order.begin(), &Head::place);
  for (Index first = 0, end = 1; end <= names.size(); ++end) {
    if (end < names.size() && heads[end].bytes == heads[first].bytes &&
        heads[end].size == heads[first].size) {
      continue;
    }
    if (end - first > 1) {
      std::ranges::stable_sort(order.begin() + first, order.begin() + end, {}, name_of);
    }
    first = end;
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
