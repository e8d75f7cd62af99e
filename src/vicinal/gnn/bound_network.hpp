#pragma once

#include "vicinal/gnn/device_features.hpp"
#include "vicinal/gnn/model.hpp"
#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal {

/// What a run turned out to use.
struct RunFacts {
  FeatureForm feature_form = FeatureForm::dense;
  Tuning tuning = {};          ///< of the exchange
  Index rows_moved = 0;        ///< by all ranks, in one aggregation
  Index recomputed_steps = 0;  ///< in an epoch, for lack of memory
  bool is_in_pieces = false;   ///< whether the outputs are computed so
};

struct NetworkOptions {
  Precision precision = Precision::fp32;
  Tuning tuning = {};
  std::optional<bool> stream_features = {};  ///< as in TrainOptions
  std::optional<nn::TrainingForm> training = {};
  Index scored_nodes = 0;
  ir::Coverage coverage = ir::Coverage::whole;  ///< of the views that will be bound
  bool takes_table_rows = false;                ///< as in nn::NetworkForm
};

/// A model's function, for one rank's shards of some views. Once it and its bindings are gone, only
/// what executables read stays on the device. The ranks of a job make all calls together.
class BoundNetwork {
 public:
  /// The features of all views take the form that suits the first.
  BoundNetwork(const Model& model, const ViewShard& first, const NetworkOptions& options);

  nn::Network& network() { return network_; }
  const nn::ModelTraits& traits() const { return traits_; }
  /// With the parameters that the network has declared so far, but for tables.
  Bindings with_parameters() const;
  /// Those, and the view.
  Bindings bind(const ViewShard& view);
  /// Of what has been compiled for the first view.
  RunFacts facts() const;

 private:
  const Model* model_;
  NetworkOptions options_;
  nn::ModelTraits traits_;
  DeviceFeatures features_;
  nn::Network network_;
  Bindings blank_;
  std::shared_ptr<const Topology> topology_;
};

}  // namespace vicinal
