// A kernel that is written at run time. Each item of its output is a formula of that item's number,
// and of totals over the item's steps. The CPU interprets it, and a GPU compiles it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/core/cost.hpp"
#include "vicinal/ir/scalar.hpp"

namespace vicinal::ir {

/// A contiguous array.
struct Operand {
  DType dtype;
  Index size;
};

/// What each item of a formula goes over.
struct Loop {
  Index steps = 1;           ///< on average, where a total has its own count
  bool is_adjacent = false;  ///< in the memory that it reads
  bool is_written = false;   ///< the output has an element for each step, and not for each item
};

/// It has one result; or, if it is unrolled, those of neighbouring elements.
struct LoopNest : Body {
  std::vector<Operand> inputs = {};
  Operand output = {};
  Loop loop = {};

  Index items() const { return loop.is_written ? output.size / loop.steps : output.size; }
  bool has_own_counts() const;
  /// For each instruction, whether it depends on the step.
  std::vector<bool> varies() const;
  /// What must run at each step for these values, and for the checks before `end`.
  std::vector<int> each_step(const std::vector<int>& values, std::size_t end) const;
};

/// What a join starts from, as a constant's bits.
std::uint64_t identity_bits(Join join, Number type);
Code code_of(Join join);

Cost cost_of(const LoopNest& nest);

struct Buffers {
  std::vector<const std::byte*> inputs;
  std::byte* output;
  Index* fault;  ///< is raised to the highest fault that occurs
};

Work plan(Context& context, const LoopNest& nest, const Buffers& buffers);

Work plan_on_cpu(Context& context, const LoopNest& nest, const Buffers& buffers);
Work plan_on_gpu(Context& context, const LoopNest& nest, const Buffers& buffers);

/// For the CPU, with floats in place of small integers. Some of its instructions may be dead.
LoopNest narrowed(LoopNest nest);

inline constexpr int block_threads = 256;

/// How a formula lies on a GPU's threads.
struct Launch {
  int lanes = 1;  ///< that share each item: one, or a warp
  int width = 1;  ///< neighbouring items that a thread takes at once; or steps, if they share one
};

Launch launch_for(const LoopNest& nest);
/// With an item, or a step, for each `launch.width` of the given one's, and packs for its loads.
LoopNest unrolled(const LoopNest& nest, Launch launch);
/// Of a kernel named `formula`, whose arguments are the inputs, the output and the fault.
std::string cuda_source(const LoopNest& nest, Launch launch);

}  // namespace vicinal::ir
