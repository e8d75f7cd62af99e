// Labels as an objective: on nodes, edges or graphs.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/gnn/objective.hpp"
#include "vicinal/gnn/rater.hpp"
#include "vicinal/gnn/reach.hpp"
#include "vicinal/gnn/threshold.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/nn/requirements.hpp"

namespace vicinal {
namespace {

void require_a_row_for_each_node(const DatasetShard& data) {
  const Index nodes = data.graph.nodes();
  const Shape wanted = data.task == Task::classes ? Shape{nodes} : Shape{nodes, data.classes};
  if (features_of(data).rows() != nodes || data.labels.shape() != wanted ||
      data.split.size() != nodes) {
    throw InputError(fmt::format(
        "training needs features, labels and a part of the split for each of {} nodes, but has {}, "
        "{} and {}",
        nodes, features_of(data).rows(), to_string(data.labels.shape()), data.split.size()));
  }
}

/// With the labels and the split of all that this rank scores.
DatasetShard scored_in(std::span<const ViewShard> views, Level level) {
  std::vector<Tensor> labels;
  std::vector<Tensor> splits;
  for (const ViewShard& view : views) {
    if (level == Level::nodes) require_a_row_for_each_node(view.data);
    if (!view.scores()) continue;
    labels.push_back(view.data.labels);
    splits.push_back(view.data.split);
  }
  DatasetShard all = views.front().data;
  all.labels = join_rows(labels);
  all.split = join_rows(splits);
  all.features.reset();
  return all;
}

/// Also checks what the kernels rely on.
std::array<Index, part_count> count_parts(const DatasetShard& data, Level level) {
  const auto split = data.split.span<const Part>();
  const auto* classes = data.task == Task::classes ? data.labels.data<std::int32_t>() : nullptr;
  std::array<Index, part_count> sizes{};
  for (Index row = 0; row < std::ssize(split); ++row) {
    if (split[row] == Part::none) continue;
    if (classes != nullptr ? classes[row] < 0 || classes[row] >= data.classes
                           : !is_labelled(data.labels, row)) {
      throw InputError(fmt::format(
          "{} {} is in the split, but its label is missing or not one of the {} classes",
          noun_of(level), level == Level::nodes ? data.graph.id_of(row % data.graph.nodes()) : row,
          data.classes));
    }
    ++sizes.at(static_cast<std::size_t>(split[row]));
  }
  for (Index& size : sizes) size = data.graph.communicator().sum(size);
  if (sizes.front() > 0) return sizes;
  throw InputError(
      fmt::format("the split has no training {}s; mark some as train", noun_of(level)));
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

class LabelObjective final : public Objective {
 public:
  LabelObjective(std::span<const ViewShard> views, const TrainOptions& options)
      : scored_(scored_in(views, options.model.level)),
        class_weights_(options.class_weights),
        is_sampled_(!options.fanouts.empty()) {
    const Task task = scored_.task;
    part_sizes_ = count_parts(scored_, options.model.level);
    class_counts_ = count_classes_on_all_ranks(scored_);
    readout_ = readout_of(scored_, size_of(Part::train));
    form_ = training_form(options, task);
    form_.training_rows =
        ceil_div(size_of(Part::train), std::ranges::count_if(views, &ViewShard::trains));
    if (options.model.level == Level::nodes && views.size() == 1) {
      if (!is_sampled_) {
        training_reach_ = {scored_.graph, rows_up_to(scored_.split, Part::train), options.prunes};
      }
      scoring_reach_ = {scored_.graph, rows_up_to(scored_.split, Part::test), options.prunes};
    }
    form_.training_hops = training_reach_.hops();
    form_.scoring_hops = scoring_reach_.hops();
    if (const auto positive = options.positive_class) {
      require_option(task == Task::classes && *positive >= 0 && *positive < scored_.classes,
                     "--positive-class", *positive, "one of the classes");
    }
    if (task == Task::classes) {
      readout_.positive_class = options.positive_class ? options.positive_class
                                                       : usual_positive_class(class_counts_, false);
    }
    if (std::ranges::count_if(views, &ViewShard::scores) == 1) {
      prepare_rater(options.metric.value_or(default_metric()));
    }
    if (task == Task::classes) return;
    std::vector<float> units = readout_.scales;
    units.resize(scored_.classes, 1);
    // Relative to the largest, so that no square leaves the range of a float.
    largest_unit_ = std::ranges::max(units);
    for (float& unit : units) unit /= largest_unit_;
    units_ = Tensor::of(units).reshape({1, scored_.classes});
  }

  Index scored_nodes() const override {
    return form_.scoring_hops ? scoring_reach_.size() : training_reach_.size();
  }
  Metric default_metric() const override { return suited_metric(readout_.task, class_counts_); }

  void bind(const ViewShard& view, const nn::Training& training,
            Bindings& bindings) const override {
    Context& context = bindings.context();
    const auto bind_rated = [&](const nn::Training::Rated& rated, const Reach& reach,
                                const char* name) {
      if (rated.pruning) reach.bind(*rated.pruning, view, name, bindings);
      if (bindings.has(rated.targets.labels)) return;
      const auto [labels, weights] = targets_for(reach.pick(view.data.labels));
      bindings.bind(rated.targets.labels, context.to_device(labels));
      bindings.bind(rated.targets.split, context.to_device(reach.pick(view.data.split)));
      if (rated.targets.weights) bindings.bind(rated.targets.weights, context.to_device(weights));
    };
    if (!is_sampled_) bind_rated(training.trained, training_reach_, "trained");
    bind_rated(training.scored, scoring_reach_, "scored");
    if (training.units) bindings.bind(training.units, context.to_device(units_));
  }

  std::pair<Tensor, Tensor> targets_for(const Tensor& labels) const override {
    return {standardized(labels, readout_),
            form_.weighs_rows ? weights_of_rows(labels, class_counts_, class_weights_) : Tensor()};
  }

  void score_with(std::span<const ViewShard> views, const OutputsOf& outputs_of,
                  const Tensor& /*relation_vectors*/) override {
    scorings_.clear();
    rater_.reset();
    scoring_reach_ = Reach(rows_up_to(scored_.split, Part::test));
    for (const ViewShard& view : views) {
      if (!view.scores()) continue;
      std::vector<NodeId> items = rows_up_to(view.data.split, Part::test);
      for (NodeId& item : items) {
        item = view.items.empty() ? static_cast<NodeId>(view.data.graph.id_of(item))
                                  : view.items[item];
      }
      host_logits_.push_back(outputs_of(view, std::move(items)));
    }
  }

  void add_scoring(const ViewShard& /*view*/, Executable scoring,
                   const Tensor& /*relation_vectors*/) override {
    scorings_.push_back(std::move(scoring));
  }

  const Executable& scoring() const override { return scorings_.front(); }

  /// The task's usual metric is summed on each rank's device. Without a rater, the others take all
  /// logits to the host.
  Verdict rate(const std::vector<Metric>& metrics, bool decides) const override {
    if (rater_ && !decides && metrics == std::vector{rater_->metric()}) {
      scoring().run();
      return {{{rater_->metric(), (*rater_)(scoring().result(0))}}};
    }
    const auto is_summed = [&](Metric metric) {
      return host_logits_.empty() && metric == usual_metric(readout_.task);
    };
    decides = decides && readout_.positive_class;
    const bool needs_logits = decides || !std::ranges::all_of(metrics, is_summed);
    Context& context = scored_.graph.context();
    Communicator& communicator = scored_.graph.communicator();
    Sums sums{};
    std::vector<Tensor> logits;
    logits.reserve(host_logits_.size());
    for (const auto& compute : host_logits_) logits.push_back(compute());
    for (const Executable& scoring : scorings_) {
      scoring.run();
      add_sums(scoring, sums);
      if (needs_logits) {
        logits.push_back(convert(context.download(scoring.result(0)), DType::float32));
      }
    }
    const auto collect = [&](const Tensor& rows) {
      return communicator.size() == 1 ? rows : stack_rows(communicator, rows);
    };
    Answers answers{readout_};
    if (needs_logits) {
      answers = {readout_, collect(join_rows(logits)), collect(scoring_reach_.pick(scored_.labels)),
                 collect(scoring_reach_.pick(scored_.split))};
    }
    const bool is_first = communicator.rank() == 0;
    Verdict verdict;
    for (const Metric metric : metrics) {
      verdict.ratings.push_back(
          {metric, is_summed(metric) ? usual_quality(sums)
                                     : communicator.broadcast(
                                           is_first ? vicinal::rate(metric, answers) : Quality())});
    }
    if (decides && is_first) verdict.decision = choose_threshold(answers);
    return verdict;
  }

 private:
  using Sums = std::array<std::array<double, part_count>, 2>;

  void prepare_rater(Metric metric) {
    require_fit(metric, readout_.task);
    if (metric == usual_metric(readout_.task) || scored_.graph.communicator().size() > 1) return;
    rater_.emplace(scored_.graph.context(), metric, readout_, scoring_reach_.pick(scored_.labels),
                   scoring_reach_.pick(scored_.split), scored_.classes);
  }

  void add_sums(const Executable& scoring, Sums& sums) const {
    for (int which = 0; which < (readout_.task == Task::multilabel ? 2 : 1); ++which) {
      const Tensor own = scored_.graph.context().download(scoring.result(1 + which));
      for (int part = 0; part < part_count; ++part) {
        sums.at(which).at(part) += readout_.task == Task::classes
                                       ? static_cast<double>(own.data<Index>()[part])
                                       : own.data<float>()[part];
      }
    }
  }

  Quality usual_quality(const Sums& sums) const {
    return Quality::of([&](Part part) -> std::optional<double> {
      const auto total = [&](int which) {
        return scored_.graph.communicator().sum(sums.at(which).at(static_cast<int>(part)));
      };
      const double whole =
          readout_.task == Task::multilabel ? total(1) / 2 : static_cast<double>(size_of(part));
      if (whole == 0) return std::nullopt;
      const double mean = total(0) / whole;
      return readout_.task == Task::regression
                 ? largest_unit_ * std::sqrt(mean / static_cast<double>(scored_.classes))
                 : mean;
    });
  }

  DatasetShard scored_;
  std::vector<float> class_weights_;
  bool is_sampled_;
  ClassCounts class_counts_;
  Reach training_reach_;
  Reach scoring_reach_;
  Tensor units_;
  float largest_unit_ = 1;
  std::vector<Executable> scorings_;
  std::optional<Rater> rater_;
  std::vector<std::function<Tensor()>> host_logits_;
};

}  // namespace

std::vector<NodeId> rows_up_to(const Tensor& split, Part last) {
  const auto parts = split.span<const Part>();
  return rows_where(std::ssize(parts),
                    [&](Index row) { return parts[row] != Part::none && parts[row] <= last; });
}

nn::TrainingForm training_form(const TrainOptions& options, Task task) {
  return {.loss = task == Task::classes      ? LossKind::cross_entropy
                  : task == Task::multilabel ? LossKind::logistic
                                             : LossKind::squared,
          .noise = {{options.dropout, random_key(options.seed, RandomUse::dropout)},
                    options.attention_dropout},
          .adam = options.adam,
          .embedding_lr = options.embedding_lr,
          .weighs_rows = !options.class_weights.empty()};
}

std::unique_ptr<Objective> label_objective(std::span<const ViewShard> views,
                                           const TrainOptions& options) {
  return std::make_unique<LabelObjective>(views, options);
}

}  // namespace vicinal
