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
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/graph/listed_edges.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/parted_table.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// From a row as it was parsed.
void fill_and_flag(const float* from, const std::vector<FeatureColumn>& columns, float* to) {
  for (const FeatureColumn& column : columns) {
    const bool is_gap = std::isnan(*from);
    for (Index i = 0; i < column.values(); ++i, ++from) {
      *to++ = !is_gap ? *from : column.fill.empty() ? 0 : column.fill[i];
    }
    if (column.has_gaps) *to++ = is_gap ? 1 : 0;
  }
}

/// For lines that rise. `next` starts as null, and keeps the place among the `wanted` ones.
bool is_next_of(const std::vector<Index>& wanted, Index line, const Index*& next) {
  const Index* end = wanted.data() + wanted.size();
  if (next == nullptr) next = std::lower_bound(wanted.data(), end, line);
  if (next == end || *next != line) return false;
  ++next;
  return true;
}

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
  const CellReader reader(columns, cells, what);
  width_ = reader.width();
  counts_.resize(columns.size());
  std::vector<Index> wanted{key_.value_or(0)};
  for (const FeatureColumn& column : columns) wanted.push_back(column.place);
  const Nodes& nodes = reading_.nodes;
  const std::vector<Index>* lines = reading_.edge_rows ? reading_.edge_rows->lines.get() : nullptr;
  const bool skips_totals = holds_numbers(table_.sample(), 0) && table_.columns() > 1;
  const auto is_no_node = [&](const Row& row) {
    return is_row_of_totals(row, skips_totals) && !vicinal::row_of(nodes, row.field(0));
  };
  const auto parse = [&](Row& row) -> Commit {
    CellReader::Block parsed = reader.new_block();
    std::vector<Index> own_lines;
    StringList keys;
    const Index* next = nullptr;
    for (std::string spare; row.next();) {
      if (lines != nullptr ? !is_next_of(*lines, row.line(), next) : is_no_node(row)) continue;
      // Short rows must not let a small file take much memory.
      if (cells == Cells::numbers && row.size() < std::ssize(columns) / 2) {
        row.reject(row.size(), what, "every cell");
      }
      own_lines.push_back(row.line());
      if (key_) keys.push_back(read_id(row, *key_, "the node", spare));
      reader.add(row, parsed);
      if (parsed.values.capacity() - parsed.values.size() < static_cast<std::size_t>(width_)) {
        require_host_bytes(12 * std::ssize(parsed.values));
      }
    }
    const auto values = allocate_pages(std::ssize(parsed.values) * Index{sizeof(float)});
    std::ranges::copy(std::exchange(parsed.values, {}), reinterpret_cast<float*>(values.get()));
    return [&, values, own_lines = std::move(own_lines), keys = std::move(keys),
            words = std::move(parsed.words), counts = std::move(parsed.counts)] {
      blocks_.push_back({rows(), std::ssize(own_lines), values});
      lines_.insert(lines_.end(), own_lines.begin(), own_lines.end());
      keys_.append(keys);
      words_.append(words);
      count_block(counts);
    };
  };
  const Holders& holders = reading_.holders;
  read_together(holders, [&] { table_.each_block(wanted, parse, holders.part()); });
  if (holders.are_several()) join_parts();
}

/// All but the values.
void NodeTable::join_parts() {
  const Holders& holders = reading_.holders;
  const Index first = starts_from(holders->all_gather(std::vector{rows()}))[holders->rank()];
  for (Block& block : blocks_) block.first_row += first;
  lines_ = holders->concatenate(std::move(lines_));
  keys_ = concatenate(holders, std::move(keys_));
  words_ = concatenate(holders, std::move(words_));

  std::vector<std::array<Index, 4>> numbers;
  numbers.reserve(counts_.size());
  StringList strangers;
  for (CellCounts& column : counts_) {
    const CellCounts own = std::exchange(column, {});
    numbers.push_back({own.gaps, own.known, own.unknown, own.line});
    strangers.push_back(own.stranger);
  }
  strangers = concatenate(holders, std::move(strangers));
  for (Index i = 0; const auto [gaps, known, unknown, line] : holders->all_gather(numbers)) {
    counts_[i % counts_.size()].add({gaps, known, unknown, line, std::string(strangers[i])});
    ++i;
  }
}

void NodeTable::count_block(const std::vector<CellCounts>& counts) {
  for (std::size_t i = 0; i < counts.size(); ++i) counts_[i].add(counts[i]);
  if (blocks_.size() % 64 == 1) {
    require_room(rows() * width_ * Index{sizeof(float)}, table_.fraction_done());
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
  if (table_.first_row_is_ambiguous() && rows() > 1 && !reading_.edge_rows &&
      (key_ ? !vicinal::row_of(nodes, keys_[0]) : nodes.count == rows() - 1)) {
    reading_.note(table_.path(), fmt::format("line {} is taken for a header", lines_[0]));
    header_rows_ = 1;
  }
  const bool has_index = has_plain_index() && nodes.count.value_or(rows()) == rows() &&
                         (!nodes.names || nodes.order != Nodes::Order::made_up);
  reading_.keys.emplace_back(table_.path(), has_index ? std::nullopt : key_);
  if (!key_ || has_index) {
    if (!reading_.edge_rows || !reading_.edge_rows->lines) {
      require_row_order(table_.path(),
                        "save the ids as a column, as pandas does after reset_index()");
    }
    count_rows(nodes, table_.path(), rows() - header_rows_);
    reading_.without_ids.push_back({table_.path(), role_.name, has_index});
    return {};
  }
  if (nodes.is_open) admit_new_nodes();
  std::vector<NodeId> found =
      nodes.names ? nodes.names->find_all(keys_) : std::vector<NodeId>(rows());
  parallel_for(nodes.names ? 0 : rows(), 1 << 14,
               [&](Index row) { found[row] = vicinal::row_of(nodes, keys_[row]).value_or(-1); });
  require_host_bytes(nodes.count.value_or(0) * Index{sizeof(Index)});
  rows_.assign(nodes.count.value_or(0), -1);
  for (Index row = header_rows_; row < rows(); ++row) {
    if (found[row] < 0) {
      fail_in_row(row,
                  id_complaint(nodes, fmt::format("the {}", noun_of(nodes.level)), keys_[row]));
    }
    if (std::exchange(rows_[found[row]], row) >= 0) {
      fail_in_row(row, fmt::format("{} is listed again; list it once, or add --id-column none "
                                   "if these are no ids",
                                   with_noun(nodes, found[row])));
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
  const Features values = place_features({});
  if (!values.holders().are_several()) return values.dense();
  return take_rows(values, Tensor::of(all_up_to(values.rows()))).dense();
}

Features NodeTable::place_features(const std::vector<FeatureColumn>& columns) {
  const std::vector<NodeId> found = find_nodes();
  const Index nodes = reading_.nodes.count.value_or(0);
  const Index width = width_ + std::ranges::count_if(columns, &FeatureColumn::has_gaps);
  const bool are_whole =
      width == width_ && (columns.empty() || std::ranges::none_of(counts_, &CellCounts::gaps));
  const auto node_in = [&](Index row) { return found.empty() ? row - header_rows_ : found[row]; };
  // A part stays in the file's order.
  const bool is_part = reading_.holders.are_several();
  const ItemRange own = blocks_.empty() ? ItemRange()
                                        : ItemRange{blocks_.front().first_row,
                                                    blocks_.back().first_row + blocks_.back().rows};
  std::vector<NodeId> places(is_part ? nodes : 0, -1);
  const Tensor values = Tensor::host(DType::float32, {is_part ? own.size() : nodes, width});
  if (rows() - header_rows_ < nodes) std::ranges::fill(values.span<float>(), NAN);
  parallel_for(std::ssize(blocks_), 1, [&, all = values.data<float>()](Index i) {
    const Block block = std::move(blocks_[i]);
    const auto* from = reinterpret_cast<const float*>(block.values.get());
    for (Index row = block.first_row; row < block.first_row + block.rows; ++row, from += width_) {
      if (row < header_rows_) continue;
      if (is_part) places[node_in(row)] = static_cast<NodeId>(row - own.first);
      float* to = all + width * (is_part ? row - own.first : node_in(row));
      are_whole ? void(std::copy_n(from, width, to)) : fill_and_flag(from, columns, to);
    }
  });
  return is_part ? Features(values, reading_.holders, Tensor::of(places)) : Features(values);
}

void NodeTable::fail(Index node, std::string_view cause) const {
  if (has_row(node)) fail_in_row(row_of(node), cause);
  fail_in(table_.path(), cause);
}

void NodeTable::fail_in_row(Index row, std::string_view cause) const {
  fail_at(table_.path(), lines_[row], cause);
}

}  // namespace vicinal
