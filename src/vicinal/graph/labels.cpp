#include "vicinal/graph/labels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "vicinal/graph/node_table.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 3> task_names{"class", "multilabel", "regression"};

using Row = std::span<const float>;

bool is_blank(Row row) {
  return std::ranges::all_of(row, [](float value) { return std::isnan(value); });
}

/// An array of integers cannot hold NaN, and so marks a node without labels by -1.
bool is_blank_or_none(Row row) {
  return is_blank(row) || std::ranges::count(row, unlabelled) == std::ssize(row);
}

bool is_binary(Row row) {
  return std::ranges::all_of(row, [](float value) { return value == 0 || value == 1; });
}

bool is_one_hot(Row row) {
  return is_binary(row) && std::ranges::count(row, 1.0F) == 1;
}

bool is_whole(Row row) {
  return row[0] == std::floor(row[0]);
}

class LabelFile {
 public:
  LabelFile(Path path, Index nodes) : path_(std::move(path)), nodes_(nodes) {
    if (!is_array()) {
      read_table();
      return;
    }
    const NpyFile file(path_);
    const Index columns = columns_for_nodes(file, nodes);
    values_ = file.read(DType::float32).reshape({nodes, columns});
  }

  Task guess_task() const {
    if (values_.columns() == 1) return all_rows(is_whole) ? Task::classes : Task::regression;
    if (all_rows(is_one_hot)) return Task::classes;
    return all_rows(is_binary) ? Task::multilabel : Task::regression;
  }

  Tensor classes() const {
    Tensor labels = Tensor::host(DType::int32, {nodes_});
    for (Index node = 0; std::int32_t& label : labels.span<std::int32_t>())
      label = class_of(node++);
    return labels;
  }

  Tensor rows(Task task) const {
    Tensor labels = Tensor::host(DType::float32, values_.shape());
    const Matrix to = labels.matrix();
    for (Index node = 0; node < nodes_; ++node) {
      const Row values = row(node);
      if (task == Task::multilabel ? is_blank_or_none(values) : is_blank(values)) {
        std::fill_n(to.row(node), to.columns, NAN);
        continue;
      }
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        fail(node,
             fmt::format(
                 "a label of node {} is missing or not finite; give it all its labels or none",
                 node));
      }
      if (task == Task::multilabel && !is_binary(values)) {
        fail(node,
             fmt::format(
                 "a label of node {} is neither 0 nor 1; for other numbers use --task regression",
                 node));
      }
      std::ranges::copy(values, to.row(node));
    }
    return labels;
  }

 private:
  bool is_array() const { return extension_of(path_) == ".npy"; }
  NodeTable table() const { return {path_, nodes_, {"label", "labels", "class", "y"}, true}; }
  Row row(Index node) const {
    return {values_.data<float>() + node * values_.columns(),
            static_cast<std::size_t>(values_.columns())};
  }

  void read_table() {
    NodeTable rows = table();
    const std::vector<Index>& columns = rows.value_columns();
    values_ = Tensor::host(DType::float32, {nodes_, std::ssize(columns)});
    std::ranges::fill(values_.span<float>(), NAN);
    rows.each_row([&, to = values_.matrix()](Index node, const LineReader& line) {
      for (float* value = to.row(node); const Index column : columns) {
        const std::string_view text = line.field(column);
        *value++ =
            text.empty() || lower_case(text) == "nan" ? NAN : line.finite(column, "the label");
      }
    });
  }

  bool all_rows(bool (*fits)(Row)) const {
    for (Index node = 0; node < nodes_; ++node) {
      if (!fits(row(node)) && !is_blank_or_none(row(node))) return false;
    }
    return true;
  }

  std::int32_t class_of(Index node) const {
    const Row values = row(node);
    if (is_blank_or_none(values)) return unlabelled;
    if (values.size() > 1) {
      if (is_one_hot(values))
        return static_cast<std::int32_t>(std::ranges::max_element(values) - values.begin());
      fail(node,
           fmt::format("node {} is not in exactly one class; use --task multilabel or regression",
                       node));
    }
    if (is_whole(values) && values[0] >= 0 && values[0] < max_classes)
      return static_cast<std::int32_t>(values[0]);
    fail(node, fmt::format("the label of node {} is {}; number the classes from 0 to {} with -1 "
                           "for none, or use --task regression",
                           node, values[0], max_classes - 1));
  }

  /// A table is read again, to name the node's line.
  [[noreturn]] void fail(Index node, const std::string& cause) const {
    if (!is_array()) {
      table().each_row([&](Index listed, const LineReader& line) {
        if (listed == node) line.fail(cause);
      });
    }
    fail_in(path_, cause);
  }

  Path path_;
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

Labels read_labels(const Path& path, Index nodes, std::optional<Task> task) {
  const LabelFile file(path, nodes);
  const Task chosen = task ? *task : file.guess_task();
  return {chosen == Task::classes ? file.classes() : file.rows(chosen), chosen};
}

bool is_labelled(const Tensor& labels, Index node) {
  if (labels.dtype() == DType::int32) return labels.data<std::int32_t>()[node] != unlabelled;
  return !std::isnan(labels.data<float>()[node * labels.columns()]);
}

}  // namespace vicinal
