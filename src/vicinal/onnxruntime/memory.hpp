// GPU memory for the values that ONNX Runtime holds: bound inputs and outputs, and those that pass
// between providers. To the runtime it is the same memory as its CUDA provider's.
#pragma once

#include <onnxruntime_cxx_api.h>

#include "vicinal/core/tensor.hpp"

namespace vicinal::ort {

inline constexpr std::uint32_t nvidia = 0x10DE;  // its PCI vendor id

/// It lives as long as the process.
const OrtMemoryInfo* memory_of_gpu(int gpu);

/// Neither touches a GPU before its first use, since the runtime makes them for every device.
OrtAllocator* make_allocator(const OrtMemoryInfo* memory);
OrtDataTransferImpl* make_transfer();
void release(OrtAllocator* allocator);

/// Waits for another provider's cudaStream_t, unless that is null.
void finish_stream(Device device, void* stream);

/// A view of memory that the runtime owns.
Tensor borrowed(const Ort::ConstValue& value);

}  // namespace vicinal::ort
