// A trained model as a safetensors file: see docs/formats.md.
#pragma once

#include "vicinal/gnn/model.hpp"
#include "vicinal/gnn/preparation.hpp"
#include "vicinal/gnn/readout.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

struct Checkpoint {
  Architecture architecture;
  Weights weights = {};
  Readout readout = {};
  Preparation preparation = {};
  std::vector<std::string> class_names = {};  ///< empty where classes are numbers
};

/// The weights, and any scale of the features as `features.mean` and `features.scale`, so that no
/// framework loads the one without the other.
Weights state_dict(const Checkpoint& checkpoint);

/// Writes and commits the file.
void write_checkpoint(OutputFile& file, const Checkpoint& checkpoint);

/// Reads one of ours, or a GCN's state_dict that was saved from PyG with safetensors. Throws an
/// InputError unless a Model can be made of it.
Checkpoint read_checkpoint(const Path& path);

}  // namespace vicinal
