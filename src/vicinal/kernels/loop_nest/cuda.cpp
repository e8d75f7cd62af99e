#include <algorithm>

#include "vicinal/kernels/gpu_kernel.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {

Work plan_on_gpu(Context& context, const LoopNest& nest, const Buffers& buffers) {
  const auto is_aligned = [](const std::byte* data) {
    return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
  };
  Launch launch = launch_for(nest);
  if (!is_aligned(buffers.output) || !std::ranges::all_of(buffers.inputs, is_aligned)) {
    launch.width = 1;
  }
  const GpuKernel kernel(compile_for_gpu(cuda_source(nest, launch), architecture_of(context)),
                         "formula");

  const auto pointers =
      std::make_shared<std::vector<const void*>>(buffers.inputs.begin(), buffers.inputs.end());
  pointers->insert(pointers->end(), {buffers.output, buffers.fault});
  std::vector<void*> arguments;
  for (const void*& pointer : *pointers) arguments.push_back(static_cast<void*>(&pointer));
  const auto blocks = static_cast<unsigned>(
      ceil_div(launch.lanes == 1 ? nest.items() / launch.width : nest.items() * launch.lanes,
               block_threads));
  return [&context, kernel, pointers, arguments, blocks]() mutable {
    kernel.launch(context, {blocks, 1, 1}, block_threads, arguments.data());
  };
}

}  // namespace vicinal::ir
