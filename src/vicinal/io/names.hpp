// Many short strings, held densely.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

class StringList {
 public:
  Index size() const { return std::ssize(ends_); }
  std::string_view operator[](Index i) const {
    const Index begin = i == 0 ? 0 : ends_[i - 1];
    return {bytes_.data() + begin, bytes_.data() + ends_[i]};
  }

  void push_back(std::string_view text);
  void append(const StringList& more);
  /// Asks the cache for those, of which any may be -1.
  void prefetch(std::span<const NodeId> places) const;

 private:
  std::string bytes_;
  std::vector<Index> ends_;
};

/// Distinct names, numbered in the order in which they were added.
class NameIndex {
 public:
  const StringList& names() const { return names_; }
  Index size() const { return names_.size(); }

  std::optional<NodeId> find(std::string_view name) const;
  /// The name's number, which is new if the name is.
  NodeId add(std::string_view name);
  /// The same for many, with -1 for a name that is not there.
  std::vector<NodeId> find_all(const StringList& names) const;
  void add_all(const StringList& names, std::span<const NodeId> places);

 private:
  struct Slot {
    std::uint32_t hash = 0;
    NodeId number = -1;
  };

  /// The slot that holds the name, or the free one that would.
  std::size_t place_of(std::string_view name, std::uint32_t hash) const;
  void grow(std::size_t slots);

  StringList names_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);
};

/// Shorter names first, so that whole numbers come by their values and f2 before f10.
inline bool comes_before(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

/// The places of the names, in that order.
std::vector<NodeId> sorted_order(const StringList& names);

/// A name that is there twice, with its accents as separate characters and without; or none.
std::optional<std::string_view> find_twin_by_accents(const StringList& names);

}  // namespace vicinal
