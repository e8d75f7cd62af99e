#include <algorithm>
#include <cmath>
#include <map>
#include <set>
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

/// Makes labels of a file's cells, once those that mean no label are known.
class LabelMaker {
 public:
  LabelMaker(LabelSource source, const Reading& reading, const ExpectedLabels& expected)
      : source_(std::move(source)),
        expected_(expected),
        unlabelled_(reading.options.unlabelled),
        is_settled_(unlabelled_ || expected.are_settled || reading.options.as_format_1),
        // A split that takes in a node without a label is refused.
        has_split_(!reading.options.split.empty()) {}

  bool means_none(std::string_view word) const {
    if (!unlabelled_) return is_missing(word) || word == "-1";
    return word.empty() || std::ranges::count(*unlabelled_, lower_case(word), lower_case) > 0;
  }

  Labels of_words(Index nodes, const WordOf& word_of) const {
    if (const Task task = expected_.task.value_or(Task::classes); task != Task::classes) {
      fail(fmt::format("its labels are words, but --task {} needs numbers", name_of(task)));
    }
    std::map<std::string_view, std::int32_t> numbers;
    for (Index node = 0; node < nodes; ++node) {
      const std::string_view word = word_of(node);
      if (!means_none(word)) {
        numbers.try_emplace(word);
      } else if (const std::string name = lower_case(word); name == "na" || name == "null") {
        ask_unless_settled(word);
      }
      if (std::ssize(numbers) <= max_classes) continue;
      fail(
          fmt::format("it has more classes than the limit of {}; choose the labels with "
                      "--label-columns",
                      max_classes));
    }
    Labels labels{Tensor::host(DType::int32, {nodes}), Task::classes};
    for (auto& [name, number] : numbers) {
      number = static_cast<std::int32_t>(labels.class_names.size());
      labels.class_names.emplace_back(name);
    }
    if (!expected_.are_names) require_distinct(labels.class_names);
    for (Index node = 0; std::int32_t& label : labels.values.span<std::int32_t>()) {
      const std::string_view word = word_of(node++);
      label = means_none(word) ? unlabelled : numbers.at(word);
    }
    return labels;
  }

  /// It may change them.
  Labels of_numbers(const Tensor& values) const {
    const auto all = values.span<float>();
    for (const std::string& word : unlabelled_.value_or(std::vector<std::string>())) {
      if (const auto number = parse_real(word)) {
        std::ranges::replace(all, static_cast<float>(*number), NAN);
      }
    }
    const auto is_class = [](float value) {
      return std::isnan(value) || (value == std::floor(value) && std::abs(value) <= 100);
    };
    if (values.columns() == 1 && expected_.task.value_or(Task::classes) == Task::classes &&
        std::ranges::all_of(all, is_class)) {
      if (!unlabelled_) ask_about_signs(all);
      if (unlabelled_ && std::ranges::any_of(all, [](float value) { return value < 0; })) {
        StringList words;
        for (const float value : all) {
          words.push_back(std::isnan(value) ? "" : fmt::to_string(value + 0));
        }
        return of_words(words.size(), [&](Index node) { return words[node]; });
      }
    }
    return labels_of(values, expected_.task, source_);
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const { fail_in(source_.path, cause); }

  void ask_unless_settled(std::string_view word) const {
    if (is_settled_ || has_split_) return;
    fail(
        fmt::format("{} may be a class, or mean no label; add --unlabelled none if it is a class, "
                    "or --unlabelled {}",
                    quote(word), word));
  }

  /// -1 is a class as well as not, beside 1 and perhaps 0.
  void ask_about_signs(std::span<const float> labels) const {
    const auto occurs = [&](float label) { return std::ranges::count(labels, label) > 0; };
    const auto is_other = [](float label) { return std::abs(label) > 1; };
    if (is_settled_ || !occurs(-1) || !occurs(1) || std::ranges::any_of(labels, is_other)) return;
    if (occurs(0)) return ask_unless_settled("-1");
    fail(
        "its labels are -1 and 1, but -1 means none; add --unlabelled none if it is a class, or "
        "--unlabelled -1");
  }

  void require_distinct(const std::vector<std::string>& classes) const {
    StringList names;
    std::map<std::string, std::string_view> spellings;
    for (const std::string& name : classes) {
      names.push_back(name);
      const std::string_view other = spellings.try_emplace(category_key(name), name).first->second;
      if (other == name) continue;
      fail(fmt::format("{} and {} may be one class or two; spell them alike, or more differently",
                       quote(other), quote(name)));
    }
    require_one_spelling(source_.path, names);
  }

  LabelSource source_;
  const ExpectedLabels& expected_;
  std::optional<std::vector<std::string>> unlabelled_;
  bool is_settled_;
  bool has_split_;
};

TableRole label_role(const ReadOptions& options) {
  TableRole role{"labels", {label_names.begin(), label_names.end()}};
  role.expect(options.label_columns);
  if (options.trained) role.expect(options.trained->labels);
  return role;
}

/// Those that a choice, a name or the format points to.
std::vector<Index> named_label_columns(const NodeTable& rows, const ReadOptions& options,
                                       const std::vector<std::string>& expected) {
  const Table& table = rows.table();
  if (!options.label_columns.empty()) return rows.chosen(options.label_columns, "--label-columns");
  const auto is_there = [&](const std::string& name) { return table.find_named(name).has_value(); };
  if (!expected.empty() && std::ranges::all_of(expected, is_there)) {
    return rows.chosen(expected, "");
  }
  const auto named = is_linqs_content(table.path()) ? table.columns() - 1 : table.find(label_names);
  return named ? std::vector{*named} : std::vector<Index>();
}

std::vector<Index> label_columns(NodeTable& rows, const ReadOptions& options,
                                 const std::vector<std::string>& expected) {
  const Table& table = rows.table();
  std::vector<Index> columns = named_label_columns(rows, options, expected);
  rows.guess_key(columns);
  if (!columns.empty()) return columns;
  columns = rows.other_columns();
  for (const Index column : split_columns(table, options)) std::erase(columns, column);
  for (const std::string& name : options.time_columns) std::erase(columns, table.find_named(name));
  const auto is_text = [&](Index column) { return holds_words(table.sample(), column); };
  const auto is_id = [&](Index column) { return is_named_like_id(table.name(column)); };
  // Without a header, classes beside other numbers may be a label and an extra column.
  const auto has_class_first = [&](const SampleRow& row) {
    return row.kind(columns[0]) == Kind::digits;
  };
  const auto has_fraction = [](const SampleRow& row) { return row.count(Kind::number) > 0; };
  const bool is_mixed = !table.has_header() && rows.key() && columns.size() > 1 &&
                        std::ranges::all_of(table.sample(), has_class_first) &&
                        std::ranges::any_of(table.sample(), has_fraction);
  if (columns.empty() || is_mixed || is_same_file(table.path(), options.features) ||
      (columns.size() > 1 &&
       (std::ranges::any_of(columns, is_text) || std::ranges::any_of(columns, is_id)))) {
    fail_in(table.path(),
            "it is not clear which columns hold the labels; name them with --label-columns");
  }
  return columns;
}

Labels read_table(const Path& path, Reading& reading, const ExpectedLabels& expected) {
  TableRole role = label_role(reading.options);
  role.expect(expected.columns);
  NodeTable rows(path, role, reading);
  const std::vector<Index> places = label_columns(rows, reading.options, expected.columns);
  std::vector<FeatureColumn> columns(places.size());
  std::ranges::transform(places, columns.begin(),
                         [&](Index place) { return rows.numbers_in(place); });
  if (expected.are_names) columns.front().width = 1;
  const bool is_one = columns.size() == 1 && columns.front().width == 1;
  rows.read(columns, is_one ? Cells::words : Cells::numbers, "the label");
  const Tensor values = rows.place();
  if (values.columns() == std::ssize(places)) {
    reading.schema.labels = names_of_columns(rows.table(), places);
  }
  const LabelMaker maker(
      {path, reading.nodes, [&](Index node, std::string_view cause) { rows.fail(node, cause); }},
      reading, expected);

  std::optional<Index> first_word;
  Index balance = 0;
  const bool has_words = std::ranges::any_of(values.span<const float>(),
                                             [](float value) { return std::isnan(value); });
  for (Index node = 0; is_one && has_words && node < values.rows(); ++node) {
    if (maker.means_none(rows.word(node)) || is_missing(rows.word(node))) continue;
    const bool is_word = std::isnan(values.data<float>()[node]);
    balance += is_word ? 1 : -1;
    if (is_word && !first_word) first_word = node;
  }
  const auto& unlabelled = reading.options.unlabelled;
  const bool are_all_classes = first_word && unlabelled && unlabelled->empty();
  if (balance > 0 || are_all_classes || (is_one && expected.are_names)) {
    return maker.of_words(values.rows(), [&](Index node) { return rows.word(node); });
  }
  if (first_word) {
    rows.fail(*first_word,
              fmt::format("the label is {0}, among numbers; correct it, or add --unlabelled {0} "
                          "if it means no label, or --unlabelled none if it is a class",
                          quote(rows.word(*first_word))));
  }
  return maker.of_numbers(values);
}

}  // namespace

std::vector<std::string> label_column_names(Reading reading) try {
  ReadOptions& options = reading.options;
  if (options.labels.empty() || kind_of_file(options.labels) != FileKind::table) return {};
  options.text.observer = {};
  NodeTable rows(options.labels, label_role(options), reading);
  return names_of_columns(rows.table(), label_columns(rows, options, {}));
} catch (const InputError&) {
  return {};  // for `read_labels` to tell, if the labels are wanted
}

bool has_label_columns(const Path& path, const ReadOptions& options) try {
  if (kind_of_file(path) != FileKind::table) return false;
  if (!options.label_columns.empty()) return true;
  Reading reading{options};
  reading.options.text.observer = {};
  const NodeTable rows(path, label_role(options), reading);
  const std::vector<Index> columns = named_label_columns(
      rows, options, options.trained ? options.trained->labels : std::vector<std::string>());
  if (columns.empty()) return false;
  // Gephi's Label is what a node is called.
  const SampleRows sample = rows.table().sample();
  std::set<std::string_view> words;
  for (const SampleRow& row : sample) {
    const bool is_id = rows.key() && row.cell(*rows.key()) == row.cell(columns[0]);
    if (row.kind(columns[0]) == Kind::word || is_id) words.insert(row.cell(columns[0]));
  }
  return 10 * words.size() < 9 * sample.size();
} catch (const InputError&) {
  return false;  // for `read_features` to tell
}

Labels read_labels(const Path& path, Reading& reading, const ExpectedLabels& expected) {
  auto array = read_node_array(path, reading, "labels", labels_in);
  if (!array) return read_table(path, reading, expected);
  Nodes& nodes = reading.nodes;
  if (auto* matrix = std::get_if<Entries>(&*array)) {
    count_rows(nodes, path, matrix->rows);
    return labels_of(to_dense(make_csr(std::move(*matrix))), expected.task, {path, nodes});
  }
  const auto& file = std::get<NpyFile>(*array);
  const Index columns = columns_for_nodes(file, nodes);
  const Index rows = file.shape()[0];
  const LabelMaker maker({file.path(), nodes}, reading, expected);
  if (file.holds_strings() && columns == 1) {
    const StringList words = file.strings();
    return maker.of_words(rows, [&](Index node) { return words[node]; });
  }
  return maker.of_numbers(file.read(DType::float32).reshape({rows, columns}));
}

}  // namespace vicinal
