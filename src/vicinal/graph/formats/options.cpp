#include "vicinal/graph/formats/options.hpp"

#include <array>

#include <fmt/format.h>

#include "vicinal/io/choices.hpp"
#include "vicinal/io/table.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using Text = const std::string&;

template <class Choice>
Choice one_of(std::string_view option, Text value, std::initializer_list<std::string_view> names) {
  return parse_choice<Choice>(option, value, {names.begin(), names.size()});
}

std::vector<std::string> roles_of(std::string_view option, Text list) {
  std::vector<std::string> roles = items_of(list);
  for (Text role : roles) {
    one_of<int>(option, role, {"edges", "features", "labels", "split", "names", "edge-features"});
  }
  return roles;
}

Index split_index_of(Text value) {
  if (const Index index = parse_integer(value).value_or(-1); index >= 0) return index;
  throw InputError(
      fmt::format("--split-index is {}; give a whole number from 0, or all", quote(value)));
}

std::vector<std::string> node_types_of(Text value) {
  if (value == no_column) return {};
  std::vector<std::string> types = items_of(value);
  if (types.size() == 2 && !types[0].empty() && !types[1].empty()) return types;
  throw InputError(
      fmt::format("--node-types is {}; give two, such as user,item, or none", quote(value)));
}

template <auto Setting>
void assign(ReadOptions& options, Text value) {
  options.*Setting = value;
}

template <auto Setting>
void assign_list(ReadOptions& options, Text value) {
  options.*Setting = items_of(value);
}

}  // namespace

std::vector<std::string> items_of(const std::string& list) {
  const std::string line = list + "\n";
  const auto rows = sample_of({line}, {.delimiter = ',', .comments = Comments::read});
  if (rows.size() == 1) return rows.front().cells;
  throw InputError(fmt::format("{} is not a list; put commas between its items", quote(list)));
}

std::span<const ReadOption> read_options() {
  using To = ReadOptions;
  constexpr bool spelling = true;
  static constexpr auto all = std::to_array<ReadOption>({
      {"edges", "A graph's file", assign<&To::edges>},
      {"features", "A table or an array with a row for each node; or none", assign<&To::features>},
      {"edge-features", "The same for each listed edge", assign<&To::edge_features>},
      {"labels", "A row for each node, of labels", assign<&To::labels>},
      {"split", "The same, of train, valid or test; a folder of three lists; or none",
       assign<&To::split>},
      {"names", "A list of the nodes' names, in the order of the rows", assign<&To::names>},
      {"graphs", "A table with the label of each graph", assign<&To::graphs>},
      {"format", "Of a graph in text: edges, mtx, metis, pajek, dimacs, gml or graphml",
       [](To& to, Text value) {
         to.format = one_of<TextFormat>(
             "--format", value, {"edges", "mtx", "metis", "pajek", "dimacs", "gml", "graphml"});
       }},
      {"ids", "What ids are: rows (from 0), from-1 or names",
       [](To& to, Text value) {
         to.ids = one_of<Ids>("--ids", value, {"rows", "from-1", "names"});
       },
       spelling},
      {"row-order", "What a file without ids follows: ids, or the table that has them",
       [](To& to, Text value) {
         to.row_order = one_of<RowOrder>("--row-order", value, {"ids", "table"});
       },
       spelling},
      {"edge-array", "Which way an array of two edges lies: 2xE or Ex2",
       [](To& to, Text value) {
         to.edge_array = one_of<EdgeArray>("--edge-array", value, {"2xE", "Ex2"});
       },
       spelling},
      {"split-index", "Which of several splits, from 0; or all, to train on each",
       [](To& to, Text value) {
         to.takes_all_splits = value == "all";
         to.split_index = to.takes_all_splits ? 0 : split_index_of(value);
       },
       spelling},
      {"time-column", "Split by this column, or each table's; no later edge carries a message",
       assign_list<&To::time_columns>, spelling},
      {"split-at", "The times at which validation and the test start", assign_list<&To::split_at>,
       spelling},
      {"node-types", "Of the two ends in one table of edges, such as user,item; or none",
       [](To& to, Text value) { to.node_types = node_types_of(value); }, spelling},
      {"link-relations", "The types of edge to predict, with commas between them",
       assign_list<&To::link_relations>},
      {"unknown-edges", "Those with an unknown node or relation: refuse or drop",
       [](To& to, Text value) {
         to.drops_unknown_edges = one_of<bool>("--unknown-edges", value, {"refuse", "drop"});
       },
       spelling},
      {"source-column", "By name, or by number from 1", assign<&To::source_column>},
      {"target-column", "Likewise", assign<&To::target_column>},
      {"weight-column", "Likewise, or none", assign<&To::weight_column>},
      {"relation-column", "Likewise, or none", assign<&To::relation_column>},
      {"id-column", "Of features, labels and split; or none", assign<&To::id_column>},
      {"feature-columns", "With commas between them", assign_list<&To::feature_columns>},
      {"edge-feature-columns", "Likewise, of the edges' table",
       assign_list<&To::edge_feature_columns>},
      {"ignore-columns", "Likewise, those that are no features", assign_list<&To::ignored_columns>},
      {"date-columns", "Likewise, those whose numbers are a spreadsheet's dates; or none",
       assign_list<&To::date_columns>},
      {"label-columns", "Likewise", assign_list<&To::label_columns>},
      {"split-column", "By name, or by number from 1", assign<&To::split_column>, spelling},
      {"unlabelled", "Labels that mean no label, such as NA,-1; or none",
       [](To& to, Text value) {
         to.unlabelled = value == no_column ? std::vector<std::string>() : items_of(value);
       },
       spelling},
      {"header", "Tables that have one, such as edges,labels",
       [](To& to, Text value) { to.text.with_header = roles_of("--header", value); }, spelling},
      {"no-header", "Tables that have none",
       [](To& to, Text value) { to.text.without_header = roles_of("--no-header", value); },
       spelling},
      {"decimal", "The mark in 0.5: point or comma",
       [](To& to, Text value) {
         to.text.decimal = one_of<Decimal>("--decimal", value, {"point", "comma"});
       },
       spelling},
      {"date-order", "Of a date such as 3/4/2020: dmy or mdy",
       [](To& to, Text value) {
         to.text.date_order = one_of<DateOrder>("--date-order", value, {"dmy", "mdy"});
       },
       spelling},
      {"comments", "Whether lines that start with # or % are comments: yes or no",
       [](To& to, Text value) {
         to.text.comments = one_of<bool>("--comments", value, {"no", "yes"});
       },
       spelling},
  });
  return all;
}

void set_option(ReadOptions& options, const ReadOption& option, const std::string& value) {
  option.set(options, value);
  if (option.is_spelling) options.spellings[option.name] = value;
}

void add_trained_spellings(ReadOptions& options) {
  if (!options.trained) return;
  std::map<std::string, std::string> remembered = options.trained->options;
  // The two say one thing between them.
  if (options.spellings.contains("header")) remembered.erase("no-header");
  if (options.spellings.contains("no-header")) remembered.erase("header");
  for (const ReadOption& option : read_options()) {
    const auto found = remembered.find(option.name);
    if (option.is_spelling && found != remembered.end() &&
        !options.spellings.contains(option.name)) {
      set_option(options, option, found->second);
    }
  }
}

std::optional<Index> find_again(const Table& table, const TableColumn& column, Index width) {
  if (!column.name.empty()) return table.find_named(column.name);
  const bool is_alike = column && column.place < width && table.columns() == width &&
                        table.name(column.place).empty();
  return is_alike ? std::optional(column.place) : std::nullopt;
}

TableColumn column_of(const Table& table, std::optional<Index> place) {
  return place ? TableColumn{std::string(table.name(*place)), *place} : TableColumn();
}

std::vector<std::string> names_of_columns(const Table& table, const std::vector<Index>& columns) {
  std::vector<std::string> names;
  for (const Index column : columns) {
    if (kind_of(table.name(column)) != Kind::word) return {};
    names.emplace_back(table.name(column));
  }
  return names;
}

}  // namespace vicinal
