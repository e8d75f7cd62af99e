// An epoch and its scoring, as two sets of outputs of one network's function.
#pragma once

#include "vicinal/ir/pruning.hpp"
#include "vicinal/ir/training.hpp"
#include "vicinal/nn/links.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal::nn {

struct TrainingForm {
  LossKind loss = LossKind::cross_entropy;
  Noise noise = {};
  AdamOptions adam = {};
  std::optional<double> embedding_lr = {};
  Index training_rows = 1;  ///< on all ranks together
  /// Set where only some nodes get logits, in training and in scoring: see ir::Pruning.
  std::optional<int> training_hops = {};
  std::optional<int> scoring_hops = {};
  bool weighs_rows = false;
  LinkForm links = {};  ///< for a model that has a decoder
};

struct Training {
  Training(Network& network, const TrainingForm& form);

  // Inputs, beside the network's.
  struct Rated {
    std::optional<Pruning> pruning;
    Targets targets;
  };
  Rated trained;
  Rated scored;                     ///< with the same targets, unless one of them is pruned
  std::optional<LinkInputs> links;  ///< in place of those
  Value units;                      ///< of a tally
  Value draws;                      ///< of dropout masks
  Value steps;                      ///< of Adam: the same, unless steps may be skipped
  Value loss_scale;                 ///< under float16: four floats
  Value loss_factor;                ///< the first of those
  std::vector<AdamState> moments;   ///< for each parameter; empty unless it is trained

  Value logits;
  std::vector<Value> gradients;  ///< likewise
  std::vector<Value> epoch;      ///< the loss, and then every update
  std::vector<Value> scoring;    ///< the logits without noise, and the sums of the usual metric
  Value relation_vectors;

 private:
  void add_targets(Network& network, const TrainingForm& form);
};

}  // namespace vicinal::nn
