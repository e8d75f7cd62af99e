#include "vicinal/gnn/trainer.hpp"

#include <cmath>
#include <vector>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/program/gradients.hpp"

namespace vicinal {
namespace {

/// Also checks what the kernels rely on: each node in a part has one of the classes.
std::array<Index, part_count> count_parts(const DatasetShare& data) {
  const Index nodes = data.graph.nodes();
  if (features_of(data).rows() != nodes || data.labels.size() != nodes ||
      data.split.size() != nodes) {
    throw InputError(
        fmt::format("training needs features, a label and a part of the split for each "
                    "of {} nodes, but has {}, {} and {}",
                    nodes, features_of(data).rows(), data.labels.size(), data.split.size()));
  }
  const auto labels = data.labels.span<const std::int32_t>();
  const auto split = data.split.span<const Part>();
  std::array<Index, part_count> sizes{};
  for (Index node = 0; node < nodes; ++node) {
    if (split[node] == Part::none) continue;
    if (labels[node] < 0 || labels[node] >= data.classes) {
      throw InputError(
          fmt::format("node {} is in the split, but its label {} is not one of the {} "
                      "classes",
                      data.graph.id_of(node), labels[node], data.classes));
    }
    ++sizes.at(static_cast<std::size_t>(split[node]));
  }
  for (Index& size : sizes) size = data.graph.communicator().sum(size);
  if (sizes.front() == 0) throw InputError("the split has no training nodes; mark some as train");
  return sizes;
}

}  // namespace

TrainOptions validate(const TrainOptions& options) {
  const auto require = [](bool holds, const char* option, auto value, const char* rule) {
    if (!holds) throw InputError(fmt::format("{} is {}, but must be {}", option, value, rule));
  };
  const AdamOptions& adam = options.adam;
  require(options.layers >= 1 && options.layers <= most_layers, "--layers", options.layers,
          "from 1 to 1024");
  require(options.hidden >= 1, "--hidden", options.hidden, "1 or more");
  require(options.epochs >= 1, "--epochs", options.epochs, "1 or more");
  require(options.dropout >= 0 && options.dropout < 1, "--dropout", options.dropout,
          "from 0 to under 1");
  require(adam.rate > 0 && adam.rate <= 1e6, "--rate", adam.rate, "above 0, up to a million");
  require(adam.weight_decay >= 0 && adam.weight_decay <= 1e6, "--weight-decay", adam.weight_decay,
          "from 0 to a million");
  return options;
}

std::vector<Index> widths_of(const TrainOptions& options, Index features, Index classes) {
  std::vector<Index> widths(options.layers + 1, options.hidden);
  widths.front() = features;
  widths.back() = classes;
  return widths;
}

Trainer::Trainer(const DatasetShare& data, const TrainOptions& options)
    : communicator_(data.graph.shared_communicator()),
      context_(&data.graph.context()),
      options_(validate(options)),
      part_sizes_(count_parts(data)),
      model_(*context_, widths_of(options, features_of(data).columns(), data.classes),
             options.seed),
      features_(data, {.widths = model_.widths(), .trains = true, .drops = options.dropout > 0},
                options.stream_features),
      plan_(std::make_shared<AggregatePlan>(
          data.graph, AggregateOptions{.reduce = Reduce::gcn,
                                       .tuning = options.tuning,
                                       .width = widest_aggregation(model_.widths())})),
      ids_(context_->to_device(data.graph.ids())),
      labels_(context_->to_device(data.labels)),
      split_(context_->to_device(data.split)),
      training_(build_training()),
      scoring_(build_scoring()) {}

Program Trainer::build_training() {
  OpGraph graph(*context_);
  const Tensor counter = context_->zeros(DType::int64, {1});
  const Value step = graph.input(counter);
  increment(step);
  const Dropout mask{.rate = options_.dropout,
                     .key = random_key(options_.seed, RandomUse::dropout),
                     .step = counter.data<Index>(),
                     .ids = ids_.data<NodeId>()};
  const auto [scores, parameters] = model_.forward(plan_, features_.input_to(graph), mask);
  const Loss loss =
      cross_entropy(scores, {graph.input(labels_), graph.input(split_)}, part_sizes_.front());
  std::vector<Value> sums = gradients(scores, loss.gradient, parameters);
  sums.push_back(loss.mean);
  sums = all_reduce(communicator_, sums);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    adam_update(parameters[i], sums[i], step, options_.adam);
  }
  return {graph, {sums.back()}};
}

Program Trainer::build_scoring() {
  OpGraph graph(*context_);
  const Value scores = model_.forward(plan_, features_.input_to(graph)).scores;
  const Value correct = count_correct(scores, {graph.input(labels_), graph.input(split_)});
  return {graph, {correct}, training_.arena()};
}

Epoch Trainer::run_epoch() {
  Epoch epoch{.number = ++epochs_run_};
  epoch.train_ms = context_->time_ms([&] { training_.run(); });
  context_->copy(host_loss_, training_.result(0));
  epoch.loss = *host_loss_.data<float>();
  if (!std::isfinite(epoch.loss)) {
    throw Error(
        fmt::format("the loss is not finite in epoch {}; scale the features down, for "
                    "instance with --normalize-features, or lower --rate",
                    epoch.number));
  }
  epoch.evaluate_ms = context_->time_ms([&] { scoring_.run(); });
  context_->copy(host_counts_, scoring_.result(0));
  for (Index& count : host_counts_.span<Index>()) count = communicator_->sum(count);
  epoch.train_ms = communicator_->max(epoch.train_ms);
  epoch.accuracy = Accuracy::of(host_counts_.span<const Index>(), part_sizes_);
  return epoch;
}

TrainResult Trainer::train(const std::function<void(const Epoch&)>& on_epoch) {
  const std::vector<Tensor>& parameters = model_.parameters();
  std::vector<Tensor> kept;
  kept.reserve(parameters.size());
  for (const Tensor& parameter : parameters) kept.push_back(context_->empty(parameter.layout()));

  TrainResult result{};
  std::vector<double> train_times;
  std::vector<double> evaluate_times;
  for (Index done = 0; done < options_.epochs; ++done) {
    result.last = run_epoch();
    const std::optional<double> valid = result.last.accuracy.valid;
    if (!valid || valid > result.best.accuracy.valid) {
      result.best = result.last;
      for (std::size_t i = 0; i < kept.size(); ++i) context_->copy(kept[i], parameters[i]);
    }
    train_times.push_back(result.last.train_ms);
    evaluate_times.push_back(result.last.evaluate_ms);
    if (on_epoch) on_epoch(result.last);
  }
  result.weights = model_.to_weights(kept);
  result.epoch_ms = median(train_times);
  result.evaluate_ms = median(evaluate_times);
  return result;
}

}  // namespace vicinal
