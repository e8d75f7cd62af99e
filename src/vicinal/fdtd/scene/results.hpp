// An outcome as a folder of files.
#pragma once

#include "vicinal/fdtd/scene/simulate.hpp"

namespace vicinal::fdtd {

/// One JSON object: the run, and for each monitor its axes and files.
std::string summarize(const Outcome& outcome);

/// Throws an InputError if writing there would lose anything. With `overwrites`, the files of an
/// earlier outcome may go, unless they are among the `inputs`.
void check_results_folder(const Path& folder, bool overwrites,
                          const std::vector<Path>& inputs = {});

/// In place of all that the folder holds, whole or not at all.
void write_results(const Path& folder, const Outcome& outcome);

}  // namespace vicinal::fdtd
