// A whole run of training: reading, preparing, the epochs on all ranks, checkpoints and a report.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/runs/session.hpp"

namespace vicinal::runs {

/// The checkpoint's name in the folder that `train` writes and `predict` reads.
inline constexpr const char* model_file = "model.safetensors";

struct TrainRequest {
  std::string dataset;
  ModelRequest model;
  std::optional<Index> epochs;  ///< by default these two are as the resumed run had them
  std::optional<Index> patience;
  std::optional<Metric> metric;
  std::optional<std::string> positive_class;
  std::optional<std::string> class_weights;
  std::optional<Decoder> decoder;
  std::optional<LinkLoss> link_loss;
  std::optional<Index> negatives;
  std::optional<Index> batch_size;
  std::vector<Index> fanouts;
  bool is_adamw = false;
  LrSchedule schedule = LrSchedule::constant;
  Index warmup = 0;
  Index runs = 1;    ///< each with the next seed, and in a folder of its own
  Index search = 0;  ///< trials before the first
  std::uint64_t seed = 0;
  bool normalize_features = false;
  Scaling scale_features = Scaling::automatic;
  std::string out;
  bool overwrite = false;
  bool resume = false;
  Index checkpoint_every = 0;  ///< epochs; 0 leaves it to the clock
};

/// Of --fanout, such as 15,10,5.
std::vector<Index> parse_fanouts(const std::string& list);

/// Reads a data set, or gives one that is in memory.
using DatasetSource = std::function<Dataset(const DatasetOptions&)>;

struct Trained {
  Report report = {};
  Checkpoint checkpoint = {};
  std::vector<Rating> ratings = {};
  ModelRequest model = {};  ///< as a search chose it
  Report searched = {};
};

/// Starts the session's job. `on_epoch` is called by rank 0, and may throw to end the run,
/// which is saved first.
Trained train(const TrainRequest& request, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch = {});

/// One of its runs, on a job that has started.
Trained train_once(const TrainRequest& given, const Session& session, const DatasetSource& source,
                   const std::function<void(const Epoch&)>& on_epoch);

}  // namespace vicinal::runs
