#include "vicinal/gnn/learner.hpp"

#include <algorithm>
#include <bit>

namespace vicinal {
namespace {

Tensor tensor_of(const LossScaleFloats& floats) {
  return Tensor::of(std::vector(floats.begin(), floats.end())).reshape({1, std::ssize(floats)});
}

/// The loss is a mean, so this starts each logit's gradient at up to 16, whatever the graph's size.
LossScaleFloats first_loss_scale(Index training_nodes) {
  const auto factor =
      static_cast<float>(16 * std::bit_floor(static_cast<std::uint64_t>(training_nodes)));
  return std::bit_cast<LossScaleFloats>(LossScale{factor});
}

}  // namespace

Learner::Learner(const DatasetShard& data, const TrainOptions& options)
    : communicator_(data.graph.shared_communicator()),
      objective_(data, options),
      model_(data.graph.context(),
             architecture_of(options, features_of(data).columns(), data.classes,
                             data.edge_features ? data.edge_features.columns() : 0),
             options.seed) {
  BoundNetwork bound(model_, data,
                     {options.precision, options.tuning, options.stream_features, objective_.form(),
                      objective_.scored_nodes()});
  const nn::Training training(bound.network(), objective_.form());
  objective_.bind(training, bound.bindings());
  bind_optimiser(training, bound);
  executables_.push_back(bound.compile(training.epoch));
  executables_.push_back(bound.compile(training.scoring, {.spare = executables_.front().arena()}));
  facts_ = bound.facts();
}

void Learner::bind_optimiser(const nn::Training& training, BoundNetwork& bound) {
  Context& context = communicator_->context();
  Bindings& bindings = bound.bindings();
  steps_ = draws_ = context.zeros(DType::int64, {1});
  bindings.bind(training.draws, draws_);
  bindings.set_step(draws_);
  if (training.loss_scale) {
    steps_ = context.zeros(DType::int64, {1});
    loss_scale_ = context.to_device(tensor_of(first_loss_scale(objective_.size_of(Part::train))));
    bindings.bind(training.steps, steps_);
    bindings.bind(training.loss_scale, loss_scale_);
    bindings.bind(training.loss_factor, loss_scale_.slice(1, 0, 1));
  }
  means_.resize(model_.parameters().size());
  variances_.resize(means_.size());
  for (std::size_t i = 0; const ir::AdamState& moments : training.moments) {
    const std::size_t place = model_.place_of(bound.network().parameters[i++]);
    if (!moments.mean) continue;
    const Shape& shape = model_.parameters()[place].shape();
    bindings.bind(moments.mean, means_[place] = context.zeros(DType::float32, shape));
    bindings.bind(moments.variance, variances_[place] = context.zeros(DType::float32, shape));
  }
}

LossScale Learner::loss_scale() const {
  if (!loss_scale_) return {.factor = 1, .inverse = 1};
  LossScaleFloats floats{};
  std::ranges::copy(communicator_->context().download(loss_scale_).span<const float>(),
                    floats.begin());
  return std::bit_cast<LossScale>(floats);
}

TrainState Learner::state() const {
  Context& context = communicator_->context();
  return {.weights = model_.to_weights(model_.parameters()),
          .means = model_.to_weights(means_),
          .variances = model_.to_weights(variances_),
          .draws = *context.download(draws_).data<Index>(),
          .steps = *context.download(steps_).data<Index>(),
          .loss_scale = std::bit_cast<LossScaleFloats>(loss_scale())};
}

void Learner::restore(const TrainState& state) {
  Context& context = communicator_->context();
  model_.from_weights(state.weights, model_.parameters());
  model_.from_weights(state.means, means_);
  model_.from_weights(state.variances, variances_);
  context.copy(draws_, Tensor::of(std::vector{state.draws}));
  context.copy(steps_, Tensor::of(std::vector{state.steps}));
  if (loss_scale_) context.copy(loss_scale_, tensor_of(state.loss_scale));
}

}  // namespace vicinal
