// Runs a problem on a job's ranks.
#pragma once

#include <functional>
#include <vector>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/fdtd/kernels/tiling.hpp"
#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

struct Kernels;

struct Status {
  Index steps = 0;
  Index cells = 0;
  double seconds = 0;        ///< of stepping, with the monitors but without setting up
  double level = 1;          ///< the largest field, over what it has been
  double fraction_done = 0;  ///< by the steps or by the decay, whichever is further

  double gcells_per_second() const {
    return seconds > 0 ? static_cast<double>(cells) * static_cast<double>(steps) / seconds / 1e9
                       : 0;
  }
};

inline std::string_view precision_name(DType storage) {
  return storage == DType::float16 ? "fp16" : "fp32";
}

struct SolveOptions {
  DType storage = DType::float32;  ///< or float16, which only a GPU heeds
  bool blocked = true;             ///< otherwise a GPU goes to memory for every half step
  TileShape tiles = {};
  bool leaves_samples = false;  ///< on the device, if there is one rank
  /// On rank 0, now and then. It may throw to end the run.
  std::function<void(const Status&)> on_progress = {};
};

struct Solution {
  Status status;
  bool has_decayed = false;
  std::optional<TileShape> tiles;  ///< if a GPU's blocked kernel ran
  DType storage = DType::float32;
  std::vector<Tensor> recordings;  ///< on rank 0: float32, for each monitor in its shape
};

/// All ranks call it together, with the same problem.
Solution solve(Communicator& communicator, const Problem& problem,
               const SolveOptions& options = {});

/// The same with given kernels, in place of the device's own.
Solution solve_with(Communicator& communicator, const Problem& problem, const Kernels& kernels,
                    const SolveOptions& options = {});

}  // namespace vicinal::fdtd
