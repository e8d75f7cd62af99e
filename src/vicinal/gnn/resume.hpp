// A run between two epochs as a safetensors file: see docs/formats.md.
#pragma once

#include <map>
#include <string>

#include "vicinal/gnn/name_order.hpp"
#include "vicinal/gnn/trainer.hpp"

namespace vicinal {

/// What decides a run's course, by the names of its options. The rank count and device do not.
using RunSettings = std::map<std::string, std::string>;

/// `options` have their metric and positive class.
RunSettings settings_of(const TrainOptions& options, const Preparation& preparation,
                        const Dataset& data);

/// The rest of them. `own` is this rank's of the first view. All ranks call it together, and each
/// reads only its own rows.
RunSettings fingerprints_of(const Dataset& data, const GraphShard& own, const ColumnOrder& order);

struct SavedRun {
  RunSettings settings;
  Index epochs = 0;  ///< that it is to run
  Index patience = 0;
  /// None for a run of format 1. That goes on as it began: on the nodes and columns in their files'
  /// order, and without scaling them.
  std::optional<Schema> schema = {};
  TrainState state = {};
};

/// Writes and commits the file.
void write_run(OutputFile& file, const SavedRun& run);
SavedRun read_run(const Path& path);

/// Throws an InputError that names the first setting that differs.
void require_same_run(const Path& path, const RunSettings& saved, const RunSettings& asked);

}  // namespace vicinal
