// Runs a trained model that was exported from elsewhere. docs/run.md has the details.
#pragma once

#include <list>
#include <mutex>

#include "vicinal/import/network.hpp"
#include "vicinal/import/stage.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

using NamedArrays = std::map<std::string, Tensor>;

/// Any thread may run it, one at a time.
class CompiledModel {
 public:
  /// Throws an InputError if the file is damaged, or lists all that it needs and Vicinal lacks.
  CompiledModel(const Path& path, Device device);
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;
  ~CompiledModel();

  const std::vector<imported::Port>& inputs() const { return inputs_; }
  const std::vector<imported::Port>& outputs() const { return outputs_; }
  Context& context() { return context_; }
  /// How many have been made so far: one for each new set of shapes.
  Index plans_made() const { return plans_made_; }

  /// From contiguous tensors to tensors in host memory, in the order of `outputs`. After an
  /// InputError the model is as usable as before.
  std::vector<Tensor> run(const NamedArrays& inputs);
  /// Its variables take their initial values again.
  void reset_state();

 private:
  class Plan;

  std::vector<Tensor> in_order(const NamedArrays& inputs) const;
  const Plan& plan_for(const std::vector<Tensor>& inputs);

  imported::ModelFile model_;
  std::vector<imported::Port> inputs_ = model_.network.inputs;
  std::vector<imported::Port> outputs_ = model_.network.outputs;
  std::vector<Tensor> state_;  ///< is empty before the first run
  Context context_;
  imported::DeviceWeights weights_;
  std::list<Plan> plans_;  ///< the last one used first
  Index plans_made_ = 0;
  std::mutex mutex_;
};

/// The table of the ops that can be run, in Markdown.
std::string describe_ops();

}  // namespace vicinal
