// Losses, metrics, and the primitives that change an input in place.
#pragma once

#include <utility>

#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

/// Training, validation and test.
inline constexpr Index split_parts = 3;

struct Targets {
  Value labels;        ///< an int32 class for each row, or a float32 for each logit
  Value split;         ///< each row's part
  Value weights = {};  ///< a scalar for each row in a loss; absent if all are 1
};

/// From logits, labels and the split: the gradient at the logits, and each row's loss.
class Loss final : public Primitive {
 public:
  Loss(LossKind its_kind, float its_scale) : kind(its_kind), scale(its_scale) {}

  std::string name() const override;
  std::string key() const override { return {}; }
  bool runs_in_place() const override { return true; }

  LossKind kind;
  float scale;
};

class CountCorrect final : public Primitive {
 public:
  std::string name() const override { return "count correct"; }
};

class Tally final : public Primitive {
 public:
  explicit Tally(Measure its_measure) : measure(its_measure) {}

  std::string name() const override { return "tally"; }
  std::string key() const override { return {}; }

  Measure measure;
};

class Effect : public Primitive {
 public:
  std::string key() const override { return {}; }
  bool folds() const override { return false; }
  bool has_effect() const override { return true; }
};

class Assign final : public Effect {
 public:
  std::string name() const override { return "assign"; }
};

class Increment final : public Effect {
 public:
  std::string name() const override { return "increment"; }
};

/// Its inputs are each parameter with its gradient and two moments, the count of steps, and perhaps
/// the loss scale.
class Adam final : public Effect {
 public:
  explicit Adam(std::vector<AdamOptions> its_options) : options(std::move(its_options)) {}

  std::string name() const override { return "adam"; }

  std::vector<AdamOptions> options;  ///< of each parameter
};

struct LossValues {
  Value mean;      ///< this rank's term of it
  Value gradient;  ///< of the mean, at the logits
};

/// Over the training part, which has `training_rows` rows on all ranks together. The logits are
/// float32; those of classes may be bfloat16.
LossValues loss(LossKind kind, Value logits, const Targets& targets, Index training_rows);
/// For each part, as int64, the rows whose highest logit is at their label.
Value count_correct(Value logits, const Targets& targets);
/// One row, with the measure's sum for each part. `units` is one row too.
Value tally(Measure measure, Value logits, const Targets& targets, Value units);

// These give a token, which a program must have among its outputs for them to run.

Value assign(Value input, Value value);
/// Adds one to an int64. Given a loss scale's four floats, only if all the gradients are finite.
Value increment(Value counter, Value loss_scale = {}, const std::vector<Value>& gradients = {});

struct AdamState {
  Value mean;
  Value variance;
};

struct Learnt {
  Value parameter;
  Value gradient;
  AdamState state;
  AdamOptions options;
};

Value adam_update(const std::vector<Learnt>& all, Value steps, Value loss_scale = {});

}  // namespace vicinal::ir
