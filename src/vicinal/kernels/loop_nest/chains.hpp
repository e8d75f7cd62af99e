// Arithmetic on floats takes less time than storing its result and loading that again. So a chain
// of instructions, each the only reader of the one before, keeps its values in the CPU's registers.
#pragma once

#include <span>
#include <vector>

#include "vicinal/kernels/loop_nest/lanes.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {

inline constexpr std::size_t most_links = 16;

struct Chain {
  struct Link {
    Code code;
    int other;  ///< its second operand, if it has one
  };

  int first = no_operand;  ///< the value that goes in
  std::vector<Link> links = {};
};

/// Takes chains out of `instructions`, but for their ends, at whose places they go into `chains`.
/// `readers` counts those of each instruction, by one more than its place.
void find_chains(const LoopNest& nest, const std::vector<int>& readers,
                 std::vector<int>& instructions, std::vector<Chain>& chains);

struct BoundLink {
  Code code;
  const float* other;
};

/// It gives the bits that `Lanes::apply` would, link by link.
void run_chain(const Lanes& lanes, const float* first, std::span<const BoundLink> links);

}  // namespace vicinal::ir
