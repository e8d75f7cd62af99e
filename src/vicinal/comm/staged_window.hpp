#pragma once

#include "vicinal/comm/communicator.hpp"

namespace vicinal {

/// A window between processes. They can read only memory that they allocated together, so each
/// copies its rows there first.
class StagedWindow : public Window {
 public:
  explicit StagedWindow(Communicator& communicator) : communicator_(&communicator) {}

  PeerRows open(ConstMatrix mine, WindowSize size) final {
    const Index bytes = bytes_for(mine.columns, size);
    if (bytes > memory_.bytes) {
      fence();
      memory_ = {};
      memory_ = communicator_->context().adopt(allocate(bytes, peers_), bytes);
    }
    constexpr Index element = sizeof(float);
    peers_.stride = scratch_stride(mine.columns);
    peers_.landing = reinterpret_cast<float*>(memory_.data.get() + bytes - size.landing_bytes);
    if (mine.rows > 0) {
      communicator_->context().backend().copy({memory_.data.get(), peers_.stride * element,
                                               reinterpret_cast<const std::byte*>(mine.data),
                                               mine.stride * element, mine.rows,
                                               mine.columns * element});
    }
    fence();
    return peers_;
  }

  Index bytes_for(Index width, WindowSize size) const final {
    return scratch_bytes(size.most_rows, width) + size.landing_bytes;
  }

  std::vector<std::shared_ptr<std::byte>> share(Index bytes) final {
    PeerRows peers;
    const std::shared_ptr<std::byte> own = allocate(bytes, peers);
    std::vector<std::shared_ptr<std::byte>> all;
    for (const float* base : std::span(peers.bases).first(communicator_->size())) {
      all.emplace_back(own, reinterpret_cast<std::byte*>(const_cast<float*>(base)));
    }
    return all;
  }

  void close() final { fence(); }

 protected:
  Communicator& communicator() const { return *communicator_; }
  /// For a destructor that must free the memory before it ends its library.
  void release() { memory_ = {}; }

 private:
  /// As many bytes on every rank. It sets the bases.
  virtual std::shared_ptr<std::byte> allocate(Index bytes, PeerRows& peers) = 0;

  // On the host, since processes may share a GPU, where a kernel must not spin on another's.
  void fence() {
    communicator_->context().synchronize();
    communicator_->barrier();
  }

  Communicator* communicator_;
  Storage memory_;
  PeerRows peers_;
};

}  // namespace vicinal
