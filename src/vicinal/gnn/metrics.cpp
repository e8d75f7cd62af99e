#include "vicinal/gnn/metrics.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/gnn/rater.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal {
namespace {

constexpr auto metric_names = std::to_array<std::string_view>(
    {"accuracy", "f1", "roc-auc", "rmse", "pr-auc", "mrr", "hits-at-1", "hits-at-3", "hits-at-10",
     "recall-at-20", "ndcg-at-20"});

std::optional<double> root_mean_square_error(const Answers& answers, Part part) {
  const ConstMatrix logits = answers.logits.matrix();
  const ConstMatrix values = answers.labels.matrix();
  double squares = 0;
  double cells = 0;
  for (Index row = 0; const Part its_part : answers.split.span<const Part>()) {
    for (Index c = 0; its_part == part && c < logits.columns; ++c, ++cells) {
      squares += std::pow(answers.readout.in_units(logits.row(row)[c], c) - values.row(row)[c], 2);
    }
    ++row;
  }
  return cells == 0 ? std::nullopt : std::optional(std::sqrt(squares / cells));
}

}  // namespace

Metric parse_metric(std::string_view name) {
  return parse_choice<Metric>("--metric", name, metric_names);
}

std::string_view name_of(Metric metric) {
  return name_of_choice(metric, metric_names);
}

Metric usual_metric(Task task) {
  if (task == Task::link) return Metric::roc_auc;
  if (task == Task::regression) return Metric::rmse;
  return task == Task::classes ? Metric::accuracy : Metric::f1;
}

void require_fit(Metric metric, Task task) {
  const bool fits = task == Task::link ? is_ranking(metric) || metric >= Metric::mrr
                                       : metric < Metric::mrr &&
                                             (metric == Metric::rmse) == (task == Task::regression);
  if (fits) return;
  throw InputError(fmt::format(
      "--metric {} cannot judge --task {}; use {}", name_of(metric), name_of(task),
      task == Task::regression ? "rmse"
      : task == Task::link     ? "roc-auc, pr-auc, mrr, hits-at-10, recall-at-20 or ndcg-at-20"
                               : "accuracy, f1, roc-auc or pr-auc"));
}

std::vector<Metric> fitting_metrics(const Readout& readout, Metric chosen) {
  std::vector metrics{chosen};
  if (readout.task == Task::regression) return metrics;
  if (readout.task == Task::link) {
    for (auto metric = Metric::roc_auc; metric <= Metric::ndcg_at_20;
         metric = static_cast<Metric>(static_cast<int>(metric) + 1)) {
      if (metric != Metric::rmse && metric != chosen) metrics.push_back(metric);
    }
    return metrics;
  }
  for (const Metric metric : {Metric::accuracy, Metric::f1, Metric::roc_auc, Metric::pr_auc}) {
    const bool is_telling =
        metric == Metric::accuracy || readout.task == Task::multilabel || readout.positive_class;
    if (is_telling && metric != chosen) metrics.push_back(metric);
  }
  return metrics;
}

Quality rate(Metric metric, const Answers& answers) {
  require_fit(metric, answers.readout.task);
  const Index nodes = answers.logits.rows();
  const Shape labels =
      answers.readout.task == Task::classes ? Shape{nodes} : answers.logits.shape();
  if (answers.labels.shape() != labels || answers.split.size() != nodes) {
    throw InputError(
        fmt::format("rating logits of {} needs labels of {} and a part of the split for each node",
                    to_string(answers.logits.shape()), to_string(labels)));
  }
  if (metric == Metric::rmse) {
    return Quality::of([&](Part part) { return root_mean_square_error(answers, part); });
  }
  Context host(Device::cpu());
  return Rater(host, metric, answers.readout, answers.labels, answers.split,
               answers.logits.columns())(answers.logits);
}

Index likeliest(const float* row, Index columns) {
  return std::max_element(row, row + columns) - row;
}

}  // namespace vicinal
