// What primitives and their kernels both need to name.
#pragma once

#include <cstdint>

#include "vicinal/core/random.hpp"

namespace vicinal {

/// The end of each edge at which rows are read, or to which they are reduced.
enum class End : std::uint8_t { target, source };

constexpr End opposite(End end) {
  return end == End::target ? End::source : End::target;
}

/// Of a node's neighbours' rows, each times its edge's weight. A node without in-edges gets 0 from
/// the first four. `mean` divides by the number of edges, and `gcn` is the sum under PyG's
/// gcn_norm, self loops included.
enum class Reduce : std::uint8_t { sum, mean, max, min, gcn };

constexpr bool is_linear(Reduce reduce) {
  return reduce != Reduce::max && reduce != Reduce::min;
}

struct Transposes {
  bool left = false;
  bool right = false;

  bool any() const { return left || right; }
};

enum class GroupedForm : std::uint8_t { product, rows_gradient, matrices_gradient };

/// What is dropped follows from the key, the step and the ids, so no mask is stored.
struct DropoutRate {
  float rate = 0;
  RandomKey key = {};
  bool is_in_gate = false;  ///< a gate before it is shut wherever it drops, so it only scales
};

enum class LossKind : std::uint8_t {
  cross_entropy,
  logistic,  ///< binary cross-entropy of each logit
  squared,
};

/// What a metric is made of. A positive logit claims its label.
enum class Measure : std::uint8_t {
  hits,               ///< labels that are claimed and hold
  claims_and_truths,  ///< labels that are claimed, plus those that hold
  squared_error,
};

/// How the learning rate falls to 0 over the steps that follow the warm-up.
enum class LrSchedule : std::uint8_t { constant, cosine, linear };

/// As torch.optim.Adam's.
struct AdamOptions {
  double lr = 0.01;
  double weight_decay = 5e-4;  ///< added to the gradient, times the parameter
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool is_decoupled = false;  ///< as in AdamW, the decay then shrinks the parameter itself
  LrSchedule schedule = LrSchedule::constant;
  Index warmup_steps = 0;
  Index steps = 1;  ///< of the whole schedule
};

}  // namespace vicinal
