// A sparse matrix's entries as they are read: in any order, and in blocks that are freed one by one
// as they are sorted.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

struct EntryBlock {
  std::span<const NodeId> rows;
  std::span<const NodeId> columns;
  std::span<const float> values = {};     ///< empty when every entry is 1
  std::shared_ptr<std::byte> owner = {};  ///< null if they are another's

  Index size() const { return std::ssize(rows); }
};

class EntryBuffer;

struct Entries {
  Index rows = 0;
  Index columns = 0;
  std::vector<EntryBlock> blocks = {};
  Index count = 0;

  /// `fraction_read` is as for `require_room`.
  void add(EntryBlock block, double fraction_read = 1);
  /// Has `fill(begin, end, buffer)` give those of so many entries, on all threads.
  void gather(Index items, bool with_values,
              const std::function<void(Index, Index, EntryBuffer&)>& fill);
  void transpose();
};

/// This share of a file has taken so many bytes. Throws a MemoryError as soon as it is clear that
/// the rest will not fit.
void require_room(Index bytes, double fraction_read);

}  // namespace vicinal
