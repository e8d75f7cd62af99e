#include "vicinal/graph/formats/edge_columns.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using Names = std::vector<std::string_view>;

/// Names of the two ends that go together.
struct Family {
  Names sources;
  Names targets;
  bool is_weak = false;
};

/// The likeliest first.
std::vector<Family> families() {
  return {{{"source", "src", "source_id", "src_id"},
           {"target", "dst", "destination", "target_id", "dst_id", "dest", "tgt"}},
          {{"from"}, {"to"}},
          {{":start_id", "_start"}, {":end_id", "_end"}},
          {{"head"}, {"tail"}, true},
          {{"u"}, {"v"}, true},
          {{"node1", "node_1", "id1", "id_1"}, {"node2", "node_2", "id2", "id_2"}, true},
          {{"source*", "src*"}, {"target*", "dst*", "dest*", "tgt*"}, true},
          {{"from*"}, {"to_*", "to *", "toid", "tonode*"}, true}};
}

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

struct NamedEnds {
  std::optional<Index> source;
  std::optional<Index> target;
  bool is_sure = false;
};

NamedEnds named_ends(const Table& table) {
  NamedEnds found;
  for (const Family& family : families()) {
    const NamedEnds pair{table.find(family.sources), table.find(family.targets),
                         !family.sources[0].ends_with('*')};
    // Names such as src_port are those of the ends only if no other column comes first.
    if (pair.source && pair.target) {
      return {pair.source, pair.target, pair.is_sure || std::min(pair.source, pair.target) == 0};
    }
    if (!found.source) found.source = pair.source;
    if (!found.target) found.target = pair.target;
  }
  return found;
}

bool is_empty(const Table& table, Index column) {
  const auto lacks_it = [&](const SampleRow& row) { return row.cell(column).empty(); };
  return table.name(column).empty() && std::ranges::all_of(table.sample(), lacks_it);
}

/// The columns that no name or choice has claimed, without any that numbers the rows.
std::vector<Index> free_columns(const Table& table,
                                std::initializer_list<std::optional<Index>> taken) {
  std::vector<Index> columns;
  for (Index column = 0; column < table.columns(); ++column) {
    if (std::ranges::count(taken, column) == 0 && !is_empty(table, column)) {
      columns.push_back(column);
    }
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
  ask_about_weights(table, others[0]);
}

/// As an index does that was saved without a header.
bool first_column_counts(SampleRows sample) {
  const Index first = sample.empty() ? -1 : parse_integer(sample.front().cell(0)).value_or(-1);
  return sample.size() > 3 && (first == 0 || first == 1) &&
         std::ranges::all_of(sample, [&](const SampleRow& row) {
           return parse_integer(row.cell(0)) == first + (&row - sample.data());
         });
}

bool could_be_end(const Table& table, const EdgeColumns& ends, Index column) {
  const SampleRows sample = table.sample();
  const bool targets_are_words = holds_words(sample, ends.target);
  if (holds_words(sample, column)) return targets_are_words || holds_words(sample, ends.source);
  if (!holds_whole_numbers(table, column)) return false;
  if (table.has_header()) return !targets_are_words;
  // Words between two numbers may be the relations of triples.
  if (targets_are_words) return !holds_words(sample, ends.source);
  return column == 2 && first_column_counts(sample);
}

std::optional<Index> direction_column(const Table& table) {
  const auto column = table.find_named("type");
  const auto says_it = [&](const SampleRow& row) {
    return parse_edge_type(row.cell(column.value_or(0))).has_value();
  };
  return column && std::ranges::any_of(table.sample(), says_it) ? column : std::nullopt;
}

/// The options, with the columns that a model was trained on or that a format fixes as if chosen.
ReadOptions with_known_columns(const Table& table, const EdgeComments& comments,
                               ReadOptions options) {
  const auto choose = [&](std::string& choice, std::optional<Index> column) {
    if (!choice.empty() || !column) return;
    choice = table.name(*column).empty() ? std::to_string(*column + 1) : table.name(*column);
  };
  if (const auto& trained = options.trained) {
    const Index width = trained->edge_table_width;
    const auto source = find_again(table, trained->source, width);
    const auto target = find_again(table, trained->target, width);
    if (source && target && (options.source_column + options.target_column).empty()) {
      choose(options.source_column, source);
      choose(options.target_column, target);
    }
    choose(options.weight_column, find_again(table, trained->weight, width));
    if (!trained->weighted && options.weight_column.empty()) options.weight_column = no_column;
  }
  if (comments.is_konect && !table.has_header() && table.columns() > 1) {
    choose(options.source_column, 0);
    choose(options.target_column, 1);
    if (comments.is_weighted && table.columns() > 2) choose(options.weight_column, 2);
    if (options.weight_column.empty()) options.weight_column = no_column;
  }
  return options;
}

/// Of labels, the split and times.
std::vector<Index> columns_of_task(const Table& table, const ReadOptions& options) {
  std::vector<Index> used = find_edge_label_columns(table, options);
  if (table.has_header()) {
    std::ranges::copy(split_columns(table, options), std::back_inserter(used));
  }
  for (const std::string& choice : options.time_columns) {
    used.push_back(table.find_chosen(choice).value_or(-1));
  }
  return used;
}

std::optional<Index> id_column_of(const Table& table, const EdgeColumns& ends) {
  const auto column = table.find(Names{"id", "edge_id", "edge"});
  return column == ends.source || column == ends.target ? std::nullopt : column;
}

/// Those that number the rows, or are empty.
std::vector<Index> columns_of_no_use(const Table& table) {
  std::vector<Index> columns;
  for (Index column = 0; column < table.columns(); ++column) {
    const auto names_it = [&](std::string_view name) {
      return fits_name(table.name(column), name);
    };
    if (std::ranges::any_of(row_names, names_it) || names_it("key") || is_empty(table, column) ||
        (table.has_header() && table.name(column).empty())) {
      columns.push_back(column);
    }
  }
  return columns;
}

}  // namespace

TableRole edge_role(const ReadOptions& options) {
  TableRole role{.name = "edges", .least_columns = 2};
  for (const Family& family : families()) {
    for (const Names* names : {&family.sources, &family.targets}) {
      role.known.insert(role.known.end(), names->begin(), names->end());
      if (family.is_weak) role.weak.insert(role.weak.end(), names->begin(), names->end());
    }
  }
  role.expect({options.source_column, options.target_column});
  if (options.trained) role.expect({options.trained->source.name, options.trained->target.name});
  return role;
}

EdgeColumns find_edge_columns(const Table& table, const EdgeComments& comments,
                              const ReadOptions& given) {
  const ReadOptions options = with_known_columns(table, comments, given);
  const auto chosen_or = [&](const std::string& choice, const char* option,
                             std::optional<Index> named) {
    return choice.empty() ? named : table.chosen(choice, option);
  };
  const NamedEnds named = named_ends(table);
  auto source = chosen_or(options.source_column, "--source-column", named.source);
  auto target = chosen_or(options.target_column, "--target-column", named.target);
  const auto weight =
      options.weight_column == no_column
          ? std::nullopt
          : chosen_or(options.weight_column, "--weight-column", table.find(weight_names));
  const bool is_sure = named.is_sure || (source && target &&
                                         !(options.source_column + options.target_column).empty());
  const auto relation = find_relation_column(table, options);
  std::vector<Index> others = free_columns(table, {source, target, weight, relation});
  for (const Index column : columns_of_task(table, options)) std::erase(others, column);
  const Index wanted = (source ? 0 : 1) + (target ? 0 : 1);
  if (std::ssize(others) < wanted || (source && source == target)) ask_about_ends(table);
  for (std::optional<Index>* end : {&source, &target}) {
    if (*end) continue;
    *end = others.front();
    others.erase(others.begin());
  }
  EdgeColumns columns{source.value_or(0), target.value_or(1), weight};
  columns.direction = options.as_format_1 ? std::nullopt : direction_column(table);
  std::erase(others, columns.direction);
  columns.relation = relation;
  columns.id = id_column_of(table, columns);
  columns.has_split = has_named_split(table, options);
  columns.others = columns_of_no_use(table);

  const SampleRows sample = table.sample();
  const bool has_dictionary = !sample.empty() && sample.front().cell(2).starts_with('{');
  // Ends that were guessed are certain only if no other column could be one.
  const auto is_rival = [&](Index column) { return could_be_end(table, columns, column); };
  if (!is_sure && !has_dictionary && std::ranges::any_of(others, is_rival)) ask_about_ends(table);
  if (has_dictionary && options.weight_column != no_column && weight.value_or(2) == 2) {
    columns.weight_is_in_dictionary = std::ranges::any_of(sample, [](const SampleRow& row) {
      return row.cell(2).find("'weight':") != std::string::npos;
    });
    if (columns.weight_is_in_dictionary) columns.weight = 2;
  } else if (!table.has_header() && options.weight_column.empty()) {
    columns.weight = unnamed_weight(table, others);
    columns.weight_is_guessed = columns.weight && !options.as_format_1;
  }
  return columns;
}

std::optional<Index> find_relation_column(const Table& table, const ReadOptions& options) {
  const std::string& choice = options.relation_column;
  const auto& trained = options.trained;
  if (choice == no_column || options.as_format_1 || (trained && trained->relations.empty())) {
    return {};
  }
  if (!choice.empty()) return table.chosen(choice, "--relation-column");
  const auto known =
      trained ? find_again(table, trained->relation, trained->edge_table_width) : std::nullopt;
  const auto column = known ? known : table.find_named("relation");
  // The labels must not travel with the messages.
  const bool is_label = std::ranges::count(find_edge_label_columns(table, options), column) > 0;
  const bool is_ignored = std::ranges::count(options.ignored_columns, "relation") > 0;
  return is_label || is_ignored ? std::nullopt : column;
}

std::vector<Index> find_edge_label_columns(const Table& table, const ReadOptions& options) {
  std::vector<std::string> names = options.label_columns;
  if (names.empty() && options.trained) names = options.trained->labels;
  if (names.empty()) names = {table.find_named("label") ? "label" : "class"};
  std::vector<Index> columns;
  for (const std::string& name : names) {
    const auto column = table.find_named(name);
    const auto is_it = [&](const std::string& other) { return table.find_named(other) == column; };
    const auto is_blank = [&](const SampleRow& row) {
      return row.cell(column.value_or(0)).empty();
    };
    // Gephi writes the column, and leaves it empty.
    if (!column || std::ranges::any_of(options.ignored_columns, is_it) ||
        (direction_column(table) && std::ranges::all_of(table.sample(), is_blank))) {
      return {};
    }
    columns.push_back(*column);
  }
  return columns;
}

bool has_named_split(const Table& table, const ReadOptions& options) {
  if (!options.split_column.empty()) return table.find_named(options.split_column).has_value();
  return table.has_header() && !split_columns(table, options).empty();
}

bool names_ends(const Table& table) {
  const NamedEnds named = named_ends(table);
  return named.source && named.target;
}

bool may_name_two_types(std::string_view source, std::string_view target) {
  const TableRole role = edge_role({});
  const auto is_sender = [](std::string_view name) { return fits_name(name, "sender*"); };
  // Such as payer and payee, or user_a and user_b.
  const bool start_alike = lower_case(source.substr(0, 4)) == lower_case(target.substr(0, 4));
  return !source.empty() && !target.empty() && !start_alike && !is_sender(source) &&
         !role.knows(source) && !role.knows(target);
}

void ask_about_weights(const Table& table, Index column) {
  fail_in(table.path(),
          fmt::format("it is not clear whether {} holds weights, or such as times or types; add "
                      "--weight-column {} or --weight-column none",
                      table.describe(column), column + 1));
}

bool is_usual_weight_name(std::string_view name) {
  return std::ranges::any_of(weight_names, [&](auto known) { return fits_name(name, known); });
}

std::optional<Direction> parse_edge_type(std::string_view cell) {
  const std::string word = lower_case(cell);
  if (word == "directed") return Direction::as_given;
  if (word == "undirected" || word == "mutual") return Direction::undirected;
  return std::nullopt;
}

std::string_view id_space_of(std::string_view name) {
  const std::size_t open = name.find("_ID(");
  if (open == std::string_view::npos || !name.ends_with(')')) return {};
  return name.substr(open + 4, name.size() - open - 5);
}

}  // namespace vicinal
