#include "vicinal/graph/formats/options.hpp"

#include <array>

#include <fmt/format.h>

#include "vicinal/io/choices.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using Text = const std::string&;

template <class Choice>
Choice one_of(std::string_view option, Text value, std::initializer_list<std::string_view> names) {
  return parse_choice<Choice>(option, value, {names.begin(), names.size()});
}

/// As a row of CSV, so that an item in quotes may hold a comma.
std::vector<std::string> items_of(Text list) {
  const std::string line = list + "\n";
  const auto rows = sample_of({line}, {.delimiter = ',', .comments = Comments::read});
  if (rows.size() == 1) return rows.front().cells;
  throw InputError(fmt::format("{} is not a list; put commas between its items", quote(list)));
}

std::vector<std::string> roles_of(std::string_view option, Text list) {
  std::vector<std::string> roles = items_of(list);
  for (Text role : roles) {
    one_of<int>(option, role, {"edges", "features", "labels", "split", "names"});
  }
  return roles;
}

Index split_index_of(Text value) {
  if (const Index index = parse_integer(value).value_or(-1); index >= 0) return index;
  throw InputError(fmt::format("--split-index is {}; give a whole number from 0", quote(value)));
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

std::span<const ReadOption> read_options() {
  using To = ReadOptions;
  static constexpr auto all = std::to_array<ReadOption>({
      {"edges", "A graph's file", assign<&To::edges>},
      {"features", "A table or an array with a row for each node", assign<&To::features>},
      {"labels", "The same, of labels", assign<&To::labels>},
      {"split", "The same, of train, valid or test; or a folder of three lists",
       assign<&To::split>},
      {"names", "A list of the nodes' names, in the order of the rows", assign<&To::names>},
      {"format", "Of a graph in text: edges, mtx or metis",
       [](To& to, Text value) {
         to.format = one_of<TextFormat>("--format", value, {"edges", "mtx", "metis"});
       }},
      {"ids", "What ids are: rows (from 0), from-1 or names",
       [](To& to, Text value) {
         to.ids = one_of<Ids>("--ids", value, {"rows", "from-1", "names"});
       }},
      {"edge-array", "Which way an array of two edges lies: 2xE or Ex2",
       [](To& to, Text value) {
         to.edge_array = one_of<EdgeArray>("--edge-array", value, {"2xE", "Ex2"});
       }},
      {"split-index", "Which of several splits, from 0",
       [](To& to, Text value) { to.split_index = split_index_of(value); }},
      {"source-column", "By name, or by number from 1", assign<&To::source_column>},
      {"target-column", "Likewise", assign<&To::target_column>},
      {"weight-column", "Likewise, or none", assign<&To::weight_column>},
      {"id-column", "Of features, labels and split; or none", assign<&To::id_column>},
      {"feature-columns", "With commas between them", assign_list<&To::feature_columns>},
      {"label-columns", "Likewise", assign_list<&To::label_columns>},
      {"split-column", "By name, or by number from 1", assign<&To::split_column>},
      {"header", "Tables that have one, such as edges,labels",
       [](To& to, Text value) { to.text.with_header = roles_of("--header", value); }},
      {"no-header", "Tables that have none",
       [](To& to, Text value) { to.text.without_header = roles_of("--no-header", value); }},
      {"decimal", "The mark in 0.5: point or comma",
       [](To& to, Text value) {
         to.text.decimal = one_of<Decimal>("--decimal", value, {"point", "comma"});
       }},
      {"comments", "Whether lines that start with # or % are comments: yes or no",
       [](To& to, Text value) {
         to.text.comments = one_of<bool>("--comments", value, {"no", "yes"});
       }},
  });
  return all;
}

}  // namespace vicinal
