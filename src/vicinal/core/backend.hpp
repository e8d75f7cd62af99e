// What differs between devices underneath a Context.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// Something that queues work on a Context's stream.
using Work = std::function<void()>;

struct DeviceInfo {
  std::string name;
  Index cache_bytes = 0;  ///< of the L2
};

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
  virtual Work record(const Work& work) = 0;
  virtual double time_ms(const Work& work) = 0;
};

std::unique_ptr<Backend> make_cpu_backend();
std::unique_ptr<Backend> make_cuda_backend(int index);

/// Why CUDA cannot be used, or an empty string.
std::string probe_cuda();

}  // namespace vicinal
