// What models are written in. Each function adds an op to its arguments' OpGraph, and throws an
// InputError that names both shapes if they do not fit. Values are matrices of any type of float
// unless stated, and a result has the type of the first operand.
#pragma once

#include <memory>

#include "vicinal/ops/adam/adam.hpp"
#include "vicinal/ops/aggregate/aggregate.hpp"
#include "vicinal/ops/attention/attention.hpp"
#include "vicinal/ops/edges/edges.hpp"
#include "vicinal/ops/loss/value_loss.hpp"
#include "vicinal/ops/matmul/matmul.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

// A linear aggregation and a product commute. In whichever order these two are written, the
// aggregation runs at the narrower width, or, on a Constant, at once and never again.

/// A float32 factor that meets a narrow one is rounded to that type, but its gradient is not.
Value matmul(Value left, Value right, Transposes transposes = {});
Value aggregate(const std::shared_ptr<const AggregatePlan>& plan, Value input);

/// The product with a ConstantFactor that has a single 1 in each row. It moves ahead of the casts,
/// biases, sums and products that gave the input.
Value pick_rows(Value picker, Value input);

/// The scalars and the vector are float32.
Value attend(const std::shared_ptr<const AttentionPlan>& plan, const AttentionForm& form,
             const AttentionOperands<Value, Value>& inputs);

// Scores and weights are one float32 row, with a column for each edge.

Value edge_dot(const std::shared_ptr<const EdgePlan>& plan, Value sources, Value targets);
Value edge_softmax(const std::shared_ptr<const EdgePlan>& plan, Value scores);
Value edge_sum(const std::shared_ptr<const EdgePlan>& plan, Value input, Value weights);

// The right operand may broadcast: see ops/pointwise/broadcast.hpp.

Value add(Value left, Value right, float left_factor = 1, float right_factor = 1);
Value multiply(Value left, Value right);

Value cast(Value input, DType dtype);
Value elu(Value input);
/// 1 / sqrt(input + epsilon), or 0 where that would be huge.
Value inverse_root(Value input, float epsilon);
/// `bias` is one float32 row.
Value add_bias(Value input, Value bias);
Value relu(Value input);
Value dropout(Value input, const Dropout& mask);
/// The last three in one pass.
Value pointwise(Value input, const Finish& finish);
/// Whether the node is a `pointwise`, which the op before it may be able to do on its way out.
bool is_pointwise(const Node& node);
bool is_cast(Value value);
/// What a cast was given; any other value itself.
Value before_cast(Value value);

// Sums are float32. They are of the input, times a factor that may broadcast, times `scale`.

/// One row.
Value column_sum(Value input, Value factor = {}, float scale = 1);
/// A column for each of `heads` equal runs of the input's.
Value row_sum(Value input, Value factor = {}, Index heads = 1, float scale = 1);

/// Each of the float32 values, summed over the ranks in one exchange. Only one alone has a
/// gradient.
std::vector<Value> all_reduce(const SharedCommunicator& communicator,
                              const std::vector<Value>& values);

/// For each row a Part, and an int32 class or a float32 label for each score.
struct Targets {
  Value labels;
  Value split;
  Value weights = {};  ///< of each row in a loss, as one float32 column; absent if all are 1
};

struct Loss {
  Value mean;      ///< one by one
  Value gradient;  ///< of the mean, at the scores
};

// Losses are over the training part, which has `training_rows` rows on all ranks together. The mean
// is this rank's term of it. Scores are float32; those of classes may be bfloat16.

Loss cross_entropy(Value scores, const Targets& targets, Index training_rows);
Loss value_loss(Penalty penalty, Value scores, const Targets& targets, Index training_rows);
/// For each part, as int64, the rows whose highest score is at their label.
Value count_correct(Value scores, const Targets& targets);
/// One row, with the measure's sum for each part. `units` is one row too.
Value tally(Measure measure, Value scores, const Targets& targets, Value units);

// These change an input of the program in place.

/// Adds one to an int64. Given a LossScale's floats, only if all the gradients are finite.
void increment(Value counter, Value loss_scale = {}, const std::vector<Value>& gradients = {});
struct AdamMoments {
  Tensor mean;
  Tensor variance;
};
/// Its moments are allocated here, as zeros.
AdamMoments adam_update(Value parameter, Value gradient, Value step, const AdamOptions& options,
                        Value loss_scale = {});
/// average = kept * average + added * value.
void blend(Value average, Value value, float kept, float added);

}  // namespace vicinal
