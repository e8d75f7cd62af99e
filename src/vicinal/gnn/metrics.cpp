#include "vicinal/gnn/metrics.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/core/radix_sort.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal {
namespace {

constexpr auto metric_names = std::to_array<std::string_view>(
    {"accuracy", "f1", "roc-auc", "rmse", "pr-auc", "mrr", "hits-at-1", "hits-at-3", "hits-at-10",
     "recall-at-20", "ndcg-at-20"});

using Figure = std::optional<double>;

Figure ratio(double part, double whole) {
  return whole == 0 ? Figure() : part / whole;
}

/// The mean of those that exist.
Figure mean(const std::vector<Figure>& figures) {
  double total = 0;
  double count = 0;
  for (const Figure& figure : figures) {
    total += figure.value_or(0);
    count += figure ? 1 : 0;
  }
  return ratio(total, count);
}

struct Case {
  float score;
  bool holds;
};

/// The areas under two curves, from the cases in falling order of score.
class Ranking {
 public:
  explicit Ranking(std::vector<Case> cases)
      : is_defined_(std::ranges::none_of(cases, [](Case one) { return std::isnan(one.score); })) {
    radix_sort(cases, [](Case one) {
      const auto bits = std::bit_cast<std::uint32_t>(one.score);
      return std::signbit(one.score) ? bits : ~bits & 0x7fffffffU;
    });
    for (auto next = cases.begin(); is_defined_ && next != cases.end();) {
      std::array<double, 2> tied{};
      for (const float score = next->score; next != cases.end() && next->score == score; ++next) {
        ++tied.at(next->holds ? 1 : 0);
      }
      wins_ += tied[0] * (positives_ + tied[1] / 2);
      negatives_ += tied[0];
      positives_ += tied[1];
      precisions_ += tied[1] * positives_ / (positives_ + negatives_);
    }
  }

  /// The chance that a positive outranks a negative, ties counting a half.
  Figure roc_auc() const { return is_defined_ ? ratio(wins_, positives_ * negatives_) : NAN; }

  /// The mean over the positives of the precision at their score.
  Figure pr_auc() const {
    if (!is_defined_) return NAN;
    return negatives_ > 0 ? ratio(precisions_, positives_) : Figure();
  }

 private:
  bool is_defined_;
  double positives_ = 0;
  double negatives_ = 0;
  double wins_ = 0;
  double precisions_ = 0;
};

/// Turns a softmax's logits into each class's log-odds against the rest.
void to_log_odds(std::span<float> logits) {
  if (logits.size() < 2) return;
  if (logits.size() == 2) {
    logits[1] -= logits[0];
    logits[0] = -logits[1];
    return;
  }
  float& first = *std::ranges::max_element(logits);
  const double top = std::exchange(first, -INFINITY);
  const double second = std::ranges::max(logits);
  double rest = 0;  // relative to the second, and then to the top
  for (const float score : logits) rest += std::exp(score - second);
  const double top_odds = top - second - std::log(rest);
  rest *= std::exp(second - top);
  for (float& score : logits) {
    score = static_cast<float>(score - top - std::log1p(rest - std::exp(score - top)));
  }
  first = static_cast<float>(top_odds);
}

/// The answers in one part of the split.
class Marker {
 public:
  Marker(const Answers& answers, Part part)
      : readout_(answers.readout),
        logits_(answers.logits.matrix()),
        classes_(answers.readout.task == Task::classes ? answers.labels.data<std::int32_t>()
                                                       : nullptr),
        values_(answers.readout.task == Task::classes ? ConstMatrix()
                                                      : ConstMatrix(answers.labels.matrix())) {
    for (NodeId node = 0; const Part its_part : answers.split.span<const Part>()) {
      if (its_part == part) nodes_.push_back(node);
      ++node;
    }
  }

  Figure accuracy() const {
    const Counts all = total(count_columns());
    if (classes_ != nullptr) return ratio(all.hits, static_cast<double>(nodes_.size()));
    return ratio(cells() - (all.claims + all.truths - 2 * all.hits), cells());
  }

  Figure f1() const {
    const std::vector<Counts> columns = count_columns();
    if (classes_ == nullptr) return total(columns).f1();
    if (const auto positive = readout_.positive_class) return columns.at(*positive).f1();
    std::vector<Figure> figures(columns.size());
    std::ranges::transform(columns, figures.begin(), &Counts::f1);
    return mean(figures);
  }

  Figure roc_auc() const { return area(&Ranking::roc_auc); }
  Figure pr_auc() const { return area(&Ranking::pr_auc); }

  Figure rmse() const {
    double squares = 0;
    for (const NodeId node : nodes_) {
      for (Index c = 0; c < logits_.columns; ++c) {
        squares += std::pow(readout_.in_units(logits_.row(node)[c], c) - values_.row(node)[c], 2);
      }
    }
    return nodes_.empty() ? Figure() : std::sqrt(squares / cells());
  }

 private:
  struct Counts {
    double hits = 0;
    double claims = 0;
    double truths = 0;

    Figure f1() const { return ratio(2 * hits, claims + truths); }
  };

  static Counts total(const std::vector<Counts>& columns) {
    Counts all;
    for (const Counts& one : columns) {
      all = {all.hits + one.hits, all.claims + one.claims, all.truths + one.truths};
    }
    return all;
  }

  Figure area(Figure (Ranking::*under_curve)() const) const {
    // Probabilities would round to 0 and 1, and tie.
    std::vector<float> odds(nodes_.size() * logits_.columns);
    parallel_for(std::ssize(nodes_), rows_per_block(logits_.columns), [&](Index i) {
      const std::span row(odds.data() + i * logits_.columns, logits_.columns);
      std::copy_n(logits_.row(nodes_[i]), logits_.columns, row.begin());
      if (classes_ != nullptr) to_log_odds(row);
    });
    std::vector<Figure> areas(readout_.positive_class ? 1 : logits_.columns);
    parallel_for(std::ssize(areas), 1, [&](Index place) {
      const Index column = readout_.positive_class.value_or(place);
      std::vector<Case> cases;
      cases.reserve(nodes_.size());
      for (Index i = 0; const NodeId node : nodes_) {
        cases.push_back({odds[i++ * logits_.columns + column], holds(node, column)});
      }
      areas[place] = (Ranking(std::move(cases)).*under_curve)();
    });
    return mean(areas);
  }

  double cells() const { return static_cast<double>(std::ssize(nodes_) * logits_.columns); }

  bool holds(NodeId node, Index column) const {
    return classes_ != nullptr ? classes_[node] == column : values_.row(node)[column] > 0;
  }

  std::vector<Counts> count_columns() const {
    std::vector<Counts> columns(logits_.columns);
    for (const NodeId node : nodes_) {
      const Index chosen = likeliest(logits_.row(node), logits_.columns);
      for (Index c = 0; c < logits_.columns; ++c) {
        const double claim = (classes_ != nullptr ? c == chosen : logits_.row(node)[c] > 0) ? 1 : 0;
        const double truth = holds(node, c) ? 1 : 0;
        columns[c] = {columns[c].hits + claim * truth, columns[c].claims + claim,
                      columns[c].truths + truth};
      }
    }
    return columns;
  }

  const Readout& readout_;
  ConstMatrix logits_;
  const std::int32_t* classes_;
  ConstMatrix values_;
  std::vector<NodeId> nodes_;
};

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
  constexpr std::array figures{&Marker::accuracy, &Marker::f1, &Marker::roc_auc, &Marker::rmse,
                               &Marker::pr_auc};
  return Quality::of([&](Part part) {
    return (Marker(answers, part).*figures.at(static_cast<std::size_t>(metric)))();
  });
}

Index likeliest(const float* row, Index columns) {
  return std::max_element(row, row + columns) - row;
}

}  // namespace vicinal
