// What differs between devices underneath a Context.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// Something that queues work on a Context's stream.
using Work = std::function<void()>;

/// Work that needs only some of those before it in a list.
struct GraphNode {
  Work work;
  std::vector<Index> after;  ///< their places
};

struct DeviceInfo {
  std::string name;
  Index cache_bytes = 0;       ///< of the L2
  Index memory_bytes = 0;      ///< of a GPU
  int processors = 0;          ///< of a GPU
  bool has_wgmma = false;      ///< the matrix products that only Hopper has
  std::uint64_t identity = 0;  ///< of a GPU: the same in every process that uses it
};

/// A point in one stream's work that another can wait for.
using Signal = std::shared_ptr<void>;

/// A GPU works through its streams at once, and transfers go first.
enum class StreamKind : std::uint8_t { compute, transfer, second_transfer };

/// `rows` runs of `bytes`, from and to host or device memory.
struct RowCopy {
  std::byte* to;
  Index to_stride;
  const std::byte* from;
  Index from_stride;
  Index rows;
  Index bytes;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual DeviceInfo info() const = 0;
  virtual std::shared_ptr<std::byte> allocate(Index bytes) = 0;
  virtual void copy(const RowCopy& copy) = 0;
  virtual void fill(std::byte* data, Index bytes, std::byte value) = 0;
  virtual void synchronize() = 0;
  virtual Work record(const std::vector<GraphNode>& nodes) = 0;
  virtual double time_ms(const Work& work) = 0;
  virtual Index free_bytes() const = 0;
  /// Host memory that the device can read, and copy without the host's help.
  virtual std::shared_ptr<std::byte> allocate_pinned(Index bytes) { return allocate(bytes); }
  /// Makes host memory such, for as long as the result lives. That is null if it cannot.
  virtual std::shared_ptr<void> pin(const std::shared_ptr<std::byte>& data, Index /*bytes*/) {
    return data;
  }
  /// Whether that address is in host memory that is not such.
  virtual bool is_pageable(const void* /*address*/) const { return false; }
  /// Queues work for the host, which must live until it has run, and must not throw.
  virtual void on_host(const Work& work) { work(); }

  // The CPU's work is done when a call returns, so it has nothing to order.

  /// Where all work is queued from now on.
  virtual void use_stream(StreamKind /*stream*/) {}
  virtual Signal make_signal() { return {}; }
  virtual void raise(const Signal& /*signal*/) {}
  /// Holds back later work until the signal's last `raise` so far is reached.
  virtual void await(const Signal& /*signal*/) {}
  /// The same, for the host.
  virtual void wait_for(const Signal& /*signal*/) {}
  virtual bool is_idle() const { return true; }
  /// The stream's cudaStream_t.
  virtual void* stream() const { return nullptr; }
  /// Makes the device current on this thread, and a caller's cudaStream_t the compute stream, until
  /// the result is called.
  virtual Work borrow(void* /*stream*/) {
    return [] {};
  }
};

std::unique_ptr<Backend> make_cpu_backend();
std::unique_ptr<Backend> make_cuda_backend(int index);

/// Why CUDA cannot be used, or an empty string.
std::string probe_cuda();
int count_cuda_devices();
bool cuda_devices_are_peers(int count);
bool connect_cuda_devices(int count);

}  // namespace vicinal
