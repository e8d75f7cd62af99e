// An array from which samples take rows, as near to the device as there is room.
#pragma once

#include <limits>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/kernels/sample/lists.hpp"

namespace vicinal {

/// The bytes that arrays may still take.
struct Budget {
  Index on_device = std::numeric_limits<Index>::max();
  Index pinned = 0;
};

enum class Residence : std::uint8_t {
  device,
  pinned,  ///< in host memory, which kernels read across the link
  host,    ///< such as in a mapped file: the host gathers the rows
};

/// A host tensor on the device, or else pinned where it lies. Absent if there is room for neither.
Tensor within_reach(Context& context, const Tensor& rows, Budget& budget);

class RowStore {
 public:
  RowStore() = default;
  /// Of a vector or a matrix, whose values have two bytes or more.
  RowStore(Context& context, const Tensor& rows, Budget& budget);

  /// Unless all are on the device, puts as many there as the budget allows. `most_used` lists so
  /// many rows. The ranks call it together; where they can read each other's memory, each takes a
  /// part.
  void cache(Communicator& ranks, Budget& budget,
             const std::function<std::vector<NodeId>(Index)>& most_used);
  /// The same for a vector whose values are used alike: its first, in half of the budget.
  void cache_first(Context& context, Budget& budget);

  explicit operator bool() const { return static_cast<bool>(rows_); }
  Residence residence() const { return residence_; }
  Index cached_rows() const { return cached_rows_; }

  /// Absent unless all lie on the device.
  Tensor on_device() const { return residence_ == Residence::device ? rows_ : Tensor(); }
  /// On the device. Absent if the store is.
  Tensor take(Recording& recording, const Tensor& ids) const;

 private:
  Tensor rows_;
  Residence residence_ = Residence::device;
  Index cached_rows_ = 0;
  Tensor slots_;
  Tensor host_slots_;  ///< where the host gathers
  Storage counted_;    ///< this rank's cache
  Index cache_stride_ = 0;
  std::vector<std::shared_ptr<std::byte>> caches_;
};

/// Some rows of a table, and their copy on the device.
struct TableRows {
  Tensor table;
  Tensor ids;
  Tensor rows;
  // Where some are cached.
  Tensor cache = {};
  Tensor slots = {};
  Tensor host_slots = {};

  /// Queues the copy, or the one back. For a GPU's table in a file, the host makes it and waits.
  void copy(Context& context, bool puts_back) const;
};

/// Holds the most used rows of some tables on the device, while steps update them. The tables have
/// as many rows each, and lie across the link.
class TableCache {
 public:
  TableCache(Context& context, std::vector<Tensor> tables, Index bytes,
             const std::function<std::vector<NodeId>(Index)>& most_used);

  Index cached_rows() const { return rows_.size(); }
  /// Sends rows of one of the tables through its cache. They may be copied between `load` and
  /// `store`.
  void route(TableRows& rows) const;
  // These queue the copies from the tables, and back to them.
  void load() const { copy(false); }
  void store() const { copy(true); }

 private:
  void copy(bool puts_back) const;

  Context* context_;
  std::vector<Tensor> tables_;
  std::vector<Tensor> caches_;
  Tensor rows_;
  Tensor slots_;
  Tensor host_slots_;
};

}  // namespace vicinal
