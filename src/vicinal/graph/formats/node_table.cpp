#include "vicinal/graph/formats/node_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr auto key_names = std::to_array<std::string_view>(
    {"node", "node_id", "nodeid", "node id", "id", "vertex", "vertex_id", "node_idx"});

TableRole with_keys(TableRole role, const ReadOptions& options) {
  role.known.insert(role.known.end(), key_names.begin(), key_names.end());
  if (options.id_column != no_column) role.expect({options.id_column});
  return role;
}

/// Such as paper_id, PAPER ID and userId; but not acid.
bool ends_like_id(std::string_view name) {
  if (name.size() < 3 || lower_case(name.substr(name.size() - 2)) != "id") return false;
  const char before = name[name.size() - 3];
  return before == '_' || before == ' ' || (before >= 'a' && name[name.size() - 2] == 'I');
}

struct ParsedRows {
  std::vector<float> values;
  std::vector<Index> lines;
  StringList keys;
  StringList words;

  void add_cell(const Row& row, Index column, Cells cells, std::string_view what) {
    if (cells == Cells::finite) return values.push_back(row.real(column, what));
    if (cells == Cells::numbers) {
      return values.push_back(is_missing(row.field(column)) ? NAN : row.real(column, what));
    }
    std::string spare;
    words.push_back(row.text(column, what, spare));
    values.push_back(static_cast<float>(row.number(column).value_or(NAN)));
  }
};

}  // namespace

NodeTable::NodeTable(const Path& path, TableRole role, const ReadOptions& options)
    : table_(path, with_keys(std::move(role), options), options.text),
      observer_(options.text.observer) {
  if (table_.columns() == 0) fail_in(path, "the file is empty; fill it or remove it");
  find_key(options.id_column);
}

// One --id-column serves all tables, so a number gives way to a header that says otherwise.
void NodeTable::find_key(const std::string& choice) {
  const bool is_name = kind_of(choice) == Kind::word && choice != no_column;
  if (is_name) key_ = table_.find_chosen(choice);
  if (!key_) key_ = table_.find(key_names);
  if (key_ && !choice.empty() && table_.find_chosen(choice) != key_) {
    observer_.note(table_.path(), fmt::format("its ids are {}, whatever --id-column says",
                                              table_.describe(*key_)));
  }
  key_is_settled_ = key_ || table_.columns() == 1 || choice == no_column;
  if (key_is_settled_) return;
  const bool is_chosen = !choice.empty() && (!is_name || table_.has_header());
  key_ = is_chosen ? table_.chosen(choice, "--id-column") : key_in_header();
  key_is_settled_ = key_.has_value();
}

std::optional<Index> NodeTable::key_in_header() const {
  const SampleRows sample = table_.sample();
  const Index first = is_index(0) && table_.columns() > 2 ? 1 : 0;
  for (Index column = first; column < table_.columns(); ++column) {
    if (ends_like_id(table_.name(column)) && (column == first || holds_distinct_numbers(column))) {
      return column;
    }
  }
  if (!is_index(0)) return std::nullopt;
  if (first == 0 || table_.knows(first)) return 0;
  // pandas writes its index whether or not that holds the ids.
  if (holds_words(sample, first) && !holds_words(sample, 0)) return first;
  const auto is_row = [&](const SampleRow& row) {
    return parse_integer(row.cell(first)).value_or(most_nodes) <= std::ssize(sample);
  };
  const auto is_same = [&](const SampleRow& row) { return row.cell(0) == row.cell(first); };
  if (!holds_distinct_numbers(first) || sample.size() < 3 ||
      (sample.size() < 16 && !std::ranges::all_of(sample, is_row))) {
    return 0;
  }
  if (std::ranges::all_of(sample, is_same)) return first;
  fail_in(table_.path(),
          fmt::format("its ids may be its index or {}; add --id-column 1 or --id-column 2",
                      table_.describe(first)));
}

bool NodeTable::is_index(Index column) const {
  return table_.has_header() &&
         (table_.name(column).empty() || table_.name(column).starts_with("Unnamed: "));
}

bool NodeTable::holds_distinct_numbers(Index column) const {
  std::set<std::string> seen;
  return std::ranges::all_of(table_.sample(), [&](const SampleRow& row) {
    std::string id(row.cell(column));
    std::ranges::replace(id, ',', '.');
    return (row.kind(column) == Kind::digits || parse_integer(id)) && seen.insert(id).second;
  });
}

void NodeTable::guess_key(const std::vector<Index>& values) {
  Index column = 0;
  while (std::ranges::count(values, column) > 0) ++column;
  if (key_is_settled_ || column >= table_.columns()) return;
  const SampleRows sample = table_.sample();
  const auto is_binary = [](const SampleRow& row) {
    return std::ranges::all_of(row.cells, [](const std::string& cell) {
      return cell == "0" || cell == "1" || kind_of(cell) != Kind::digits;
    });
  };
  // Of two columns of numbers, the first is a key even if it repeats: that is then an error.
  const bool is_pair = table_.columns() == 2 && values.empty() && !sample.empty() &&
                       sample.front().kind(0) == Kind::digits &&
                       !std::ranges::all_of(sample, is_binary);
  if (is_pair || holds_words(sample, column) || holds_distinct_numbers(column)) key_ = column;
}

std::vector<Index> NodeTable::other_columns() const {
  std::vector<Index> columns;
  for (Index column = 0; column < table_.columns(); ++column) {
    if (column != key_ && (column > 0 || !is_index(column))) columns.push_back(column);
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

void NodeTable::read(const std::vector<Index>& columns, Cells cells, std::string_view what) {
  width_ = std::ssize(columns);
  table_.each_block([&](Row& row) -> Commit {
    ParsedRows parsed;
    for (std::string spare; row.next();) {
      // Short rows must not let a small file take much memory.
      if (cells == Cells::numbers && row.size() < width_ / 2) {
        row.reject(row.size(), what, "every cell");
      }
      parsed.lines.push_back(row.line());
      if (key_) parsed.keys.push_back(read_id(row, *key_, "the node", spare));
      for (const Index column : columns) parsed.add_cell(row, column, cells, what);
    }
    const auto values = allocate_pages(std::ssize(parsed.values) * Index{sizeof(float)});
    std::ranges::copy(std::exchange(parsed.values, {}), reinterpret_cast<float*>(values.get()));
    return [this, values, parsed = std::move(parsed)] {
      blocks_.push_back({rows(), std::ssize(parsed.lines), values});
      lines_.insert(lines_.end(), parsed.lines.begin(), parsed.lines.end());
      keys_.append(parsed.keys);
      words_.append(parsed.words);
      if (blocks_.size() % 64 == 1) {
        require_room(rows() * width_ * Index{sizeof(float)}, table_.share_done());
      }
    };
  });
}

/// Empty for a table in the nodes' order.
std::vector<NodeId> NodeTable::find_nodes(Nodes& nodes) {
  if (table_.first_row_is_doubtful() && rows() > 1 &&
      (key_ ? !vicinal::row_of(nodes, keys_[0]) : nodes.count == rows() - 1)) {
    observer_.note(table_.path(), fmt::format("line {} is taken for a header", lines_[0]));
    header_rows_ = 1;
  }
  if (!key_) {
    count_rows(nodes, table_.path(), rows() - header_rows_);
    return {};
  }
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
  return found;
}

Tensor NodeTable::place(Nodes& nodes) {
  const std::vector<NodeId> found = find_nodes(nodes);
  Tensor values = Tensor::host(DType::float32, {nodes.count.value_or(0), width_});
  auto* to = values.data<float>();
  if (rows() - header_rows_ < nodes.count) std::ranges::fill(values.span<float>(), NAN);
  parallel_for(std::ssize(blocks_), 1, [&](Index i) {
    const Block block = std::move(blocks_[i]);
    const auto* from = reinterpret_cast<const float*>(block.values.get());
    for (Index row = block.first_row; row < block.first_row + block.rows; ++row, from += width_) {
      if (row < header_rows_) continue;
      std::copy_n(from, width_, to + width_ * (key_ ? found[row] : row - header_rows_));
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
