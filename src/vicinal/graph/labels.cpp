#include "vicinal/graph/labels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/io/choices.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 4> task_names{"class", "multilabel", "regression", "link"};

using LabelRow = std::span<const float>;

bool is_blank(LabelRow row) {
  return std::ranges::all_of(row, [](float value) { return std::isnan(value); });
}

/// An array of integers cannot hold NaN, and so marks a node without labels by -1.
bool is_blank_or_none(LabelRow row) {
  return is_blank(row) || std::ranges::count(row, unlabelled) == std::ssize(row);
}

bool is_binary(LabelRow row) {
  return std::ranges::all_of(row, [](float value) { return value == 0 || value == 1; });
}

bool is_one_hot(LabelRow row) {
  return is_binary(row) && std::ranges::count(row, 1.0F) == 1;
}

bool is_whole(LabelRow row) {
  return row[0] == std::floor(row[0]);
}

const char* ambiguity_of_classes(LabelRow labels) {
  std::vector<bool> occurs(max_classes);
  Index highest = 0;
  for (const float label : labels) {
    if (std::isnan(label) || label < 0 || label >= max_classes) continue;
    occurs[static_cast<Index>(label)] = true;
    highest = std::max(highest, static_cast<Index>(label));
  }
  const Index kinds = std::count(occurs.begin(), occurs.begin() + highest + 1, true);
  if (kinds == 1 && highest == 1 && std::ranges::count(labels, unlabelled) > 0) {
    return "its labels are -1 and 1, but -1 means none; use 0 and 1, or confirm with --task class";
  }
  if (highest > 100 && (10 * kinds < highest || 2 * kinds > std::ssize(labels))) {
    return "its whole numbers are too scattered to be sure of as classes; add --task class or "
           "--task regression";
  }
  return nullptr;
}

bool counts_the_nodes(ConstMatrix labels, Index column) {
  for (Index node = 0; node < labels.rows; ++node) {
    if (labels.row(node)[column] != static_cast<float>(node)) return false;
  }
  return labels.rows > 2;
}

/// Why the labels might mean something else than the task that they look like; or null.
const char* ambiguity_of(Task task, ConstMatrix labels) {
  const LabelRow all(labels.data, labels.rows * labels.columns);
  if (task == Task::classes && labels.columns == 1) return ambiguity_of_classes(all);
  if (task != Task::regression) return nullptr;
  for (Index column = 0; column < labels.columns; ++column) {
    if (counts_the_nodes(labels, column)) {
      return "a column of labels counts the nodes; leave it out, or confirm with --task regression";
    }
  }
  const bool has_other_negatives =
      std::ranges::any_of(all, [](float label) { return label < 0 && label != unlabelled; });
  if (has_other_negatives || std::ranges::count(all, unlabelled) == 0) return nullptr;
  return "-1 is its only negative label, and may mean none or no; write NaN or 0 for that, or "
         "confirm with --task regression";
}

class GivenLabels {
 public:
  GivenLabels(const Tensor& values, const LabelSource& source)
      : source_(source), nodes_(values.rows()), values_(values) {}

  Labels as(std::optional<Task> task) const {
    const Task chosen = task ? *task : guess_task();
    return {chosen == Task::classes ? classes() : rows(chosen), chosen};
  }

 private:
  Task guess_task() const {
    Task task = all_rows(is_binary) ? Task::multilabel : Task::regression;
    if (values_.columns() == 1) task = all_rows(is_whole) ? Task::classes : Task::regression;
    if (values_.columns() > 1 && all_rows(is_one_hot)) task = Task::classes;
    if (const char* ambiguity = ambiguity_of(task, values_.matrix())) {
      fail_in(source_.path, ambiguity);
    }
    return task;
  }

  Tensor classes() const {
    Tensor labels = Tensor::host(DType::int32, {nodes_});
    for (Index node = 0; std::int32_t& label : labels.span<std::int32_t>()) {
      label = class_of(node++);
    }
    return labels;
  }

  Tensor rows(Task task) const {
    Tensor labels = Tensor::host(DType::float32, values_.shape());
    const Matrix to = labels.matrix();
    for (Index node = 0; node < nodes_; ++node) {
      const LabelRow values = row(node);
      if (task == Task::multilabel ? is_blank_or_none(values) : is_blank(values)) {
        std::fill_n(to.row(node), to.columns, NAN);
        continue;
      }
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        fail(node,
             fmt::format("a label of {} is missing or not finite; give it all its labels or none",
                         id(node)));
      }
      if (task == Task::multilabel && !is_binary(values)) {
        fail(node, fmt::format(
                       "a label of {} is neither 0 nor 1; for other numbers use --task regression",
                       id(node)));
      }
      std::ranges::copy(values, to.row(node));
    }
    return labels;
  }

  LabelRow row(Index node) const {
    return {values_.data<float>() + node * values_.columns(),
            static_cast<std::size_t>(values_.columns())};
  }

  bool all_rows(bool (*fits)(LabelRow)) const {
    for (Index node = 0; node < nodes_; ++node) {
      if (!fits(row(node)) && !is_blank_or_none(row(node))) return false;
    }
    return true;
  }

  std::int32_t class_of(Index node) const {
    const LabelRow values = row(node);
    if (is_blank_or_none(values)) return unlabelled;
    if (values.size() > 1) {
      if (is_one_hot(values)) {
        return static_cast<std::int32_t>(std::ranges::max_element(values) - values.begin());
      }
      fail(node, fmt::format("{} is not in exactly one class; use --task multilabel or regression",
                             id(node)));
    }
    if (is_whole(values) && values[0] >= 0 && values[0] < max_classes) {
      return static_cast<std::int32_t>(values[0]);
    }
    fail(node, fmt::format("the label of {} is {}; number the classes from 0 to {} with -1 "
                           "for none, or use --task regression",
                           id(node), values[0], max_classes - 1));
  }

  std::string id(Index node) const { return with_noun(source_.nodes, node); }

  [[noreturn]] void fail(Index node, const std::string& cause) const {
    if (source_.fail) source_.fail(node, cause);
    fail_in(source_.path, cause);
  }

  const LabelSource& source_;
  Index nodes_;
  Tensor values_;
};

}  // namespace

Task parse_task(std::string_view name) {
  return parse_choice<Task>("--task", name, task_names);
}

std::string_view name_of(Task task) {
  return name_of_choice(task, task_names);
}

Labels labels_of(const Tensor& values, std::optional<Task> task, const LabelSource& source) {
  if (values.rank() != 2 || values.columns() == 0 || values.span<const float>().empty()) {
    fail_in(source.path,
            fmt::format("their shape is {}; give each node a row", to_string(values.shape())));
  }
  return GivenLabels(values, source).as(task);
}

Index output_width(const Labels& labels) {
  if (labels.task != Task::classes) return labels.values.columns();
  Index classes = 0;
  for (const Index label : labels.values.span<const std::int32_t>()) {
    classes = std::max(classes, label + 1);
  }
  return classes;
}

bool is_labelled(const Tensor& labels, Index node) {
  if (labels.dtype() == DType::int32) return labels.data<std::int32_t>()[node] != unlabelled;
  return !std::isnan(labels.data<float>()[node * labels.columns()]);
}

}  // namespace vicinal
