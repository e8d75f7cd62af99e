// A trained model as a safetensors file: see docs/formats.md.
#pragma once

#include "vicinal/gnn/model.hpp"
#include "vicinal/gnn/readout.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// What was done to the data before training, and so must be done before predicting.
struct Preparation {
  bool normalize_features = false;
  Direction direction = Direction::as_given;
};

struct Checkpoint {
  Architecture architecture;
  Weights weights = {};
  Readout readout = {};
  Preparation preparation = {};
  std::vector<std::string> class_names = {};  ///< empty where classes are numbers
};

/// Writes and commits the file.
void write_checkpoint(OutputFile& file, const Checkpoint& checkpoint);

/// Reads one of ours, or a GCN's state_dict that was saved from PyG with safetensors. Throws an
/// InputError unless a Model can be made of it.
Checkpoint read_checkpoint(const Path& path);

}  // namespace vicinal
