// An epoch as mini-batches, each on a sample of its seeds' neighbourhoods.
#pragma once

#include "vicinal/gnn/batches.hpp"
#include "vicinal/gnn/subgraph.hpp"

namespace vicinal {

/// The ranks of a job make all calls together. Each takes a part of every batch.
class SampledSteps {
 public:
  /// Throws an InputError unless there is a fan-out for each of the model's hops, if it has any.
  SampledSteps(const Model& model, const ViewShard& view, const Objective& objective,
               const TrainOptions& options);

  Index size() const { return steps_; }
  /// Of the loss, in the largest.
  Index rows() const { return form_.training_rows; }
  const nn::Network& network() { return network_.network(); }
  const nn::Training& training() const { return training_; }

  /// Gives the mean loss. `bind_optimiser` adds what the steps update.
  float run(Index epoch, const std::function<void(Bindings&)>& bind_optimiser);

 private:
  nn::TrainingForm form_of(const Objective& objective, const TrainOptions& options) const;

  SharedCommunicator communicator_;
  Batches batches_;
  Index steps_;
  nn::TrainingForm form_;
  SubgraphNetwork network_;
  Sampler sampler_;
  nn::Training training_;
  ir::Program program_;
  RandomKey key_;
  Storage arena_;
};

}  // namespace vicinal
