#include "vicinal/comm/process_window.hpp"

#include <algorithm>

namespace vicinal {
namespace {

constexpr Index element = sizeof(float);

/// Where a rank's rows lie.
struct RowsPlace {
  Index block = -1;
  Index stride = 0;
  Index offset = 0;  ///< in floats
};

}  // namespace

PeerRows ProcessWindow::open(ConstMatrix mine, WindowSize size) {
  Context& context = communicator_->context();
  const Block* own = block_of(mine.data);
  RowsPlace place;
  if (own != nullptr) {
    place = {own->number, mine.stride,
             mine.data - reinterpret_cast<const float*>(own->memory.get())};
  }
  context.synchronize();
  const std::vector<RowsPlace> places = communicator_->all_gather(std::vector{place});
  const auto is_alike = [&](RowsPlace other) {
    return other.block == place.block && other.stride == place.stride;
  };

  PeerRows peers;
  Index rows_bytes = 0;
  if (own != nullptr && std::ssize(places) <= PeerRows::most_ranks &&
      std::ranges::all_of(places, is_alike)) {
    peers = {own->peers.bases, mine.stride};
    for (std::size_t peer = 0; peer < places.size(); ++peer) {
      peers.bases.at(peer) += places[peer].offset;
    }
  } else {
    rows_bytes = scratch_bytes(size.most_rows, mine.columns);
    peers = {staging(rows_bytes + size.landing_bytes).peers.bases, scratch_stride(mine.columns)};
    if (mine.rows > 0) {
      context.backend().copy({staging_.data.get(), peers.stride * element,
                              reinterpret_cast<const std::byte*>(mine.data), mine.stride * element,
                              mine.rows, mine.columns * element});
    }
    copied_bytes_ += mine.rows * mine.columns * element;
    fence();
  }
  if (size.landing_bytes > 0) {
    peers.landing = reinterpret_cast<float*>(staging(rows_bytes + size.landing_bytes).memory.get() +
                                             rows_bytes);
  }
  return peers;
}

const ProcessWindow::Block& ProcessWindow::staging(Index bytes) {
  if (!staging_.data || bytes > staging_.bytes) {
    staging_ = {};
    staging_ = communicator_->context().adopt(share(bytes).at(communicator_->rank()), bytes);
  }
  return *block_of(staging_.data.get());
}

std::vector<std::shared_ptr<std::byte>> ProcessWindow::share(Index bytes) {
  fence();
  blocks_.remove_if(
      [&](const Block& block) { return communicator_->min(block.users.expired() ? 1 : 0) == 1; });
  // With bytes to spare, so that the end of one is never the start of the next.
  Block block{allocations_++, bytes};
  block.memory = allocate(round_up(bytes + 1, 256), block.peers);
  const auto user = std::make_shared<char>();
  block.users = user;
  std::vector<std::shared_ptr<std::byte>> all;
  for (int peer = 0; peer < communicator_->size(); ++peer) {
    const float* base = block.peers.bases.at(std::min(peer, PeerRows::most_ranks - 1));
    all.emplace_back(user, reinterpret_cast<std::byte*>(const_cast<float*>(base)));
  }
  blocks_.push_back(std::move(block));
  return all;
}

const ProcessWindow::Block* ProcessWindow::block_of(const void* place) const {
  const auto found = std::ranges::find_if(blocks_, [&](const Block& block) {
    return std::less_equal<const void*>()(block.memory.get(), place) &&
           std::less_equal<const void*>()(place, block.memory.get() + block.bytes);
  });
  return found == blocks_.end() ? nullptr : &*found;
}

void ProcessWindow::release() {
  staging_ = {};
  blocks_.clear();
}

// On the host, since processes may share a GPU, where a kernel must not spin on another's.
void ProcessWindow::fence() {
  communicator_->context().synchronize();
  communicator_->barrier();
}

}  // namespace vicinal
