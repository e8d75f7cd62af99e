// A data set made ready for training: sorted, split, encoded and cut into views.
#pragma once

#include "vicinal/gnn/name_order.hpp"
#include "vicinal/gnn/resume.hpp"
#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/gnn/views.hpp"
#include "vicinal/runs/train.hpp"

namespace vicinal::runs {

class Problem {
 public:
  /// A run that is resumed has its encoders already. One of format 1 sorts and scales nothing.
  Problem(Dataset given, const TrainRequest& request, const Session& session,
          const SavedRun* resumed);

  /// With the defaults that suit the data.
  TrainOptions options(const TrainRequest& request) const;
  Architecture architecture(const TrainOptions& options) const;

  /// Scales and sorts a rank's features.
  void prepare(ViewShard& view) const;

  /// Once the ranks have their own rows, those that this process has read for others are not
  /// needed.
  void drop_held_features();

  /// Before its first epoch.
  SavedRun run_to_save(const TrainOptions& options, const TrainRequest& request,
                       RunSettings fingerprints) const;

  /// Writes and commits the split, in the form that --split reads. Null unless it was drawn.
  std::function<void(OutputFile&)> split_writer() const;

  Dataset data;
  ColumnOrder order;
  Preparation preparation;
  std::vector<View> views;
  Report report;

 private:
  void settle_split(std::uint64_t seed, const Session& session);
  ModelRequest suited_model(const TrainRequest& request) const;
  void suit_to_labels(TrainOptions& options, const TrainRequest& request) const;

  Precision precision_;
  bool is_format_1_;
  bool is_split_drawn_ = false;
};

/// Throws an InputError unless what has the labels has a column of --time-column.
void require_times(const Dataset& data, const ReadOptions& files);

/// Throws an InputError for options that no data set could suit. Gives whether the model may read
/// the edges' features.
bool check_request(const TrainRequest& request);

}  // namespace vicinal::runs
