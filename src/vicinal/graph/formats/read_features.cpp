#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

Features read_array(const NpyFile& file, Nodes& nodes, Checks checks) {
  const Index width = columns_for_nodes(file, nodes);
  const Tensor dense = file.read(DType::float32).reshape({file.shape()[0], width});
  if (checks == Checks::entries) {
    if (const auto flaw = find_not_finite(dense)) file.fail(flaw->complaint(flaw->row));
  }
  return Features(dense);
}

Features read_matrix(const Path& path, Entries matrix, Nodes& nodes) {
  if (matrix.columns == 0) fail_in(path, "it has no columns; give each node a feature");
  count_rows(nodes, path, matrix.rows);
  return Features(make_csr(std::move(matrix), {.repeats = Repeats::add}));
}

/// Whole numbers are sorted, so that the order of the rows does not matter. Words keep theirs.
Nodes nodes_of_keys(const NodeTable& table) {
  const StringList& keys = table.keys();
  std::vector<Index> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto by_value = [&](Index row) { return std::pair(keys[row].size(), keys[row]); };
  const bool sorts =
      std::ranges::all_of(order, [&](Index row) { return kind_of(keys[row]) == Kind::digits; }) &&
      !std::ranges::is_sorted(order, {}, by_value);
  if (sorts) std::ranges::sort(order, {}, by_value);
  NameIndex names;
  for (const Index row : order) names.add(keys[row]);
  Nodes nodes = nodes_called(std::move(names), Nodes::Order::of_features);
  if (sorts) nodes.order = Nodes::Order::made_up;
  return nodes;
}

class FeatureTable {
 public:
  FeatureTable(const Path& path, const ReadOptions& options)
      : options_(options), rows_(path, role_for(options), options) {}

  Tensor read(Nodes& nodes) && {
    if (rows_.table().sample().empty()) fail_in(path(), "it has no rows; give every node one");
    std::vector<Index> columns = rows_.chosen(options_.feature_columns, "--feature-columns");
    const bool is_guess = guess_key(columns);
    if (columns.empty()) columns = feature_columns();
    rows_.read(columns, Cells::finite, "a feature");
    if (rows_.key() && (!nodes.count || is_guess)) {
      const Nodes listed = nodes_of_keys(rows_);
      if (is_guess && listed.names) ask_about_key();
      if (is_guess) options_.text.observer.note(path(), "its first column is taken for node ids");
      if (!nodes.count) nodes = listed;
    }
    // An index from 0 gives the rows' places, whatever the other files count from.
    const bool is_shifted = rows_.key() && !nodes.names && options_.ids == Ids::from_1;
    const Tensor values = rows_.place(nodes);
    if (is_shifted) nodes.first = 1;
    for (Index node = 0; node < values.rows(); ++node) {
      if (rows_.has_row(node)) continue;
      rows_.fail(node, fmt::format("it has no row for node {}; give every node one",
                                   describe_node(nodes, node)));
    }
    return values;
  }

 private:
  static TableRole role_for(const ReadOptions& options) {
    TableRole role{.name = "features", .doubts_counting = true};
    role.known.assign(label_names.begin(), label_names.end());
    role.expect(options.feature_columns);
    return role;
  }

  const Path& path() const { return rows_.table().path(); }

  /// Words in the first column are ids. Whether distinct whole numbers are is a guess, for which
  /// this gives true; it stands only if they turn out to count the rows.
  bool guess_key(const std::vector<Index>& chosen) {
    const Table& table = rows_.table();
    const SampleRows sample = table.sample();
    if (rows_.key_is_settled() || std::ranges::count(chosen, 0) > 0 || sample.empty()) return false;
    if (holds_words(sample, 0)) rows_.set_key(0);
    if (rows_.key() || !rows_.holds_distinct_numbers(0)) return false;

    const auto has_fraction = [](const SampleRow& row) { return row.count(Kind::number) > 0; };
    const auto is_digits = [](const SampleRow& row) { return row.kind(0) == Kind::digits; };
    const bool stands_out =
        std::ranges::all_of(sample, is_digits) && std::ranges::any_of(sample, has_fraction);
    const auto is_row = [&](const SampleRow& row) {
      return parse_integer(row.cell(0)).value_or(most_nodes) <= std::ssize(sample);
    };
    // In a few rows, distinct numbers are no surprise.
    if (sample.size() < 16) {
      if (stands_out && sample.size() > 2 && std::ranges::all_of(sample, is_row)) ask_about_key();
      return false;
    }
    if (table.has_header() || (!stands_out && table.columns() < 8)) ask_about_key();
    rows_.set_key(0);
    return true;
  }

  [[noreturn]] void ask_about_key() const {
    fail_in(path(), fmt::format("{} may hold node ids or a feature; add --id-column 1 or "
                                "--id-column none",
                                rows_.table().describe(0)));
  }

  /// A table may hold the labels and the split too, which the model must not see.
  std::vector<Index> feature_columns() const {
    const Table& table = rows_.table();
    std::vector<Index> columns = rows_.other_columns();
    const auto leave_out = [&](std::optional<Index> column) {
      if (column && std::erase(columns, *column) > 0) {
        options_.text.observer.note(path(),
                                    table.describe(*column) + " is not taken for a feature");
      }
    };
    leave_out(table.find(label_names));
    for (const std::string& name : label_column_names(options_)) leave_out(table.find_chosen(name));
    if (is_same_file(path(), options_.labels)) {
      for (const std::string& choice : options_.label_columns) leave_out(table.find_chosen(choice));
    }
    for (const Index column : split_columns(table, options_)) leave_out(column);
    for (const Index column : std::vector(columns)) {
      if (holds_words(table.sample(), column)) leave_out(column);
    }
    if (columns.empty()) fail_in(path(), "it has no columns of numbers; give each node a feature");
    return columns;
  }

  const ReadOptions& options_;
  NodeTable rows_;
};

}  // namespace

Features read_features(const Path& path, Nodes& nodes, const ReadOptions& options, Checks checks) {
  auto array = read_node_array(path, options, features_in);
  if (!array) return Features(FeatureTable(path, options).read(nodes));
  if (const auto* dense = std::get_if<NpyFile>(&*array)) return read_array(*dense, nodes, checks);
  return read_matrix(path, std::get<Entries>(std::move(*array)), nodes);
}

}  // namespace vicinal
