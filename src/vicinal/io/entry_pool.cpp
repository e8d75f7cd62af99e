#include "vicinal/io/entry_pool.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/core/host_memory.hpp"

namespace vicinal {

EntryBuffer::EntryBuffer(std::shared_ptr<std::byte> room, Index capacity, bool with_values)
    : room_(std::move(room)),
      rows_(reinterpret_cast<NodeId*>(room_.get())),
      columns_(rows_ + capacity),
      values_(with_values ? reinterpret_cast<float*>(columns_ + capacity) : nullptr) {}

EntryBuffer EntryPool::buffer(Index capacity, bool with_values) {
  constexpr Index huge_page = Index{2} << 20;
  const Index bytes = capacity * (with_values ? 12 : 8);
  const std::scoped_lock lock(cutting_);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || used_bytes_ + bytes > slab_bytes_) {
    // Slabs stay small beside the whole, since one is kept while any of it is in use.
    slab_bytes_ = std::max(bytes, std::min(all_bytes_ / 16 / huge_page, Index{16}) * huge_page);
    slab_ = slab = allocate_pages(slab_bytes_, Pages::huge);
    used_bytes_ = 0;
  }
  all_bytes_ += bytes;
  return {
      {slab, slab.get() + std::exchange(used_bytes_, used_bytes_ + bytes)}, capacity, with_values};
}

}  // namespace vicinal
