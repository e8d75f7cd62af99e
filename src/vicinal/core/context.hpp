#pragma once

#include <limits>
#include <memory>

#include "vicinal/core/backend.hpp"
#include "vicinal/core/simd.hpp"
#include "vicinal/core/tensor.hpp"

namespace vicinal {

class Trace;

/// What was allocated through a Context.
struct MemoryUse {
  Index bytes = 0;
  Index peak_bytes = 0;
  Index allocations = 0;
};

/// Gives memory on a device that is never null, and that work queued from now on may use.
using Allocator = std::function<std::shared_ptr<std::byte>(Index bytes)>;

/// One device with its stream, memory and library handles, used from the thread that made it.
/// Work is queued in order; on a GPU it may still be running when a call returns. Plans and
/// programs must not outlive their Context, but tensors may.
class Context {
 public:
  explicit Context(Device device, Simd simd = best_simd());

  Device device() const { return device_; }
  bool on_gpu() const { return device_.is_gpu(); }
  const DeviceInfo& info() const { return info_; }
  Simd simd() const { return simd_; }
  Backend& backend() const { return *backend_; }
  const MemoryUse& memory() const { return *memory_; }

  /// Tells `trace` of all ops from now on, as those of `rank`. Null ends that.
  void set_trace(std::shared_ptr<Trace> trace, int rank = 0) {
    trace_ = std::move(trace);
    rank_ = rank;
  }
  Trace* trace() const { return trace_.get(); }
  const std::shared_ptr<Trace>& shared_trace() const { return trace_; }
  int traced_rank() const { return rank_; }

  /// On a GPU, refuses from now on to hold more than this.
  void limit_memory(Index bytes) { limit_ = bytes; }
  /// A GPU's whole memory, or the limit, for each of `sharers` contexts. It does not vary.
  Index capacity_bytes(int sharers) const { return std::min(info_.memory_bytes / sharers, limit_); }
  /// What can still be allocated, if `sharers` contexts take equal parts of what is free.
  Index available_bytes(int sharers = 1) const;

  /// Takes memory from a caller's allocator from now on. That memory is not counted here.
  void use_allocator(Allocator allocator) { allocator_ = std::move(allocator); }
  Storage allocate(Index bytes);
  /// Throws a MemoryError if so many more would pass the limit.
  void require_room(Index bytes) const;
  /// From the device itself, whatever the allocator.
  Storage allocate_anew(Index bytes);
  /// Counts device memory that a library allocated, for as long as the result lives.
  Storage adopt(std::shared_ptr<std::byte> owner, Index bytes);
  /// Host memory that this device reads and copies directly.
  Tensor pinned(Layout layout);
  /// The same, but it passes for the device's own: kernels read and write it across the link.
  Tensor across_link(Layout layout);
  Tensor empty(Layout layout);
  /// Zeros, with padded rows if it is a matrix.
  Tensor zeros(DType dtype, Shape shape);

  /// The tensor itself if it is on this device, or else a copy here, with padded rows.
  Tensor to_device(const Tensor& tensor);
  /// Whether the tensor is so large that it reaches this GPU sooner `in_tiles`.
  bool wants_tiles(const Tensor& tensor) const;
  /// Fills a vector or a matrix, and gives it back. `write` fills some of its rows in pinned
  /// memory, while those before them cross the link.
  Tensor in_tiles(Tensor whole, const std::function<void(Index first, const Tensor& tile)>& write);
  /// A contiguous copy in host memory, complete on return.
  Tensor download(const Tensor& tensor);
  /// Copies between equal shapes. It is complete on return if either side is in host memory.
  void copy(const Tensor& to, const Tensor& from);
  /// The same, but only queued: both sides must live until it has run.
  void queue_copy(const Tensor& to, const Tensor& from);
  void fill(const Storage& storage, std::byte value);
  void synchronize() { backend_->synchronize(); }

  /// Work that repeats `work`: on a GPU, one launch of a CUDA graph captured from it.
  Work record(const Work& work) { return backend_->record({{work}}); }
  /// The same, where a GPU runs those at once that do not wait for each other.
  Work record(const std::vector<GraphNode>& nodes) { return backend_->record(nodes); }
  /// Runs `work` to its end, and gives the time that the device spent on it.
  double time_ms(const Work& work) { return backend_->time_ms(work); }

 private:
  Device device_;
  Simd simd_;
  std::unique_ptr<Backend> backend_;
  DeviceInfo info_;
  Index limit_ = std::numeric_limits<Index>::max();
  std::shared_ptr<MemoryUse> memory_ = std::make_shared<MemoryUse>();
  Allocator allocator_;
  std::shared_ptr<Trace> trace_;
  int rank_ = 0;
};

class OnTransferStream {
 public:
  explicit OnTransferStream(Backend& backend, StreamKind stream = StreamKind::transfer)
      : backend_(&backend) {
    backend.use_stream(stream);
  }
  OnTransferStream(const OnTransferStream&) = delete;
  OnTransferStream& operator=(const OnTransferStream&) = delete;
  ~OnTransferStream() { backend_->use_stream(StreamKind::compute); }

 private:
  Backend* backend_;
};

/// While it lives, this thread may use the context, whose work goes to the caller's cudaStream_t.
class OnStream {
 public:
  OnStream(Context& context, void* stream) : give_back_(context.backend().borrow(stream)) {}
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;
  ~OnStream() { give_back_(); }

 private:
  Work give_back_;
};

}  // namespace vicinal
