// A GPU kernel that was written as text: compiled with the library, or by NVRTC now.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// NVRTC's code for a GPU such as 90, through the user's cache. It needs no GPU.
std::string compile_for_gpu(const std::string& source, int architecture);
int architecture_of(const Context& context);

class GpuKernel {
 public:
  /// The address of a `__global__` function.
  explicit GpuKernel(const void* built_in) : built_in_(built_in) {}
  /// Of the `extern "C"` kernel of that name, in code that was compiled for the current GPU.
  GpuKernel(const std::string& code, const char* name);

  void launch(const Context& context, std::array<unsigned, 3> blocks, unsigned threads,
              void** arguments) const;

 private:
  const void* built_in_ = nullptr;
  std::shared_ptr<void> module_;
  void* loaded_ = nullptr;
};

}  // namespace vicinal
