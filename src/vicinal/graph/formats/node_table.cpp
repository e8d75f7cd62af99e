#include "vicinal/graph/formats/node_table.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/formats/column_survey.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// Each category's place among its column's, by its key.
using CategoryPlaces = std::map<std::string, Index>;

CategoryPlaces places_of_categories(const FeatureColumn& column) {
  CategoryPlaces places;
  for (const std::string& category : column.categories) {
    places.emplace(category_key(category), std::ssize(places));
  }
  return places;
}

struct ParsedRows {
  std::vector<float> values;
  std::vector<Index> lines;
  StringList keys;
  StringList words;
  Index unknown_categories = 0;

  void add_cell(const Row& row, Index column, Cells cells, std::string_view what) {
    if (cells == Cells::words) {
      std::string spare;
      words.push_back(row.text(column, what, spare));
      return values.push_back(static_cast<float>(row.number(column).value_or(NAN)));
    }
    const auto value = static_cast<float>(row.number(column).value_or(NAN));
    if (std::isfinite(value)) return values.push_back(value);
    if (const auto answer = parse_answer(row.field(column))) {
      return values.push_back(*answer ? 1 : 0);
    }
    const bool may_lack = cells == Cells::numbers && is_missing(row.field(column));
    values.push_back(may_lack ? NAN : row.real(column, what));
  }

  void add_vector(const Row& row, const FeatureColumn& column, Cells cells, std::string_view what) {
    if (cells == Cells::numbers && is_missing(row.field(column.place))) {
      return values.resize(values.size() + column.width, NAN);
    }
    const auto numbers = parse_vector(row.field(column.place)).value_or(std::vector<float>());
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (std::ssize(numbers) != column.width || !std::ranges::all_of(numbers, is_finite)) {
      row.reject(column.place, what,
                 fmt::format("{} finite numbers, as in the others", column.width));
    }
    values.insert(values.end(), numbers.begin(), numbers.end());
  }

  void add_category(const Row& row, const FeatureColumn& column, const CategoryPlaces& places) {
    std::string spare;
    const std::string_view text = row.text(column.place, "the category", spare);
    const auto found = places.find(category_key(text));
    values.resize(values.size() + column.width);
    if (found != places.end()) values[values.size() - column.width + found->second] = 1;
    unknown_categories += found == places.end() && !text.empty() ? 1 : 0;
  }

  void add_row(const Row& row, const std::vector<FeatureColumn>& columns,
               const std::vector<CategoryPlaces>& categories, Cells cells, std::string_view what) {
    for (const FeatureColumn& column : columns) {
      if (!column.categories.empty()) {
        add_category(row, column, categories[&column - columns.data()]);
      } else if (column.width > 1) {
        add_vector(row, column, cells, what);
      } else {
        add_cell(row, column.place, cells, what);
      }
    }
  }
};

}  // namespace

std::vector<Index> NodeTable::other_columns() const {
  std::vector<Index> columns;
  for (Index column = 0; column < table_.columns(); ++column) {
    if (column != key_ && !is_index(column)) columns.push_back(column);
  }
  return columns;
}

std::vector<Index> NodeTable::chosen(const std::vector<std::string>& choices,
                                     std::string_view option) const {
  std::vector<Index> columns(choices.size());
  std::ranges::transform(choices, columns.begin(),
                         [&](const std::string& choice) { return table_.chosen(choice, option); });
  return columns;
}

FeatureColumn NodeTable::numbers_in(Index column) const {
  const SampleRows sample = table_.sample();
  FeatureColumn numbers{column_of(table_, column)};
  const auto is_word = [&](const SampleRow& row) { return row.kind(column) == Kind::word; };
  const auto first = std::ranges::find_if(sample, is_word);
  const auto vector = first == sample.end() ? std::nullopt : parse_vector(first->cell(column));
  const auto is_vector = [&](const SampleRow& row) {
    return parse_vector(row.cell(column)).has_value();
  };
  if (vector && 2 * std::ranges::count_if(sample, is_vector) > std::ssize(sample)) {
    numbers.width = std::ssize(*vector);
  }
  return numbers;
}

void NodeTable::read(const std::vector<Index>& columns, Cells cells, std::string_view what) {
  std::vector<FeatureColumn> plain(columns.size());
  std::ranges::transform(columns, plain.begin(),
                         [&](Index column) { return FeatureColumn{column_of(table_, column)}; });
  read(plain, cells, what);
}

void NodeTable::read(const std::vector<FeatureColumn>& columns, Cells cells,
                     std::string_view what) {
  std::vector<CategoryPlaces> categories(columns.size());
  std::ranges::transform(columns, categories.begin(), places_of_categories);
  for (const FeatureColumn& column : columns) width_ += column.width;
  const Nodes& nodes = reading_.nodes;
  const bool skips_totals = holds_numbers(table_.sample(), 0) && table_.columns() > 1;
  Index unknown_categories = 0;
  table_.each_block([&](Row& row) -> Commit {
    ParsedRows parsed;
    for (std::string spare; row.next();) {
      if (is_row_of_totals(row, skips_totals) && !vicinal::row_of(nodes, row.field(0))) continue;
      // Short rows must not let a small file take much memory.
      if (cells == Cells::numbers && row.size() < std::ssize(columns) / 2) {
        row.reject(row.size(), what, "every cell");
      }
      parsed.lines.push_back(row.line());
      if (key_) parsed.keys.push_back(read_id(row, *key_, "the node", spare));
      parsed.add_row(row, columns, categories, cells, what);
      if (parsed.values.capacity() - parsed.values.size() < static_cast<std::size_t>(width_)) {
        require_host_bytes(12 * std::ssize(parsed.values));
      }
    }
    const auto values = allocate_pages(std::ssize(parsed.values) * Index{sizeof(float)});
    std::ranges::copy(std::exchange(parsed.values, {}), reinterpret_cast<float*>(values.get()));
    return [&, values, parsed = std::move(parsed)] {
      blocks_.push_back({rows(), std::ssize(parsed.lines), values});
      lines_.insert(lines_.end(), parsed.lines.begin(), parsed.lines.end());
      keys_.append(parsed.keys);
      words_.append(parsed.words);
      unknown_categories += parsed.unknown_categories;
      if (blocks_.size() % 64 == 1) {
        require_room(rows() * width_ * Index{sizeof(float)}, table_.fraction_done());
      }
    };
  });
  if (unknown_categories > 0) {
    reading_.note(table_.path(), fmt::format("{} of its cells hold a category that the model has "
                                             "not seen, and count as empty",
                                             unknown_categories));
  }
}

bool NodeTable::has_plain_index() const {
  if (!key_ || key_is_settled_ || is_named_like_id(table_.name(*key_))) return false;
  for (Index row = 0; row < rows(); ++row) {
    if (keys_[row] != std::to_string(row)) return false;
  }
  return true;
}

/// A node that has a label need not have an edge.
void NodeTable::admit_new_nodes() {
  Nodes& nodes = reading_.nodes;
  const Index count = nodes.count.value_or(0);
  std::shared_ptr<NameIndex> more;
  for (Index row = header_rows_; row < rows(); ++row) {
    if (vicinal::row_of(nodes, keys_[row])) continue;
    if (nodes.names) {
      if (!more) nodes.names = more = std::make_shared<NameIndex>(*nodes.names);
      nodes.count = more->add(keys_[row]) + 1;
    } else if (const Index id = parse_integer(keys_[row]).value_or(-1);
               id >= count && !are_scattered(id, count + rows())) {
      nodes.count = id + 1 - nodes.first;
    }
  }
}

/// Empty for a table in the nodes' order.
std::vector<NodeId> NodeTable::find_nodes() {
  Nodes& nodes = reading_.nodes;
  if (table_.first_row_is_ambiguous() && rows() > 1 &&
      (key_ ? !vicinal::row_of(nodes, keys_[0]) : nodes.count == rows() - 1)) {
    reading_.note(table_.path(), fmt::format("line {} is taken for a header", lines_[0]));
    header_rows_ = 1;
  }
  const bool has_index = has_plain_index() && nodes.count.value_or(rows()) == rows() &&
                         (!nodes.names || nodes.order != Nodes::Order::made_up);
  reading_.keys.emplace_back(table_.path(), has_index ? std::nullopt : key_);
  if (!key_ || has_index) {
    count_rows(nodes, table_.path(), rows() - header_rows_);
    reading_.without_ids.push_back({table_.path(), role_.name, has_index});
    return {};
  }
  if (nodes.is_open) admit_new_nodes();
  std::vector<NodeId> found(rows());
  parallel_for(rows(), 1 << 14,
               [&](Index row) { found[row] = vicinal::row_of(nodes, keys_[row]).value_or(-1); });
  require_host_bytes(nodes.count.value_or(0) * Index{sizeof(Index)});
  rows_.assign(nodes.count.value_or(0), -1);
  for (Index row = header_rows_; row < rows(); ++row) {
    if (found[row] < 0) fail_in_row(row, id_complaint(nodes, "the node", keys_[row]));
    if (std::exchange(rows_[found[row]], row) >= 0) {
      fail_in_row(row, fmt::format("node {} is listed again; list it once, or add --id-column none "
                                   "if these are no ids",
                                   describe_node(nodes, found[row])));
    }
  }
  if (rows() > header_rows_) reading_.saw_ids(table_.path(), rows_.front() >= 0);
  const std::span listed = std::span(found).subspan(header_rows_);
  if (listed.size() == rows_.size() && !reading_.shuffled && !std::ranges::is_sorted(listed)) {
    reading_.shuffled = {table_.path(), {listed.begin(), listed.end()}};
  }
  return found;
}

Tensor NodeTable::place() {
  const std::vector<NodeId> found = find_nodes();
  const Nodes& nodes = reading_.nodes;
  Tensor values = Tensor::host(DType::float32, {nodes.count.value_or(0), width_});
  auto* to = values.data<float>();
  if (rows() - header_rows_ < nodes.count) std::ranges::fill(values.span<float>(), NAN);
  parallel_for(std::ssize(blocks_), 1, [&](Index i) {
    const Block block = std::move(blocks_[i]);
    const auto* from = reinterpret_cast<const float*>(block.values.get());
    for (Index row = block.first_row; row < block.first_row + block.rows; ++row, from += width_) {
      if (row < header_rows_) continue;
      std::copy_n(from, width_, to + width_ * (found.empty() ? row - header_rows_ : found[row]));
    }
  });
  return values;
}

void NodeTable::fail(Index node, std::string_view cause) const {
  if (has_row(node)) fail_in_row(row_of(node), cause);
  fail_in(table_.path(), cause);
}

void NodeTable::fail_in_row(Index row, std::string_view cause) const {
  fail_at(table_.path(), lines_[row], cause);
}

}  // namespace vicinal
