// How common each class is among the training nodes, and the defaults that follow from that.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vicinal/gnn/metrics.hpp"
#include "vicinal/graph/dataset.hpp"

namespace vicinal {

/// For each class; or of many labels, the zeros and the ones; or nothing under regression.
using ClassCounts = std::vector<Index>;

ClassCounts count_training_classes(Task task, Index classes, const Tensor& labels,
                                   const Tensor& split);

/// ROC AUC where one answer outnumbers all others two to one, since a model that always gives it
/// would be best by the task's usual metric; and otherwise that.
Metric suited_metric(Task task, const ClassCounts& counts);

/// MRR where edges have types, and otherwise ROC AUC.
inline Metric link_metric(const Dataset& data) {
  return data.schema.relations.empty() ? Metric::roc_auc : Metric::mrr;
}

/// The rarer of two. Of two numbers the higher stays positive unless it is twice as common.
std::optional<Index> usual_positive_class(const ClassCounts& counts, bool have_names);

// These take the text of an option, and throw an InputError that names it.

Index parse_positive_class(const std::string& text, const Dataset& data);
/// `balanced`; a weight for each class; or some as CLASS=WEIGHT, the others being 1.
std::vector<float> parse_class_weights(const std::string& text, const Dataset& data);

}  // namespace vicinal
