#pragma once

#include "vicinal/gnn/device_features.hpp"
#include "vicinal/gnn/model.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal {

/// What a run turned out to use.
struct RunFacts {
  FeatureForm feature_form = FeatureForm::dense;
  Tuning tuning = {};
  Index rows_moved = 0;  ///< by all ranks, in one aggregation
};

struct NetworkOptions {
  Precision precision = Precision::fp32;
  Tuning tuning = {};
  std::optional<bool> stream_features = {};  ///< as in TrainOptions
  std::optional<nn::TrainingForm> training = {};
  Index scored_nodes = 0;
};

/// A model's function, with one rank's shard on the device as its inputs. Once it is gone, only
/// what its executables read stays there. The ranks of a job make all calls together.
class BoundNetwork {
 public:
  BoundNetwork(const Model& model, const DatasetShard& data, const NetworkOptions& options);

  nn::Network& network() { return network_; }
  Bindings& bindings() { return bindings_; }
  /// Of outputs of the network's function.
  Executable compile(const std::vector<ir::Value>& outputs, const ExecutableOptions& options = {});
  /// Of what has been compiled.
  RunFacts facts() const;

 private:
  const Model* model_;
  nn::ModelTraits traits_;
  DeviceFeatures features_;
  std::shared_ptr<const Topology> topology_;
  nn::Network network_;
  Bindings bindings_;
};

}  // namespace vicinal
