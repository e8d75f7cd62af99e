// Runs the grid solver for Python.
#pragma once

#include <nanobind/stl/string.h>

#include "python/native/runtime.hpp"
#include "vicinal/fdtd/solve.hpp"

namespace vicinal::python {

/// Where and how a grid is solved.
struct GridRun {
  std::string device;
  int gpu;
  int ranks;
  bool is_half;
  nb::object progress = {};  ///< None, or called with the steps, Gcell/s and level

  bool is_on_gpu() const { return choose_device(device).is_gpu(); }
};

using GridWork = std::function<void(Communicator&, const fdtd::SolveOptions&)>;

/// The ranks get threads of their own, so that this one's current GPU stays. It needs no GIL.
std::future<void> start_on_grid_ranks(const GridRun& run, const GridWork& work,
                                      std::function<void(const fdtd::Status&)> on_progress = {});

/// The same to its end, with the GIL, while this thread takes Ctrl-C and reports the progress.
void on_grid_ranks(const GridRun& run, const GridWork& work);

void bind_scenes(nb::module_& module);

}  // namespace vicinal::python
