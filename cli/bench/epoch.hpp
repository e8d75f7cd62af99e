// Times an epoch as bench/pyg.py does PyG's: forward with dropout, the loss on every labelled node,
// backward and Adam.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal::cli {

/// One of --models.
struct BenchModel {
  std::string name;
  TrainOptions options;
};

std::vector<BenchModel> parse_models(const std::vector<std::string>& names, float dropout);

Dataset load_for_training(const std::string& name, double scale, const Session& session);

/// Each op on its own, in the program's order, so that each finds the values it would find.
Report time_steps(Context& context, const Executable& program);

struct EpochTime {
  Json row;
  Report devices;
  std::string steps;
};

/// As rank 0 sees it. Each measurement has contexts of its own, for the peak of memory.
EpochTime time_epoch(const Session& session, const Dataset& data, const std::string& name,
                     const BenchModel& model, bool with_steps);

}  // namespace vicinal::cli
