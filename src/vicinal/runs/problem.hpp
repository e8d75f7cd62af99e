// A data set made ready for training: sorted, split, encoded and cut into views.
#pragma once

#include "vicinal/gnn/name_order.hpp"
#include "vicinal/gnn/views.hpp"
#include "vicinal/runs/train.hpp"

namespace vicinal::runs {

class Problem {
 public:
  /// A run that is resumed has its encoders already. One of format 1 sorts and scales nothing.
  Problem(Dataset given, const TrainRequest& request, const Session& session, bool is_resumed,
          bool is_format_1);

  /// With the defaults that suit the data.
  TrainOptions options(const TrainRequest& request) const;
  Architecture architecture(const TrainOptions& options) const;

  /// Scales and sorts a rank's features.
  void prepare(DatasetShard& shard) const;

  /// Writes and commits it, in the form that --split reads.
  void write_split(OutputFile& file) const;

  Dataset data;
  ColumnOrder order;
  Preparation preparation;
  std::vector<View> views;
  Report report;
  bool is_split_drawn = false;

 private:
  void settle_split(std::uint64_t seed, const Session& session);
  ModelRequest suited_model(const TrainRequest& request) const;
  void suit_to_labels(TrainOptions& options, const TrainRequest& request) const;

  Precision precision_;
  bool is_format_1_;
};

/// Throws an InputError for options that no data set could suit. Gives whether the model may read
/// the edges' features.
bool check_request(const TrainRequest& request);

}  // namespace vicinal::runs
