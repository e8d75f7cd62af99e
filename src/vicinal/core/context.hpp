#pragma once

#include <memory>

#include "vicinal/core/backend.hpp"
#include "vicinal/core/simd.hpp"
#include "vicinal/core/tensor.hpp"

namespace vicinal {

/// What was allocated through a Context.
struct MemoryUse {
  Index bytes = 0;
  Index peak_bytes = 0;
  Index allocations = 0;
};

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

  Storage allocate(Index bytes);
  Tensor empty(Layout layout);
  /// Zeros, with padded rows if it is a matrix.
  Tensor zeros(DType dtype, Shape shape);

  /// The tensor itself if it is on this device, or else a copy here, with padded rows.
  Tensor to_device(const Tensor& tensor);
  /// A contiguous copy in host memory, complete on return.
  Tensor download(const Tensor& tensor);
  /// Copies between equal shapes. It is complete on return if either side is in host memory.
  void copy(const Tensor& to, const Tensor& from);
  void fill(const Storage& storage, std::byte value);
  void synchronize() { backend_->synchronize(); }

  /// Work that repeats `work`: on a GPU, one launch of a CUDA graph captured from it.
  Work record(const Work& work) { return backend_->record(work); }
  /// Runs `work` to its end, and gives the time that the device spent on it.
  double time_ms(const Work& work) { return backend_->time_ms(work); }

 private:
  Device device_;
  Simd simd_;
  std::unique_ptr<Backend> backend_;
  DeviceInfo info_;
  std::shared_ptr<MemoryUse> memory_ = std::make_shared<MemoryUse>();
};

}  // namespace vicinal
