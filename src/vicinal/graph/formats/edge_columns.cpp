#include "vicinal/graph/formats/edge_columns.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

// The likeliest first.
constexpr auto source_names =
    std::to_array<std::string_view>({"source", "src", "from", "source_id", "source*", "src*",
                                     "from*", "head", "u", "node1", "node_1", "id1", "id_1"});
constexpr auto target_names = std::to_array<std::string_view>(
    {"target", "dst", "to", "destination", "target_id", "target*", "dst*", "dest*", "tgt*", "to_*",
     "to *", "tonode*", "tail", "v", "node2", "node_2", "id2", "id_2"});
constexpr auto weight_names = std::to_array<std::string_view>(
    {"weight", "weights", "edge_weight", "edge weight", "w", "value"});
constexpr auto row_names = std::to_array<std::string_view>({"id", "index", "edge", "edge_id"});

[[noreturn]] void ask_about_ends(const Table& table) {
  fail_in(table.path(), table.columns() == 1
                            ? "it has one column; write a source and a target on each line"
                            : "it is not clear which columns hold the edges; name them with "
                              "--source-column and --target-column");
}

bool holds_whole_numbers(const Table& table, Index column) {
  return holds_numbers(table.sample(), column) &&
         std::ranges::all_of(table.sample(), [&](const SampleRow& row) {
           return row.kind(column) != Kind::number || parse_integer(row.cell(column));
         });
}

/// The columns that no name or choice has claimed, without any that numbers the rows.
std::vector<Index> free_columns(const Table& table,
                                std::initializer_list<std::optional<Index>> taken) {
  std::vector<Index> columns;
  for (Index column = 0; column < table.columns(); ++column) {
    if (std::ranges::count(taken, column) == 0) columns.push_back(column);
  }
  const bool starts_with_index =
      table.has_header() && (table.name(0).empty() || table.find(row_names) == 0);
  if (starts_with_index && table.columns() > 2) std::erase(columns, 0);
  return columns;
}

/// Of three bare columns, the third.
std::optional<Index> unnamed_weight(const Table& table, std::vector<Index> others) {
  const SampleRows sample = table.sample();
  std::erase_if(others, [&](Index column) { return !holds_numbers(sample, column); });
  if (others.empty()) return std::nullopt;
  const bool are_times = std::ranges::all_of(sample, [&](const SampleRow& row) {
    return row.kind(others[0]) == Kind::digits && row.cell(others[0]).size() >= 9;
  });
  if (others.size() == 1 && !are_times) return others[0];
  fail_in(table.path(), fmt::format("it is not clear whether {} holds weights; add --weight-column "
                                    "{} or --weight-column none",
                                    table.describe(others[0]), others[0] + 1));
}

}  // namespace

TableRole edge_role(const ReadOptions& options) {
  TableRole role{"edges", {source_names.begin(), source_names.end()}, 2};
  role.known.insert(role.known.end(), target_names.begin(), target_names.end());
  role.weak = {"head",   "tail",   "u",   "v",   "node1", "node2",
               "node_1", "node_2", "id1", "id2", "id_1",  "id_2"};
  role.expect({options.source_column, options.target_column});
  return role;
}

EdgeColumns find_edge_columns(const Table& table, const ReadOptions& options) {
  const auto pick = [&](const std::string& choice, const char* option, ColumnNames names) {
    return choice.empty() ? table.find(names) : table.chosen(choice, option);
  };
  std::optional<Index> source = pick(options.source_column, "--source-column", source_names);
  std::optional<Index> target = pick(options.target_column, "--target-column", target_names);
  std::optional<Index> weight;
  if (options.weight_column != no_column) {
    weight = pick(options.weight_column, "--weight-column", weight_names);
  }
  std::vector<Index> others = free_columns(table, {source, target, weight});
  const Index wanted = (source ? 0 : 1) + (target ? 0 : 1);
  if (std::ssize(others) < wanted || (source && source == target)) ask_about_ends(table);
  for (std::optional<Index>* end : {&source, &target}) {
    if (*end) continue;
    *end = others.front();
    others.erase(others.begin());
  }
  EdgeColumns columns{source.value_or(0), target.value_or(1), weight};

  const SampleRows sample = table.sample();
  const bool has_dictionary = !sample.empty() && sample.front().cell(2).starts_with('{');
  // Ends that were taken by their place are certain only if no other column could be one.
  const auto could_be_end = [&](Index column) {
    const bool of_words =
        holds_words(sample, columns.source) || holds_words(sample, columns.target);
    return holds_words(sample, column) ? of_words
                                       : table.has_header() && holds_whole_numbers(table, column) &&
                                             !holds_words(sample, columns.target);
  };
  if (wanted > 0 && !has_dictionary && std::ranges::any_of(others, could_be_end)) {
    ask_about_ends(table);
  }
  if (!options.weight_column.empty() || weight) return columns;
  if (has_dictionary) {
    columns.weight_is_in_dictionary = std::ranges::any_of(sample, [](const SampleRow& row) {
      return row.cell(2).find("'weight':") != std::string::npos;
    });
    if (columns.weight_is_in_dictionary) columns.weight = 2;
  } else if (!table.has_header()) {
    columns.weight = unnamed_weight(table, others);
  }
  return columns;
}

}  // namespace vicinal
