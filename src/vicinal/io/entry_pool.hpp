#pragma once

#include <mutex>

#include "vicinal/io/entries.hpp"

namespace vicinal {

/// Room for a block, of which the caller must know the most entries.
class EntryBuffer {
 public:
  EntryBuffer(std::shared_ptr<std::byte> room, Index capacity, bool with_values);

  /// The value counts only if the buffer has values.
  void add(NodeId row, NodeId column, float value = 1) {
    rows_[size_] = row;
    columns_[size_] = column;
    if (values_ != nullptr) values_[size_] = value;
    ++size_;
  }
  std::span<NodeId> rows() const { return {rows_, size_}; }
  std::span<NodeId> columns() const { return {columns_, size_}; }
  EntryBlock block() const {
    return {rows(), columns(), {values_, values_ == nullptr ? 0 : size_}, room_};
  }

 private:
  std::shared_ptr<std::byte> room_;
  NodeId* rows_;
  NodeId* columns_;
  float* values_;
  std::size_t size_ = 0;
};

/// Cuts buffers, for any thread, from slabs of huge pages: small ones cost as much time to map as
/// their entries take to parse. A slab is freed with the last of its blocks.
class EntryPool {
 public:
  EntryBuffer buffer(Index capacity, bool with_values);

 private:
  std::mutex cutting_;
  std::weak_ptr<std::byte> slab_;
  Index slab_bytes_ = 0;
  Index used_bytes_ = 0;
  Index all_bytes_ = 0;
};

}  // namespace vicinal
