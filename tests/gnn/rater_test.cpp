// Metrics on the device, against their definitions.
#include "vicinal/gnn/rater.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal::test {
namespace {

/// Whole numbers as logits, so that many tie and bfloat16 holds them.
Answers tied_answers(Task task, Index rows, Index columns, std::optional<Index> positive) {
  Answers answers{{.task = task, .positive_class = positive}, random_matrix(rows, columns, 1)};
  for (float& logit : answers.logits.span<float>()) logit = std::round(4 * logit);
  std::vector<Part> split(rows);
  std::vector<std::int32_t> classes(rows);
  const Tensor values = blank(rows, columns);
  for (Index row = 0; row < rows; ++row) {
    split[row] = static_cast<Part>(RandomKey(2)[row].below(4) - 1);
    classes[row] = static_cast<std::int32_t>(RandomKey(3)[row].below(columns));
    values.matrix().row(row)[classes[row]] = 1;
  }
  answers.split = Tensor::of(split);
  answers.labels = task == Task::classes ? Tensor::of(classes) : values;
  return answers;
}

/// Of one column in the validation part, pair by pair.
std::map<Metric, double> by_definition(const Answers& answers, Index column) {
  std::vector<std::pair<float, bool>> cases;
  for (Index row = 0; row < answers.split.size(); ++row) {
    if (answers.split.data<Part>()[row] != Part::valid) continue;
    const float* logits = answers.logits.matrix().row(row);
    if (answers.readout.task == Task::classes) {
      cases.emplace_back(logits[column] - logits[1 - column],
                         answers.labels.data<std::int32_t>()[row] == column);
    } else {
      cases.emplace_back(logits[column], answers.labels.matrix().row(row)[column] > 0);
    }
  }
  double positives = 0;
  double wins = 0;
  double precisions = 0;
  for (const auto& [score, holds] : cases) {
    if (!holds) continue;
    std::array<double, 2> found{};
    for (const auto& [other, other_holds] : cases) {
      if (!other_holds) wins += score == other ? 0.5 : static_cast<double>(score > other);
      if (other >= score) ++found.at(other_holds ? 1 : 0);
    }
    ++positives;
    precisions += found[1] / (found[0] + found[1]);
  }
  return {{Metric::roc_auc, wins / positives / (static_cast<double>(cases.size()) - positives)},
          {Metric::pr_auc, precisions / positives}};
}

class Raters : public OnDevice {
 protected:
  double valid(Metric metric, const Answers& answers, DType dtype = DType::float32) {
    const Rater rater(context(), metric, answers.readout, answers.labels, answers.split,
                      answers.logits.columns());
    const Tensor logits = upload(convert(answers.logits, dtype));
    rater(logits);  // which must leave nothing behind
    return rater(logits).valid.value_or(-1);
  }
};

TEST_P(Raters, AreasAreThoseOfAllPairs) {
  const Answers two = tied_answers(Task::classes, 5000, 2, 1);
  const Answers many = tied_answers(Task::multilabel, 3000, 3, {});
  for (const Metric metric : {Metric::roc_auc, Metric::pr_auc}) {
    EXPECT_NEAR(valid(metric, two, DType::bfloat16), by_definition(two, 1)[metric], 1e-12);
    double sum = 0;
    for (Index column = 0; column < 3; ++column) sum += by_definition(many, column)[metric];
    EXPECT_NEAR(valid(metric, many), sum / 3, 1e-12);
  }
}

TEST_P(Raters, EveryMetricIsTheHostsWhenColumnsTakeTurns) {
  for (const Task task : {Task::classes, Task::multilabel}) {
    const Answers answers = tied_answers(task, context().on_gpu() ? 1'500'000 : 9000, 5, {});
    for (const Metric metric : {Metric::accuracy, Metric::f1, Metric::roc_auc, Metric::pr_auc}) {
      EXPECT_NEAR(valid(metric, answers), rate(metric, answers).valid.value_or(2), 1e-4)
          << name_of(metric);
    }
  }
}

TEST_P(Raters, ANanSpoilsOnlyItsOwnPart) {
  const Answers answers = tied_answers(Task::classes, 100, 2, 1);
  const auto split = answers.split.span<const Part>();
  const auto spoil = [&](Part part) {
    answers.logits.matrix().row(std::ranges::find(split, part) - split.begin())[0] = NAN;
    return std::isnan(valid(Metric::roc_auc, answers));
  };
  EXPECT_FALSE(spoil(Part::train));
  EXPECT_TRUE(spoil(Part::valid));
}

VICINAL_ON_CPU_AND_GPU(Raters);

}  // namespace
}  // namespace vicinal::test
