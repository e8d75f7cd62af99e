#include "vicinal/gnn/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/gnn/predict.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {
namespace {

Metric metric_for(const TrainOptions& options, const Objective& objective) {
  const Task task = objective.readout().task;
  if (options.metric) require_fit(*options.metric, task);
  if (options.patience > 0 && objective.size_of(Part::valid) == 0) {
    throw InputError(
        "--patience watches the validation part, but the split has none; mark some as valid");
  }
  return options.metric.value_or(objective.default_metric());
}

bool all_finite(Context& context, const std::vector<Tensor>& parameters) {
  return std::ranges::none_of(parameters, [&](const Tensor& parameter) {
    return find_not_finite(is_mapped(parameter.storage()) ? parameter : context.download(parameter))
        .has_value();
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

Trainer::Trainer(const DatasetShard& data, const TrainOptions& options)
    : Trainer(std::vector{ViewShard(data)}, options) {}

Trainer::Trainer(const std::vector<ViewShard>& views, const TrainOptions& options)
    : context_(&views.at(0).data.graph.context()),
      options_(validate(options)),
      learner_(std::make_shared<Learner>(views, options)),
      metric_(metric_for(options, learner_->objective())) {
  const Model& model = learner_->model();
  for (std::size_t place = 0; place < model.parameters().size(); ++place) {
    best_.parameters.push_back(model.zeros_like(place));
    waiting_.parameters.push_back(model.zeros_like(place));
  }
}

Trainer::Trainer(Context& context, const Dataset& data, const TrainOptions& options)
    : Trainer(shard_of({context, data.graph}, data), options) {}

Tensor Trainer::predict(const Dataset& data) const {
  return vicinal::predict(learner_->model(), shard_of({*context_, data.graph}, data),
                          {.precision = options_.precision})
      .outputs;
}

const Readout& Trainer::readout() const {
  return learner_->objective().readout();
}

std::string Trainer::advice() const {
  return fmt::format(
      "scale the features down, for instance with --normalize-features, {}or lower --lr",
      learner_->scales_loss() ? "use --precision bf16, whose range is wider, " : "");
}

Epoch Trainer::run_epoch() {
  Epoch epoch{.number = ++epochs_run_};
  // A step that overflowed is tried again at half the loss scale, so that no epoch is lost.
  for (bool is_taken = false; !is_taken;) {
    epoch.train_ms += context_->time_ms([&] { learner_->train(epoch.number); });
    epoch.loss = learner_->loss();
    if (!std::isfinite(epoch.loss)) {
      throw Diverged(fmt::format("the loss is not finite in epoch {}; {}", epoch.number, advice()));
    }
    const LossScale scale = learner_->loss_scale();
    if (scale.factor < 0x1p-14F) {
      throw Diverged(fmt::format("the gradients overflow fp16 at any scale in epoch {}; {}",
                                 epoch.number, advice()));
    }
    is_taken = scale.inverse != 0 || learner_->step_count() > 1;
  }
  const Stopwatch scoring;
  epoch.quality = learner_->objective().rate({metric_}, false).ratings.front().quality;
  epoch.evaluate_ms = scoring.milliseconds();
  epoch.train_ms = learner_->communicator().max(epoch.train_ms);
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
  // An order is perfect long before the probabilities are valid, so of two such the later is
  // better.
  if (is_ranking(metric_) && *now == 1) return true;
  return std::isnan(*held) || (metric_ == Metric::rmse ? *now < *held : *now > *held);
}

void Trainer::advance() {
  const Epoch& epoch = history_.emplace_back(run_epoch());
  accept_waiting();
  if (!is_best(epoch)) return;
  if (!all_finite(*context_, learner_->model().parameters())) {
    throw Diverged(
        fmt::format("the weights are not finite after epoch {}; {}", epoch.number, advice()));
  }
  copy_all(*context_, waiting_.parameters, learner_->model().parameters());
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
  copy_all(*context_, learner_->model().parameters(), best_.parameters);
  const Verdict verdict = learner_->objective().rate(fitting_metrics(readout(), metric_), true);
  return {.weights = learner_->model().to_weights(best_.parameters),
          .best = history_.at(best_.epoch - 1),
          .ratings = verdict.ratings,
          .history = history_,
          .epoch_ms = median_of(history_, &Epoch::train_ms),
          .evaluate_ms = median_of(history_, &Epoch::evaluate_ms),
          .skipped_steps = static_cast<Index>(learner_->loss_scale().skipped_steps),
          .decision = verdict.decision};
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
    return snapshot.epoch > 0 ? learner_->model().to_weights(snapshot.parameters) : Weights();
  };
  TrainState state = learner_->state();
  state.best = weights_of(best_);
  state.waiting = weights_of(waiting_);
  state.best_epoch = best_.epoch;
  state.waiting_epoch = waiting_.epoch;
  state.history = history_;
  return state;
}

void Trainer::restore(const TrainState& state) {
  const Index kept = std::max(state.best_epoch, state.waiting_epoch);
  if (kept < 1 || kept > std::ssize(state.history)) {
    throw InputError("its best epoch is not among those that ran; start again with --overwrite");
  }
  learner_->restore(state);
  if (state.best_epoch > 0) learner_->model().from_weights(state.best, best_.parameters);
  if (state.waiting_epoch > 0) learner_->model().from_weights(state.waiting, waiting_.parameters);
  best_.epoch = state.best_epoch;
  waiting_.epoch = state.waiting_epoch;
  history_ = state.history;
  epochs_run_ = std::ssize(history_);
}

}  // namespace vicinal
