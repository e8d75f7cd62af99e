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
  /// many rows. The ranks call it together; threads each take a part, and read the others'.
  void cache(Communicator& ranks, Budget& budget,
             const std::function<std::vector<NodeId>(Index)>& most_used);

  explicit operator bool() const { return static_cast<bool>(rows_); }
  Residence residence() const { return residence_; }
  Index cached_rows() const { return cached_rows_; }

  /// On the device. Absent if the store is.
  Tensor take(Recording& recording, const Tensor& ids) const;

 private:
  Tensor rows_;
  Residence residence_ = Residence::device;
  Index cached_rows_ = 0;
  Tensor slots_;
  Tensor host_slots_;  ///< where the host gathers
  Storage counted_;    ///< this rank's cache
  std::vector<Tensor> caches_;
};

/// What each thread of this process gave, by rank; or its own alone, where ranks are processes.
template <class T>
std::vector<T> of_all_threads(Communicator& ranks, const T& own) {
  if (ranks.layout().processes) return {own};
  std::vector<T> all;
  for (const T* other : ranks.all_gather(std::vector{&own})) all.push_back(*other);
  ranks.barrier();
  return all;
}

}  // namespace vicinal
