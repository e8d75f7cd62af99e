#include "vicinal/core/staging.hpp"

#include <cstring>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

constexpr Index staged_bytes = Index{4} << 20;

void copy_on_host(std::byte* to, const std::byte* from, Index bytes) {
  parallel_blocks(bytes, Index{128} << 10, [&](Index begin, Index end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

}  // namespace

bool Staging::pays(const Tensor& to, const Tensor& from) const {
  const Tensor& on_host = to.device().is_gpu() ? from : to;
  return to.device().is_gpu() != from.device().is_gpu() && to.dtype() == from.dtype() &&
         to.shape() == from.shape() && to.is_contiguous() && from.is_contiguous() &&
         to.size() * size_of(to.dtype()) >= staged_bytes &&
         context_->backend().is_pageable(on_host.storage().data.get());
}

void Staging::queue_copy(const Tensor& to, const Tensor& from) {
  if (!pays(to, from)) return context_->queue_copy(to, from);
  for (auto& tile : tiles_) {
    if (!tile) tile = context_->backend().allocate_pinned(staged_bytes);
  }
  const Index bytes = to.size() * size_of(to.dtype());
  if (to.device().is_gpu()) {
    upload(to.storage().data.get(), from.storage().data.get(), bytes);
  } else {
    download(to.storage().data.get(), from.storage().data.get(), bytes);
  }
}

void Staging::upload(std::byte* to, const std::byte* from, Index bytes) {
  for (Index first = 0; first < bytes; first += staged_bytes) {
    const Index count = std::min(staged_bytes, bytes - first);
    copy_on_host(tiles_[0].get(), from + first, count);
    context_->synchronize();  // which frees the other tile
    cross_link(to + first, tiles_[0].get(), count);
    std::swap(tiles_[0], tiles_[1]);
  }
  context_->synchronize();
}

void Staging::download(std::byte* to, const std::byte* from, Index bytes) {
  cross_link(tiles_[0].get(), from, std::min(staged_bytes, bytes));
  for (Index first = 0; first < bytes; first += staged_bytes) {
    const Index next = std::min(first + staged_bytes, bytes);
    context_->synchronize();
    if (next < bytes) {
      cross_link(tiles_[1].get(), from + next, std::min(staged_bytes, bytes - next));
    }
    copy_on_host(to + first, tiles_[0].get(), next - first);
    std::swap(tiles_[0], tiles_[1]);
  }
}

void Staging::cross_link(std::byte* to, const std::byte* from, Index bytes) {
  context_->backend().copy({.to = to, .from = from, .rows = 1, .bytes = bytes});
}

}  // namespace vicinal
