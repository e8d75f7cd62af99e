// How good a model's logits are.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "vicinal/gnn/readout.hpp"
#include "vicinal/graph/split.hpp"

namespace vicinal {

enum class Metric : std::uint8_t {
  accuracy,  ///< of many labels: the fraction of all that are right
  f1,        ///< of the positive class; else the mean over classes, or of many labels together
  roc_auc,   ///< of the positive class; else the mean over the columns that hold both answers
  rmse,
  pr_auc,  ///< average precision, likewise
  // Of links, among all candidates that are no other known links.
  mrr,
  hits_at_1,
  hits_at_3,
  hits_at_10,
  recall_at_20,
  ndcg_at_20,
};

Metric parse_metric(std::string_view name);
std::string_view name_of(Metric metric);

/// Accuracy for classes, F1 for many labels, and RMSE for regression: those that a device sums.
Metric usual_metric(Task task);
/// Throws an InputError unless the metric can judge the task.
void require_fit(Metric metric, Task task);
/// Those that are worth reporting, with `chosen` first.
std::vector<Metric> fitting_metrics(const Readout& readout, Metric chosen);

/// Whether it is an area under a curve, which judges only the order of the logits.
constexpr bool is_ranking(Metric metric) {
  return metric == Metric::roc_auc || metric == Metric::pr_auc;
}

/// A metric in each part of a split; none where the part has nothing to judge.
struct Quality {
  std::optional<double> train;
  std::optional<double> valid;
  std::optional<double> test;

  /// From `value(part)`.
  template <class Function>
  static Quality of(const Function& value) {
    return {value(Part::train), value(Part::valid), value(Part::test)};
  }
};

/// A threshold on the positive class's probability, and the F1 that it gives.
struct Decision {
  float threshold;
  Quality f1;
};

struct Rating {
  Metric metric;
  Quality quality;
};

/// A split's labels, beside a model's logits for the same nodes.
struct Answers {
  Readout readout;
  Tensor logits;
  Tensor labels;
  Tensor split;
};

Quality rate(Metric metric, const Answers& answers);

/// The place of the first highest.
Index likeliest(const float* row, Index columns);

}  // namespace vicinal
