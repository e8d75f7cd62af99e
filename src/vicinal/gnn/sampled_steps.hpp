// An epoch as mini-batches, each on a sample of its seeds' neighbourhoods.
#pragma once

#include "vicinal/gnn/batches.hpp"
#include "vicinal/gnn/sample_network.hpp"

namespace vicinal {

/// What a step reads and updates beside the parameters.
struct OptimiserInputs {
  std::vector<std::pair<ir::Value, Tensor>> tensors;
  Tensor draws;  ///< see Bindings::set_step
};

/// The ranks of a job make all calls together. Each takes a part of every batch.
///
/// A step is planned once, with room for samples a little larger than a few trial ones. There are
/// two such plans, each drawn on a stream of its own, so that a GPU draws one sample while it
/// fetches the rows of the other or trains on it. A sample that
/// outgrows the room gets a plan of its own.
class SampledSteps {
 public:
  /// Throws an InputError unless there is a fan-out for each of the model's hops, if it has any.
  SampledSteps(const Model& model, const std::shared_ptr<StoredView>& stored,
               const Objective& objective, const TrainOptions& options, bool joins);

  Index size() const { return steps_; }
  /// Of the loss, in the largest.
  Index rows() const { return form_.training_rows; }
  /// How many so far got a plan of their own.
  Index unplanned_steps() const { return unplanned_steps_; }
  /// Of the tables that lie across the link.
  Index cached_table_rows() const;
  const nn::Network& network() { return network_.network(); }
  const nn::Training& training() const { return training_; }

  /// Before the first run.
  void plan(OptimiserInputs optimiser);
  /// On the last sample that its plan held.
  const Executable& planned_step() const { return plans_.at(0).step; }
  /// Gives the mean loss.
  float run(Index epoch);

 private:
  struct Plan {
    BoundSample sample;
    Executable step;
    Signal drawn;
    Signal done;
  };

  nn::TrainingForm form_of(const Objective& objective, const TrainOptions& options) const;
  std::vector<NodeId> order_of(RandomKey key) const;
  Lists batch_of(const std::vector<NodeId>& order, Index step, RandomKey key) const;
  /// Without room, for this batch alone.
  Plan plan_for(const Lists& batch, const std::vector<Index>& room);
  /// In what is left beside the steps, whose samples take about so many bytes each.
  void make_caches(Index sample_bytes);
  void draw(Index step, const Lists& batch) const;
  /// Waits until its sample is drawn.
  bool fits(const Plan& plan) const;
  void take_step(const Plan& plan, Index step) const;

  const Model* model_;
  std::shared_ptr<StoredView> stored_;
  SharedCommunicator communicator_;
  Batches batches_;
  Index steps_;
  nn::TrainingForm form_;
  SampleNetwork network_;
  std::vector<Index> fanouts_;
  nn::Training training_;
  ir::Program program_;
  RandomKey key_;
  Tensor losses_;
  OptimiserInputs optimiser_;
  Storage arena_;
  std::vector<Plan> plans_;
  std::vector<TableCache> table_caches_;
  Index unplanned_steps_ = 0;
};

}  // namespace vicinal
