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
  return options.metric.value_or(usual_metric(task));
}

/// The loss is a mean, so this starts each score's gradient at up to 16, whatever the graph's size.
Tensor first_loss_scale(Context& context, Index training_nodes) {
  const LossScale scale{
      static_cast<float>(16 * std::bit_floor(static_cast<std::uint64_t>(training_nodes)))};
  const auto floats = std::bit_cast<ScaleFloats>(scale);
  return context.to_device(
      Tensor::of(std::vector(floats.begin(), floats.end())).reshape({1, std::ssize(floats)}));
}

bool all_finite(Context& context, const std::vector<Tensor>& parameters) {
  return std::ranges::none_of(parameters, [&](const Tensor& parameter) {
    return find_not_finite(context.download(parameter)).has_value();
  });
}

/// A copy of the parameters after an epoch.
struct Snapshot {
  std::vector<Tensor> parameters;
  std::optional<Epoch> epoch;

  Snapshot(Context& context, const std::vector<Tensor>& like) {
    for (const Tensor& parameter : like) parameters.push_back(context.empty(parameter.layout()));
  }

  bool is_beaten_by(const Epoch& other, Metric metric) const {
    const std::optional<double> theirs = other.quality.valid;
    if (!epoch || !epoch->quality.valid) return true;
    const double mine = *epoch->quality.valid;
    return theirs &&
           (std::isnan(mine) || (metric == Metric::rmse ? *theirs < mine : *theirs > mine));
  }
};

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
      objective_(data),
      metric_(metric_for(options, objective_)),
      model_(*context_, architecture_of(options, features_of(data).columns(), data.classes),
             options.seed),
      features_(data,
                {.model = model_.architecture(),
                 .trains = true,
                 .drops = options.dropout > 0,
                 .dtype = storage_of(options.precision)},
                options.stream_features),
      propagation_(data.graph, model_.architecture(), options.tuning, true),
      ids_(context_->to_device(data.graph.ids())),
      loss_scale_(options.precision == Precision::fp16
                      ? first_loss_scale(*context_, objective_.size_of(Part::train))
                      : Tensor()),
      training_(build_training()),
      scoring_(build_scoring()) {
  features_.release();
}

Program Trainer::build_training() {
  OpGraph graph(*context_, options_.precision);
  const Tensor epochs = context_->zeros(DType::int64, {1});
  increment(graph.input(epochs));
  const Dropout mask{.rate = options_.dropout,
                     .key = random_key(options_.seed, RandomUse::dropout),
                     .step = epochs.data<Index>(),
                     .ids = ids_.data<NodeId>()};
  const Model::Outputs outputs = model_.forward(propagation_, features_.input_to(graph),
                                                Noise{mask, options_.attention_dropout});
  Loss loss = objective_.loss(outputs.scores);
  if (loss_scale_) loss.gradient = multiply(loss.gradient, graph.input(loss_scale_.slice(1, 0, 1)));

  std::vector<Value> sums = gradients(outputs.scores, loss.gradient, outputs.trained);
  sums.push_back(loss.mean);
  sums = all_reduce(propagation_.communicator, sums);
  const Value total_loss = sums.back();
  sums.pop_back();

  // Adam counts only the steps that it takes.
  const Value steps = graph.input(loss_scale_ ? context_->zeros(DType::int64, {1}) : epochs);
  const Value scale = loss_scale_ ? graph.input(loss_scale_) : Value();
  if (scale) increment(steps, scale, sums);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    adam_update(outputs.trained[i], sums[i], steps, options_.adam, scale);
  }
  return {graph, {total_loss}};
}

Program Trainer::build_scoring() {
  OpGraph graph(*context_, options_.precision);
  const Value scores = model_.forward(propagation_, features_.input_to(graph)).scores;
  return {graph, objective_.evidence(scores), training_.arena()};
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

TrainResult Trainer::conclude(std::vector<Epoch> history, const Epoch& best,
                              const std::vector<Tensor>& kept) {
  copy_all(*context_, model_.parameters(), kept);
  scoring_.run();
  const auto metrics =
      fitting_metrics(readout().task, model_.architecture().widths.back(), metric_);
  TrainResult result{.weights = model_.to_weights(kept),
                     .best = best,
                     .ratings = objective_.rate(metrics, scoring_),
                     .history = std::move(history),
                     .skipped_steps = static_cast<Index>(read_loss_scale().skipped_steps)};
  result.epoch_ms = median_of(result.history, &Epoch::train_ms);
  result.evaluate_ms = median_of(result.history, &Epoch::evaluate_ms);
  return result;
}

TrainResult Trainer::train(const std::function<void(const Epoch&)>& on_epoch) {
  // Only the next epoch's loss shows that an epoch's weights are sound. Until then they wait.
  Snapshot best(*context_, model_.parameters());
  Snapshot waiting(*context_, model_.parameters());
  const auto accept_waiting = [&] {
    if (waiting.epoch) std::swap(best, waiting);
    waiting.epoch.reset();
  };
  std::vector<Epoch> history;
  try {
    for (Index stale = 0; std::ssize(history) < options_.epochs;) {
      const Epoch& epoch = history.emplace_back(run_epoch());
      accept_waiting();
      if (on_epoch) on_epoch(epoch);
      if (best.is_beaten_by(epoch, metric_)) {
        if (!all_finite(*context_, model_.parameters())) {
          throw Diverged(
              fmt::format("the weights are not finite after epoch {}; {}", epoch.number, advice()));
        }
        copy_all(*context_, waiting.parameters, model_.parameters());
        waiting.epoch = epoch;
        stale = 0;
      } else if (++stale == options_.patience) {
        break;
      }
    }
  } catch (const Diverged& error) {
    if (!best.epoch) throw;
    throw Diverged(error.what(), std::make_shared<TrainResult>(
                                     conclude(std::move(history), *best.epoch, best.parameters)));
  }
  accept_waiting();
  return conclude(std::move(history), best.epoch.value_or(Epoch{}), best.parameters);
}

}  // namespace vicinal
