#include "vicinal/gnn/trainer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/program/gradients.hpp"

namespace vicinal {
namespace {

using ScaleFloats = std::array<float, sizeof(LossScale) / sizeof(float)>;

Metric metric_for(const TrainOptions& options, const Objective& objective) {
  const Task task = objective.readout().task;
  if (options.metric) require_fit(*options.metric, task);
  if (options.patience > 0 && objective.size_of(Part::valid) == 0) {
    throw InputError(
        "--patience watches the validation nodes, but the split has none; mark some as valid");
  }
  return options.metric.value_or(suited_metric(task, objective.class_counts()));
}

Tensor tensor_of(const LossScale& scale) {
  const auto floats = std::bit_cast<ScaleFloats>(scale);
  return Tensor::of(std::vector(floats.begin(), floats.end())).reshape({1, std::ssize(floats)});
}

/// The loss is a mean, so this starts each score's gradient at up to 16, whatever the graph's size.
LossScale first_loss_scale(Index training_nodes) {
  return {static_cast<float>(16 * std::bit_floor(static_cast<std::uint64_t>(training_nodes)))};
}

bool all_finite(Context& context, const std::vector<Tensor>& parameters) {
  return std::ranges::none_of(parameters, [&](const Tensor& parameter) {
    return find_not_finite(context.download(parameter)).has_value();
  });
}

void copy_all(Context& context, const std::vector<Tensor>& to, const std::vector<Tensor>& from) {
  for (std::size_t i = 0; i < to.size(); ++i) context.copy(to[i], from[i]);
}

double median_of(const std::vector<Epoch>& history, double Epoch::* time) {
  std::vector<double> times(history.size());
  std::ranges::transform(history, times.begin(), time);
  return median(times);
}

}  // namespace

Trainer::Trainer(const DatasetShare& data, const TrainOptions& options)
    : context_(&data.graph.context()),
      options_(validate(options)),
      objective_(data, {data, storage_of(options.precision)}, options),
      metric_(metric_for(options, objective_)),
      model_(*context_, architecture_of(options, features_of(data).columns(), data.classes),
             options.seed),
      features_(data,
                {.model = model_.architecture(),
                 .trains = true,
                 .drops = options.dropout > 0,
                 .dtype = storage_of(options.precision),
                 .share_scored = objective_.scored().share(),
                 .task = data.task},
                options.stream_features),
      propagation_(data.graph, model_.architecture(), options.tuning, true),
      ids_(context_->to_device(data.graph.ids())),
      loss_scale_(
          options.precision == Precision::fp16
              ? context_->to_device(tensor_of(first_loss_scale(objective_.size_of(Part::train))))
              : Tensor()),
      draws_(context_->zeros(DType::int64, {1})),
      steps_(loss_scale_ ? context_->zeros(DType::int64, {1}) : draws_),
      means_(model_.parameters().size()),
      variances_(model_.parameters().size()),
      training_(build_training()),
      scoring_(build_scoring()) {
  features_.release();
  for (const Tensor& parameter : model_.parameters()) {
    best_.parameters.push_back(context_->empty(parameter.layout()));
    waiting_.parameters.push_back(context_->empty(parameter.layout()));
  }
}

Program Trainer::build_training() {
  OpGraph graph(*context_, options_.precision);
  increment(graph.input(draws_));
  const Dropout mask{.rate = options_.dropout,
                     .key = random_key(options_.seed, RandomUse::dropout),
                     .step = draws_.data<Index>(),
                     .ids = ids_.data<NodeId>()};
  const Model::Outputs outputs = model_.forward(propagation_, features_.input_to(graph),
                                                Noise{mask, options_.attention_dropout});
  const Value scores = objective_.pick(outputs.scores);
  Loss loss = objective_.loss(scores);
  if (loss_scale_) loss.gradient = multiply(loss.gradient, graph.input(loss_scale_.slice(1, 0, 1)));

  std::vector<Value> sums = gradients(scores, loss.gradient, outputs.trained);
  sums.push_back(loss.mean);
  sums = all_reduce(propagation_.communicator, sums);
  const Value total_loss = sums.back();
  sums.pop_back();

  // Adam counts only the steps that it takes.
  const Value steps = graph.input(steps_);
  const Value scale = loss_scale_ ? graph.input(loss_scale_) : Value();
  if (scale) increment(steps, scale, sums);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const AdamMoments moments =
        adam_update(outputs.trained[i], sums[i], steps, options_.adam, scale);
    means_[outputs.places[i]] = moments.mean;
    variances_[outputs.places[i]] = moments.variance;
  }
  return {graph, {total_loss}};
}

Program Trainer::build_scoring() {
  OpGraph graph(*context_, options_.precision);
  const Value scores = model_.forward(propagation_, features_.input_to(graph)).scores;
  return {graph, objective_.evidence(objective_.pick(scores)), training_.arena()};
}

LossScale Trainer::read_loss_scale() const {
  if (!loss_scale_) return {.factor = 1, .inverse = 1};
  ScaleFloats floats{};
  std::ranges::copy(context_->download(loss_scale_).span<const float>(), floats.begin());
  return std::bit_cast<LossScale>(floats);
}

std::string Trainer::advice() const {
  return fmt::format(
      "scale the features down, for instance with --normalize-features, {}or lower --rate",
      loss_scale_ ? "use --precision bf16, whose range is wider, " : "");
}

Epoch Trainer::run_epoch() {
  Epoch epoch{.number = ++epochs_run_};
  // A step that overflowed is tried again at half the loss scale, so that no epoch is lost.
  for (bool is_taken = false; !is_taken;) {
    epoch.train_ms += context_->time_ms([&] { training_.run(); });
    epoch.loss = *context_->download(training_.result(0)).data<float>();
    if (!std::isfinite(epoch.loss)) {
      throw Diverged(fmt::format("the loss is not finite in epoch {}; {}", epoch.number, advice()));
    }
    const LossScale scale = read_loss_scale();
    if (scale.factor < 0x1p-14F) {
      throw Diverged(fmt::format("the gradients overflow fp16 at any scale in epoch {}; {}",
                                 epoch.number, advice()));
    }
    is_taken = scale.inverse != 0;
  }
  epoch.evaluate_ms = context_->time_ms([&] { scoring_.run(); });
  epoch.quality = objective_.rate({metric_}, scoring_).front().quality;
  epoch.train_ms = propagation_.communicator->max(epoch.train_ms);
  return epoch;
}

void Trainer::accept_waiting() {
  if (waiting_.epoch > 0) std::swap(best_, waiting_);
  waiting_.epoch = 0;
}

bool Trainer::is_best(const Epoch& epoch) const {
  const auto held = best_.epoch > 0 ? history_[best_.epoch - 1].quality.valid : std::nullopt;
  const std::optional<double> now = epoch.quality.valid;
  if (!held || !now) return !held;
  // An order is perfect long before the probabilities are sound, so of two such the later is
  // better.
  if (is_ranking(metric_) && *now == 1) return true;
  return std::isnan(*held) || (metric_ == Metric::rmse ? *now < *held : *now > *held);
}

void Trainer::advance() {
  const Epoch& epoch = history_.emplace_back(run_epoch());
  accept_waiting();
  if (!is_best(epoch)) return;
  if (!all_finite(*context_, model_.parameters())) {
    throw Diverged(
        fmt::format("the weights are not finite after epoch {}; {}", epoch.number, advice()));
  }
  copy_all(*context_, waiting_.parameters, model_.parameters());
  waiting_.epoch = std::ssize(history_);
}

bool Trainer::is_done() const {
  if (std::ssize(history_) >= options_.epochs) return true;
  const Index best = std::max(best_.epoch, waiting_.epoch);
  if (options_.patience == 0 || best == 0) return false;
  const auto valid_of = [](const Epoch& epoch) { return epoch.quality.valid; };
  const auto held = valid_of(history_[best - 1]);
  const auto first_as_good =
      std::ranges::find(history_.begin(), history_.begin() + best - 1, held, valid_of);
  return (held ? history_.end() - first_as_good - 1 : std::ssize(history_) - best) >=
         options_.patience;
}

TrainResult Trainer::conclude() {
  copy_all(*context_, model_.parameters(), best_.parameters);
  scoring_.run();
  return {.weights = model_.to_weights(best_.parameters),
          .best = history_.at(best_.epoch - 1),
          .ratings = objective_.rate(fitting_metrics(readout(), metric_), scoring_),
          .history = history_,
          .epoch_ms = median_of(history_, &Epoch::train_ms),
          .evaluate_ms = median_of(history_, &Epoch::evaluate_ms),
          .skipped_steps = static_cast<Index>(read_loss_scale().skipped_steps)};
}

TrainResult Trainer::train(const std::function<void(const Epoch&)>& on_epoch) {
  try {
    while (!is_done() && !is_stopped_) {
      advance();
      if (on_epoch) on_epoch(history_.back());
    }
  } catch (const Diverged& error) {
    if (best_.epoch == 0) throw;
    throw Diverged(error.what(), std::make_shared<TrainResult>(conclude()));
  }
  accept_waiting();
  return conclude();
}

TrainState Trainer::state() const {
  const auto weights_of = [&](const Snapshot& snapshot) {
    return snapshot.epoch > 0 ? model_.to_weights(snapshot.parameters) : Weights();
  };
  return {.weights = model_.to_weights(model_.parameters()),
          .means = model_.to_weights(means_),
          .variances = model_.to_weights(variances_),
          .draws = *context_->download(draws_).data<Index>(),
          .steps = *context_->download(steps_).data<Index>(),
          .loss_scale = read_loss_scale(),
          .best = weights_of(best_),
          .waiting = weights_of(waiting_),
          .best_epoch = best_.epoch,
          .waiting_epoch = waiting_.epoch,
          .history = history_};
}

void Trainer::restore(const TrainState& state) {
  const Index kept = std::max(state.best_epoch, state.waiting_epoch);
  if (kept < 1 || kept > std::ssize(state.history)) {
    throw InputError("its best epoch is not among those that ran; start again with --overwrite");
  }
  model_.from_weights(state.weights, model_.parameters());
  model_.from_weights(state.means, means_);
  model_.from_weights(state.variances, variances_);
  if (state.best_epoch > 0) model_.from_weights(state.best, best_.parameters);
  if (state.waiting_epoch > 0) model_.from_weights(state.waiting, waiting_.parameters);
  context_->copy(draws_, Tensor::of(std::vector{state.draws}));
  context_->copy(steps_, Tensor::of(std::vector{state.steps}));
  if (loss_scale_) context_->copy(loss_scale_, tensor_of(state.loss_scale));
  best_.epoch = state.best_epoch;
  waiting_.epoch = state.waiting_epoch;
  history_ = state.history;
  epochs_run_ = std::ssize(history_);
}

}  // namespace vicinal
