// Which column of a table holds the nodes' ids.
#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/io/csv.hpp"

namespace vicinal {
namespace {

constexpr auto key_names = std::to_array<std::string_view>(
    {"node", "node_id", "nodeid", "node id", "id", ":id", "vertex", "vertex_id", "node_idx"});

TableRole with_keys(TableRole role, const Reading& reading) {
  if (reading.edge_rows) return reading.edge_rows->role;
  const ReadOptions& options = reading.options;
  if (reading.nodes.level == Level::graphs) role.expect({"graph", "graph_id"});
  role.known.insert(role.known.end(), key_names.begin(), key_names.end());
  if (options.id_column != no_column) role.expect({options.id_column});
  role.expect({reading.schema.id.name, options.trained ? options.trained->id.name : ""});
  return role;
}

TextOptions text_options_for(const Path& path, const TableRole& role, TextOptions options) {
  if (is_linqs_content(path)) options.without_header.push_back(role.name);
  return options;
}

bool counts_its_rows(SampleRows sample, Index column) {
  const Index first = parse_integer(sample.front().cell(column)).value_or(-1);
  return (first == 0 || first == 1) && std::ranges::all_of(sample, [&](const SampleRow& row) {
           return parse_integer(row.cell(column)) == first + (&row - sample.data());
         });
}

}  // namespace

bool is_named_like_id(std::string_view name) {
  if (std::ranges::any_of(key_names, [&](auto known) { return fits_name(name, known); })) {
    return true;
  }
  if (name.size() < 3 || lower_case(name.substr(name.size() - 2)) != "id") return false;
  const char before = name[name.size() - 3];
  return before == '_' || before == ' ' || (before >= 'a' && name[name.size() - 2] == 'I');
}

bool is_linqs_content(const Path& path) {
  return extension_of(path) == ".content";
}

NodeTable::NodeTable(const Path& path, TableRole role, Reading& reading)
    : reading_(reading),
      role_(with_keys(std::move(role), reading)),
      table_(path, role_, text_options_for(path, role_, reading.options.text)) {
  if (table_.columns() == 0) fail_in(path, "the file is empty; fill it or remove it");
  find_key();
}

Table NodeTable::table_again() const {
  TextOptions options = text_options_for(table_.path(), role_, reading_.options.text);
  options.observer.on_note = {};
  return {table_.path(), role_, options};
}

// One --id-column serves all tables, so a number gives way to a header that says otherwise.
void NodeTable::find_key() {
  const ReadOptions& options = reading_.options;
  const std::string& choice = options.id_column;
  const TableColumn& features_id = reading_.schema.id;
  key_is_settled_ = true;
  if (reading_.edge_rows) return;
  if (is_linqs_content(table_.path())) return set_key(0);
  for (const auto& [path, key] : reading_.keys) {
    if (is_same_file(table_.path(), path)) return set_key(key);
  }
  const bool is_name = kind_of(choice) == Kind::word && choice != no_column;
  if (is_name) key_ = table_.find_chosen(choice);
  if (choice.empty()) key_ = table_.find_named(features_id.name);
  if (const auto& trained = options.trained; !key_ && choice.empty() && trained) {
    key_ =
        find_again(table_, trained->id, role_.name == "features" ? trained->feature_file_width : 0);
  }
  if (!key_ && reading_.nodes.level == Level::graphs) key_ = table_.find(graph_names);
  if (!key_) key_ = table_.find(key_names);
  if (key_ && !choice.empty() && table_.find_chosen(choice) != key_) {
    reading_.note(table_.path(),
                  fmt::format("its ids are {}, whatever --id-column says", table_.describe(*key_)));
  }
  if (key_ || table_.columns() == 1 || choice == no_column) return;
  key_is_settled_ = !choice.empty() && (!is_name || table_.has_header());
  key_ = key_is_settled_ ? table_.chosen(choice, "--id-column") : key_in_header();
}

std::optional<Index> NodeTable::key_in_header() const {
  const Index first = is_index(0) && table_.columns() > 2 ? 1 : 0;
  std::optional<Index> repeating;
  for (Index column = first; column < table_.columns(); ++column) {
    if (!is_named_like_id(table_.name(column))) continue;
    if (holds_distinct_numbers(column)) return column;
    if (column == first) repeating = column;
  }
  return repeating || !is_index(0) ? repeating : 0;
}

bool NodeTable::is_index(Index column) const {
  const std::string name = lower_case(table_.name(column));
  return table_.has_header() &&
         ((name.empty() && column == 0) || name.starts_with("unnamed: ") || name == "level_0");
}

bool NodeTable::holds_distinct_numbers(Index column) const {
  std::set<std::string> seen;
  return std::ranges::all_of(table_.sample(), [&](const SampleRow& row) {
    if (is_total(row.cell(0))) return true;
    std::string id(row.cell(column));
    std::ranges::replace(id, ',', '.');
    return (row.kind(column) == Kind::digits || parse_integer(id)) && seen.insert(id).second;
  });
}

bool NodeTable::holds_nodes(Index column) const {
  const SampleRows sample = table_.sample();
  std::set<NodeId> seen;
  for (const SampleRow& row : sample) {
    if (const auto node = vicinal::row_of(reading_.nodes, unguarded(row.cell(column)))) {
      if (!seen.insert(*node).second) return false;
    }
  }
  return 2 * seen.size() > sample.size();
}

void NodeTable::guess_key(const std::vector<Index>& values) {
  const SampleRows sample = table_.sample();
  if (key_is_settled_ || sample.empty()) return;
  std::vector<Index> free;
  const std::vector<Index> of_split = split_columns(table_, reading_.options);
  for (Index column = 0; column < table_.columns(); ++column) {
    if (std::ranges::count(values, column) + std::ranges::count(of_split, column) == 0) {
      free.push_back(column);
    }
  }
  if (free.empty()) return;

  const auto is_binary = [](const SampleRow& row) {
    return std::ranges::all_of(row.cells, [](const std::string& cell) {
      return cell == "0" || cell == "1" || kind_of(cell) != Kind::digits;
    });
  };
  // Of two columns of numbers, the first is a key even if it repeats: that is then an error.
  const bool is_pair = table_.columns() == 2 && values.empty() &&
                       sample.front().kind(0) == Kind::digits &&
                       !std::ranges::all_of(sample, is_binary);
  std::set<std::string_view> firsts;
  for (const SampleRow& row : sample) firsts.insert(row.cell(free[0]));
  const bool are_names = holds_words(sample, free[0]) && 2 * firsts.size() > sample.size();
  const bool leaves_values = !values.empty() || free.size() > 1;
  if (!key_ && leaves_values && (is_pair || are_names || holds_distinct_numbers(free[0]))) {
    key_ = free[0];
  }
  const bool is_named = key_ && is_named_like_id(table_.name(*key_));
  if (key_ && holds_nodes(*key_) && (is_named || !counts_its_rows(sample, *key_))) return;
  look_for_other_key(free, values.empty() && key_ && free.size() == 2 && holds_nodes(*key_));
}

/// The first column may be no more than an index, or another value.
void NodeTable::look_for_other_key(const std::vector<Index>& free, bool leaves_no_values) {
  const SampleRows sample = table_.sample();
  for (const Index column : free) {
    const auto is_same = [&](const SampleRow& row) {
      return key_ && row.cell(*key_) == row.cell(column);
    };
    if (!holds_nodes(column) || std::ranges::all_of(sample, is_same)) continue;
    if (holds_words(sample, column)) return set_key(column);
    // In a few rows, distinct numbers are no surprise.
    const bool is_telling = sample.size() >= 16 || (sample.size() > 2 && key_ && is_index(*key_));
    if (is_telling && !leaves_no_values) ask_about_key(column);
  }
}

void NodeTable::ask_about_key(Index column) const {
  const std::string other = key_ && key_ != column ? std::to_string(*key_ + 1) : "none";
  fail_in(table_.path(), fmt::format("{} may hold the nodes' ids, or values; add --id-column {} if "
                                     "they are ids, or --id-column {}",
                                     table_.describe(column), column + 1, other));
}

}  // namespace vicinal
