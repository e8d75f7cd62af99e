#include "vicinal/gnn/objective.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/gnn/requirements.hpp"

namespace vicinal {
namespace {

/// Also checks what the kernels rely on.
std::array<Index, part_count> count_parts(const DatasetShare& data) {
  const Index nodes = data.graph.nodes();
  const Shape wanted = data.task == Task::classes ? Shape{nodes} : Shape{nodes, data.classes};
  if (features_of(data).rows() != nodes || data.labels.shape() != wanted ||
      data.split.size() != nodes) {
    throw InputError(fmt::format(
        "training needs features, labels and a part of the split for each of {} nodes, but has {}, "
        "{} and {}",
        nodes, features_of(data).rows(), to_string(data.labels.shape()), data.split.size()));
  }
  const auto split = data.split.span<const Part>();
  const auto* classes = data.task == Task::classes ? data.labels.data<std::int32_t>() : nullptr;
  std::array<Index, part_count> sizes{};
  for (Index node = 0; node < nodes; ++node) {
    if (split[node] == Part::none) continue;
    if (classes != nullptr ? classes[node] < 0 || classes[node] >= data.classes
                           : !is_labelled(data.labels, node)) {
      throw InputError(fmt::format(
          "node {} is in the split, but its label is missing or not one of the {} classes",
          data.graph.id_of(node), data.classes));
    }
    ++sizes.at(static_cast<std::size_t>(split[node]));
  }
  for (Index& size : sizes) size = data.graph.communicator().sum(size);
  if (sizes.front() == 0) throw InputError("the split has no training nodes; mark some as train");
  return sizes;
}

/// For each column, the mean of `term(column, label)` over the training nodes of all ranks.
std::vector<double> training_means(const DatasetShare& data, Index count, const auto& term) {
  const ConstMatrix labels = data.labels.matrix();
  std::vector<double> sums(labels.columns);
  for (Index node = 0; const Part part : data.split.span<const Part>()) {
    for (Index c = 0; part == Part::train && c < labels.columns; ++c) {
      sums[c] += term(c, labels.row(node)[c]);
    }
    ++node;
  }
  std::vector<double> means(sums.size());
  for (std::size_t i = 0; const double sum : data.graph.communicator().all_gather(sums)) {
    means[i++ % means.size()] += sum / static_cast<double>(count);
  }
  return means;
}

ClassCounts count_classes_on_all_ranks(const DatasetShare& data) {
  const ClassCounts mine = count_training_classes(data.task, data.classes, data.labels, data.split);
  if (mine.empty()) return {};
  ClassCounts counts(mine.size());
  for (std::size_t i = 0; const Index count : data.graph.communicator().all_gather(mine)) {
    counts[i++ % counts.size()] += count;
  }
  return counts;
}

/// Each row's class's weight, over the mean of those in training, so that the loss is torch's.
Tensor weights_of_rows(const Tensor& labels, const ClassCounts& counts,
                       const std::vector<float>& weights) {
  double total = 0;
  for (std::size_t i = 0; i < counts.size() && weights.size() == counts.size(); ++i) {
    total += static_cast<double>(counts[i]) * weights[i];
  }
  if (labels.dtype() != DType::int32 || !(total > 0)) {
    throw InputError("--class-weights needs a weight for each class, and one above 0 in training");
  }
  const double mean = total / static_cast<double>(std::reduce(counts.begin(), counts.end()));
  Tensor rows = Tensor::host(DType::float32, {labels.size(), 1});
  std::ranges::transform(labels.span<const std::int32_t>(), rows.data<float>(), [&](Index label) {
    return label >= 0 && label < std::ssize(weights) ? static_cast<float>(weights[label] / mean)
                                                     : 0;
  });
  return rows;
}

Readout readout_of(const DatasetShare& data, Index training_nodes) {
  Readout readout{data.task};
  if (data.task != Task::regression) return readout;
  const auto means =
      training_means(data, training_nodes, [](Index, double label) { return label; });
  const auto variances = training_means(
      data, training_nodes, [&](Index c, double label) { return std::pow(label - means[c], 2); });
  for (std::size_t c = 0; c < means.size(); ++c) {
    const auto deviation = static_cast<float>(std::sqrt(variances[c]));
    readout.means.push_back(static_cast<float>(means[c]));
    // A target that is constant but for the rounding of its mean keeps its units.
    readout.scales.push_back(deviation > 1e-9 * std::abs(means[c]) ? deviation : 1);
  }
  return readout;
}

Tensor standardized(const Tensor& labels, const Readout& readout) {
  if (readout.task != Task::regression) return labels;
  Tensor result = Tensor::host(DType::float32, labels.shape());
  const auto values = result.span<float>();
  for (std::size_t i = 0; const float label : labels.span<const float>()) {
    const std::size_t column = i % readout.means.size();
    values[i++] = (label - readout.means[column]) / readout.scales[column];
  }
  return result;
}

}  // namespace

Objective::Objective(const DatasetShare& data, ScoredNodes scored, const TrainOptions& options)
    : graph_(data.graph),
      scored_(std::move(scored)),
      part_sizes_(count_parts(data)),
      class_counts_(count_classes_on_all_ranks(data)),
      host_labels_(scored_.pick(data.labels)),
      host_split_(scored_.pick(data.split)),
      readout_(readout_of(data, size_of(Part::train))),
      labels_(graph_.context().to_device(standardized(host_labels_, readout_))),
      split_(graph_.context().to_device(host_split_)) {
  if (const auto positive = options.positive_class) {
    require_option(data.task == Task::classes && *positive >= 0 && *positive < data.classes,
                   "--positive-class", *positive, "one of the classes");
  }
  if (!options.class_weights.empty()) {
    row_weights_ = graph_.context().to_device(
        weights_of_rows(host_labels_, class_counts_, options.class_weights));
  }
  if (data.task == Task::classes) {
    readout_.positive_class = options.positive_class ? options.positive_class
                                                     : usual_positive_class(class_counts_, false);
    return;
  }
  std::vector<float> units = readout_.scales;
  units.resize(data.classes, 1);
  // Relative to the largest, so that no square leaves the range of a float.
  largest_unit_ = std::ranges::max(units);
  for (float& unit : units) unit /= largest_unit_;
  units_ = graph_.context().to_device(Tensor::of(units).reshape({1, data.classes}));
}

Targets Objective::targets_in(OpGraph& graph) const {
  return {graph.input(labels_), graph.input(split_)};
}

Value Objective::pick(Value scores) const {
  const Value wide = scored_.pick(scores);
  const Value stored = before_cast(wide);
  return scores_as_stored(readout_.task, stored.dtype()) ? stored : wide;
}

Loss Objective::loss(Value scores) const {
  Targets targets = targets_in(scores.graph());
  if (row_weights_) targets.weights = scores.graph().input(row_weights_);
  const Index rows = size_of(Part::train);
  if (readout_.task == Task::classes) return cross_entropy(scores, targets, rows);
  return value_loss(readout_.task == Task::multilabel ? Penalty::logistic : Penalty::squared,
                    scores, targets, rows);
}

std::vector<Value> Objective::evidence(Value scores) const {
  const Targets targets = targets_in(scores.graph());
  if (readout_.task == Task::classes) return {scores, count_correct(scores, targets)};
  const auto sum = [&](Measure measure) {
    return tally(measure, scores, targets, scores.graph().input(units_));
  };
  if (readout_.task == Task::regression) return {scores, sum(Measure::squared_error)};
  return {scores, sum(Measure::hits), sum(Measure::claims_and_truths)};
}

Quality Objective::usual_quality(const Program& program) const {
  const Task task = readout_.task;
  const Tensor first = graph_.context().download(program.result(1));
  const Tensor second =
      task == Task::multilabel ? graph_.context().download(program.result(2)) : Tensor();
  return Quality::of([&](Part part) -> std::optional<double> {
    const auto total = [&](const Tensor& sums) {
      const auto i = static_cast<Index>(part);
      return graph_.communicator().sum(task == Task::classes
                                           ? static_cast<double>(sums.data<Index>()[i])
                                           : sums.data<float>()[i]);
    };
    const double whole = second ? total(second) / 2 : static_cast<double>(size_of(part));
    if (whole == 0) return std::nullopt;
    const double mean = total(first) / whole;
    return task == Task::regression
               ? largest_unit_ * std::sqrt(mean / static_cast<double>(labels_.columns()))
               : mean;
  });
}

std::vector<Rating> Objective::rate(const std::vector<Metric>& metrics,
                                    const Program& program) const {
  std::optional<Answers> answers;
  std::vector<Rating> ratings;
  for (const Metric metric : metrics) {
    if (metric == usual_metric(readout_.task)) {
      ratings.push_back({metric, usual_quality(program)});
      continue;
    }
    if (!answers) {
      const Tensor scores = graph_.context().download(program.result(0));
      answers = {readout_, scored_.collect(convert(scores, DType::float32)),
                 scored_.collect(host_labels_), scored_.collect(host_split_)};
    }
    Communicator& communicator = graph_.communicator();
    ratings.push_back(
        {metric, communicator.broadcast(communicator.rank() == 0 ? vicinal::rate(metric, *answers)
                                                                 : Quality())});
  }
  return ratings;
}

}  // namespace vicinal
