#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using WordOf = std::function<std::string_view(Index node)>;

bool is_no_class(std::string_view word) {
  return is_missing(word) || word == "-1";
}

Labels named_classes(Index nodes, const WordOf& word_of, std::optional<Task> task,
                     const Path& path) {
  if (task.value_or(Task::classes) != Task::classes) {
    fail_in(path, fmt::format("its labels are words, but --task {} needs numbers",
                              name_of(task.value_or(Task::classes))));
  }
  std::map<std::string_view, std::int32_t> numbers;
  for (Index node = 0; node < nodes; ++node) {
    if (!is_no_class(word_of(node))) numbers.try_emplace(word_of(node));
    if (std::ssize(numbers) <= max_classes) continue;
    fail_in(path, fmt::format("it has more classes than the limit of {}; choose the labels with "
                              "--label-columns",
                              max_classes));
  }
  Labels labels{Tensor::host(DType::int32, {nodes}), Task::classes};
  for (auto& [name, number] : numbers) {
    number = static_cast<std::int32_t>(labels.class_names.size());
    labels.class_names.emplace_back(name);
  }
  for (Index node = 0; std::int32_t& label : labels.values.span<std::int32_t>()) {
    const std::string_view word = word_of(node++);
    label = is_no_class(word) ? unlabelled : numbers.at(word);
  }
  return labels;
}

TableRole label_role(const ReadOptions& options) {
  TableRole role{"labels", {label_names.begin(), label_names.end()}};
  role.expect(options.label_columns);
  return role;
}

std::vector<Index> label_columns(NodeTable& rows, const ReadOptions& options) {
  const Table& table = rows.table();
  std::vector<Index> columns = rows.chosen(options.label_columns, "--label-columns");
  const auto named = table.find(label_names);
  if (columns.empty() && named) columns = {*named};
  rows.guess_key(columns);
  if (!columns.empty()) return columns;
  columns = rows.other_columns();
  for (const Index column : split_columns(table, options)) std::erase(columns, column);
  const auto is_text = [&](Index column) { return holds_words(table.sample(), column); };
  // Without a header, classes beside other numbers may be a label and an extra column.
  const auto has_class_first = [&](const SampleRow& row) {
    return row.kind(columns[0]) == Kind::digits;
  };
  const auto has_fraction = [](const SampleRow& row) { return row.count(Kind::number) > 0; };
  const bool is_mixed = !table.has_header() && rows.key() && columns.size() > 1 &&
                        std::ranges::all_of(table.sample(), has_class_first) &&
                        std::ranges::any_of(table.sample(), has_fraction);
  if (columns.empty() || is_mixed || is_same_file(table.path(), options.features) ||
      (columns.size() > 1 && std::ranges::any_of(columns, is_text))) {
    fail_in(table.path(),
            "it is not clear which columns hold the labels; name them with --label-columns");
  }
  return columns;
}

Labels read_table(const Path& path, Nodes& nodes, std::optional<Task> task,
                  const ReadOptions& options) {
  NodeTable rows(path, label_role(options), options);
  const std::vector<Index> columns = label_columns(rows, options);
  rows.read(columns, columns.size() == 1 ? Cells::words : Cells::numbers, "the label");
  const Tensor values = rows.place(nodes);

  std::optional<Index> first_word;
  Index balance = 0;
  for (Index node = 0; columns.size() == 1 && node < values.rows(); ++node) {
    if (is_no_class(rows.word(node))) continue;
    const bool is_word = std::isnan(values.data<float>()[node]);
    balance += is_word ? 1 : -1;
    if (is_word && !first_word) first_word = node;
  }
  if (balance > 0) {
    return named_classes(values.rows(), [&](Index node) { return rows.word(node); }, task, path);
  }
  if (first_word) {
    rows.fail(*first_word, fmt::format("the label is {}, among numbers; write a number, or a name "
                                       "for every class",
                                       quote(rows.word(*first_word))));
  }
  return labels_of(values, task, {path, nodes, [&](Index node, std::string_view cause) {
                                    rows.fail(node, cause);
                                  }});
}

}  // namespace

std::vector<std::string> label_column_names(ReadOptions options) try {
  if (options.labels.empty() || kind_of_file(options.labels) != FileKind::text) return {};
  options.text.observer = {};
  NodeTable rows(options.labels, label_role(options), options);
  std::vector<std::string> names;
  for (const Index column : label_columns(rows, options)) {
    if (kind_of(rows.table().name(column)) == Kind::word) {
      names.emplace_back(rows.table().name(column));
    }
  }
  return names;
} catch (const InputError&) {
  return {};  // for `read_labels` to tell, if the labels are wanted
}

Labels read_labels(const Path& path, Nodes nodes, std::optional<Task> task,
                   const ReadOptions& options) {
  auto array = read_node_array(path, options, labels_in);
  if (!array) return read_table(path, nodes, task, options);
  if (auto* matrix = std::get_if<Entries>(&*array)) {
    count_rows(nodes, path, matrix->rows);
    return labels_of(to_dense(make_csr(std::move(*matrix))), task, {path, nodes});
  }
  const auto& file = std::get<NpyFile>(*array);
  const Index columns = columns_for_nodes(file, nodes);
  const Index rows = file.shape()[0];
  if (file.holds_strings() && columns == 1) {
    const StringList words = file.strings();
    return named_classes(rows, [&](Index node) { return words[node]; }, task, file.path());
  }
  return labels_of(file.read(DType::float32).reshape({rows, columns}), task, {file.path(), nodes});
}

}  // namespace vicinal
