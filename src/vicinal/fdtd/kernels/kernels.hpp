// What each device brings to the solver.
#pragma once

#include <functional>
#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/fdtd/kernels/setup.hpp"
#include "vicinal/fdtd/kernels/tiling.hpp"
#include "vicinal/fdtd/kernels/watch.hpp"

namespace vicinal::fdtd {

struct HalfStep {
  int side;
  int begin;  ///< of the planes
  int end;
  Index step;
};

/// Planes and steps that can be done in place with no other planes changing. From one step to the
/// next, each end moves by its slope.
struct Trapezoid {
  int begin;
  int begin_slope;
  int end;
  int end_slope;
  Index step;
  int steps;

  /// H needs the E ahead of it, so it leads an end that moves back.
  HalfStep half(int number, int side) const {
    const auto moved = [&](int start, int slope) {
      return start + slope * number - (slope < 0 ? side : 0);
    };
    return {side, moved(begin, begin_slope), moved(end, end_slope), step + number};
  }

  template <class Update>
  void by_half_steps(const Update& update) const {
    for (int i = 0; i < 2 * steps; ++i) {
      if (const HalfStep next = half(i / 2, i % 2); next.begin < next.end) update(next);
    }
  }
};

struct BlockedKernel {
  BlockLimits limits;
  std::function<void(const March&)> launch;
};

struct Kernels {
  DType storage = DType::float32;
  int pack_cells = 0;
  /// In place. It serves where no blocked kernel can.
  std::function<void(const Grid&, void* state, const Trapezoid&)> sweep;
  std::vector<BlockedKernel> blocked;
  std::function<void(const Sampling&)> sample;
  /// The magnitude over these planes, which is not finite if any field is not.
  std::function<float(const FieldView&, int begin, int end)> largest;
  /// Fills every cell, and gives the least of their answers.
  std::function<float(const Spreading&)> spread;
  std::function<void(const Marking&)> mark;
};

/// They compute in float32.
Kernels cpu_kernels(Context& context);
Kernels cuda_kernels(Context& context, DType storage);

}  // namespace vicinal::fdtd
