#pragma once

#include <list>

#include "vicinal/comm/communicator.hpp"

namespace vicinal {

/// A window between processes. They can read only memory that they allocated together, so rows that
/// lie elsewhere are first copied to such.
class ProcessWindow : public Window {
 public:
  explicit ProcessWindow(Communicator& communicator) : communicator_(&communicator) {}

  PeerRows open(ConstMatrix mine, WindowSize size) final;
  void close() final { fence(); }
  std::vector<std::shared_ptr<std::byte>> share(Index bytes) final;
  bool holds(const void* place) const final { return block_of(place) != nullptr; }
  Index copied_bytes() const final { return copied_bytes_; }
  Index bytes_for(Index width, WindowSize size) const final {
    return scratch_bytes(size.most_rows, width) + size.landing_bytes;
  }

 protected:
  Communicator& communicator() const { return *communicator_; }
  /// For a destructor that must free the memory before it ends its library.
  void release();

 private:
  /// Freeing is collective, and ranks may let go at different times. So a block waits for the next
  /// `share`, or for the end.
  struct Block {
    Index number;
    Index bytes;
    PeerRows peers = {};
    std::shared_ptr<std::byte> memory = {};
    std::weak_ptr<void> users = {};
  };

  /// As many bytes on every rank. It sets the bases.
  virtual std::shared_ptr<std::byte> allocate(Index bytes, PeerRows& peers) = 0;

  const Block* block_of(const void* place) const;
  /// Makes it at least so large.
  const Block& staging(Index bytes);
  void fence();

  Communicator* communicator_;
  std::list<Block> blocks_;
  Index allocations_ = 0;
  Storage staging_;
  Index copied_bytes_ = 0;
};

}  // namespace vicinal
