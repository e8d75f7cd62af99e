#pragma once

#include <array>
#include <vector>

#include "vicinal/gnn/balance.hpp"
#include "vicinal/gnn/options.hpp"
#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/nn/training.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal {

/// Of the training part, and of the others up to `last`.
std::vector<NodeId> rows_up_to(const Tensor& split, Part last);

/// All but what depends on the split.
nn::TrainingForm training_form(const TrainOptions& options, Task task);

struct Verdict {
  std::vector<Rating> ratings;
  std::optional<Decision> decision = {};
};

/// For some nodes or labelled edges of a view: what computes their logits or a link model's
/// embeddings, and gives them on the host.
using OutputsOf = std::function<std::function<Tensor()>(const ViewShard&, std::vector<NodeId>)>;

/// What a model is trained on, and how good it is. The ranks of a job make all calls together.
class Objective {
 public:
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  const Readout& readout() const { return readout_; }
  const nn::TrainingForm& form() const { return form_; }
  /// Of this rank, if the form picks them.
  virtual Index scored_nodes() const { return 0; }
  /// On all ranks together.
  Index size_of(Part part) const { return part_sizes_.at(static_cast<std::size_t>(part)); }
  virtual Metric default_metric() const = 0;

  /// Puts the targets on the device: those of training too, unless that is sampled.
  virtual void bind(const ViewShard& view, const nn::Training& training,
                    Bindings& bindings) const = 0;
  /// Of a sampled step's labels, on the host: what the loss reads of them, and their weights if
  /// any.
  virtual std::pair<Tensor, Tensor> targets_for(const Tensor& /*labels*/) const { return {}; }
  /// In place of `add_scoring`, for all views that score.
  virtual void score_with(std::span<const ViewShard> views, const OutputsOf& outputs_of,
                          const Tensor& relation_vectors) = 0;
  /// Takes the training's `scoring`, for each view that scores and in their order.
  virtual void add_scoring(const ViewShard& view, Executable scoring,
                           const Tensor& relation_vectors) = 0;
  /// The first of those.
  virtual const Executable& scoring() const = 0;
  /// Runs them. With two classes, it also `decides` on a threshold if asked.
  virtual Verdict rate(const std::vector<Metric>& metrics, bool decides) const = 0;

 protected:
  Objective() = default;

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  Readout readout_;
  nn::TrainingForm form_;
  std::array<Index, part_count> part_sizes_{};
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

// These throw an InputError unless something trains, and all in the split has fitting labels.
std::unique_ptr<Objective> label_objective(std::span<const ViewShard> views,
                                           const TrainOptions& options);
std::unique_ptr<Objective> link_objective(std::span<const ViewShard> views,
                                          const TrainOptions& options);

}  // namespace vicinal
