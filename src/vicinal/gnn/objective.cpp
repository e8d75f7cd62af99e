#include "vicinal/gnn/objective.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/rows.hpp"
#include "vicinal/nn/requirements.hpp"

namespace vicinal {
namespace {

/// Also checks what the kernels rely on.
std::array<Index, part_count> count_parts(const DatasetShard& data) {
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
std::vector<double> training_means(const DatasetShard& data, Index count, const auto& term) {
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

ClassCounts count_classes_on_all_ranks(const DatasetShard& data) {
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
  Tensor rows = Tensor::host(DType::float32, {labels.size()});
  std::ranges::transform(labels.span<const std::int32_t>(), rows.data<float>(), [&](Index label) {
    return label >= 0 && label < std::ssize(weights) ? static_cast<float>(weights[label] / mean)
                                                     : 0;
  });
  return rows;
}

Readout readout_of(const DatasetShard& data, Index training_nodes) {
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

Tensor rows_in_split(const Tensor& split) {
  std::vector<NodeId> rows;
  for (NodeId row = 0; const Part part : split.span<const Part>()) {
    if (part != Part::none) rows.push_back(row);
    ++row;
  }
  return Tensor::of(rows);
}

}  // namespace

nn::TrainingForm training_form(const TrainOptions& options, Task task) {
  return {.loss = task == Task::classes      ? LossKind::cross_entropy
                  : task == Task::multilabel ? LossKind::logistic
                                             : LossKind::squared,
          .noise = {{options.dropout, random_key(options.seed, RandomUse::dropout)},
                    options.attention_dropout},
          .adam = options.adam,
          .weighs_rows = !options.class_weights.empty()};
}

Objective::Objective(const DatasetShard& data, const TrainOptions& options)
    : graph_(data.graph),
      part_sizes_(count_parts(data)),
      class_counts_(count_classes_on_all_ranks(data)),
      form_(training_form(options, data.task)),
      readout_(readout_of(data, size_of(Part::train))),
      outputs_(data.classes) {
  form_.training_rows = size_of(Part::train);
  form_.picks_rows =
      scores_split_alone(std::reduce(part_sizes_.begin(), part_sizes_.end()), graph_.all_nodes());
  if (form_.picks_rows) picked_rows_ = rows_in_split(data.split);
  labels_ = pick(data.labels);
  split_ = pick(data.split);
  if (const auto positive = options.positive_class) {
    require_option(data.task == Task::classes && *positive >= 0 && *positive < data.classes,
                   "--positive-class", *positive, "one of the classes");
  }
  if (form_.weighs_rows) {
    row_weights_ = weights_of_rows(labels_, class_counts_, options.class_weights);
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
  units_ = Tensor::of(units).reshape({1, data.classes});
}

Tensor Objective::pick(const Tensor& rows) const {
  return form_.picks_rows ? take_rows(rows, picked_rows_) : rows;
}

Tensor Objective::collect(const Tensor& picked) const {
  Communicator& communicator = graph_.communicator();
  if (!form_.picks_rows || communicator.size() == 1) return graph_.collect(picked);
  return stack_rows(communicator, picked);
}

void Objective::bind(const nn::Training& training, Bindings& bindings) const {
  Context& context = graph_.context();
  const auto give = [&](ir::Value input, const Tensor& tensor) {
    if (input) bindings.bind(input, context.to_device(tensor));
  };
  give(training.targets.labels, standardized(labels_, readout_));
  give(training.targets.split, split_);
  give(training.targets.weights, row_weights_);
  give(training.units, units_);
  if (!form_.picks_rows) return;
  std::vector<NodeId> places(scored_nodes());
  std::iota(places.begin(), places.end(), 0);
  const EdgeList picks{context.to_device(picked_rows_), context.to_device(Tensor::of(places)),
                       graph_.nodes(), scored_nodes()};
  bindings.bind(training.picker, std::make_shared<const Topology>(context, picks));
}

Quality Objective::usual_quality(const Executable& scoring) const {
  const Task task = readout_.task;
  const Tensor first = graph_.context().download(scoring.result(1));
  const Tensor second =
      task == Task::multilabel ? graph_.context().download(scoring.result(2)) : Tensor();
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
               ? largest_unit_ * std::sqrt(mean / static_cast<double>(outputs_))
               : mean;
  });
}

std::vector<Rating> Objective::rate(const std::vector<Metric>& metrics,
                                    const Executable& scoring) const {
  std::optional<Answers> answers;
  std::vector<Rating> ratings;
  for (const Metric metric : metrics) {
    if (metric == usual_metric(readout_.task)) {
      ratings.push_back({metric, usual_quality(scoring)});
      continue;
    }
    if (!answers) {
      const Tensor logits = graph_.context().download(scoring.result(0));
      answers = {readout_, collect(convert(logits, DType::float32)), collect(labels_),
                 collect(split_)};
    }
    Communicator& communicator = graph_.communicator();
    ratings.push_back(
        {metric, communicator.broadcast(communicator.rank() == 0 ? vicinal::rate(metric, *answers)
                                                                 : Quality())});
  }
  return ratings;
}

}  // namespace vicinal
