#include "vicinal/core/recycler.hpp"

#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

constexpr Index small_bytes = 4096;
/// Larger blocks get no room to grow, since many of them last.
constexpr Index growing_bytes = Index{64} << 20;

}  // namespace

Recycler::Recycler(Context& context) : context_(&context) {
  context.use_allocator([this](Index bytes) {
    Storage block = take(bytes);
    std::byte* data = block.data.get();
    return std::shared_ptr<std::byte>(
        data, [block = std::move(block), free = std::weak_ptr(free_)](std::byte*) mutable {
          if (const auto blocks = free.lock()) blocks->emplace(block.bytes, block);
          block = {};
        });
  });
}

Storage Recycler::take(Index bytes) {
  const auto next = free_->lower_bound(bytes);
  if (next != free_->end() && next->first <= bytes + bytes / 2 + small_bytes) {
    return free_->extract(next).mapped();
  }
  // The block that this one outgrew would stay for good.
  if (next != free_->begin() && 2 * std::prev(next)->first >= bytes) free_->erase(std::prev(next));
  try {
    return context_->allocate_anew(bytes < growing_bytes ? bytes + bytes / 8 + 256 : bytes);
  } catch (const MemoryError&) {
    free_->clear();
    return context_->allocate_anew(bytes);
  }
}

}  // namespace vicinal
