#include "vicinal/graph/formats/named_edges.hpp"

#include <map>
#include <ranges>

#include <fmt/format.h>

#include "vicinal/graph/formats/edge_values.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// A header's words are no ids in any other row.
bool first_row_stands_alone(const NamedEdges& edges) {
  const Holders& holders = edges.file.holders;
  const std::vector<Index>& lines = edges.file.lines;
  const Index first_line =
      holders->min(lines.empty() ? std::numeric_limits<Index>::max() : lines[0]);
  const bool has_first = !lines.empty() && lines[0] == first_line;
  StringList first;
  for (const StringList* column : {&edges.sources, &edges.targets, &edges.relations}) {
    if (has_first && column->size() > 0) first.push_back((*column)[0]);
  }
  first = concatenate(holders, std::move(first));
  const auto recurs = [&](Index e) {
    const auto is_end = [&](std::string_view id) { return id == first[0] || id == first[1]; };
    return is_end(edges.sources[e]) || is_end(edges.targets[e]) ||
           (edges.relations.size() > 0 && edges.relations[e] == first[2]);
  };
  const auto others = std::views::iota(Index{has_first ? 1 : 0}, edges.sources.size());
  return holders->max(std::ranges::any_of(others, recurs) ? 1 : 0) == 0;
}

void read_rows(Table& table, const ReadOptions& options, NamedEdges& all) {
  const EdgeColumns& columns = all.file.columns;
  const auto parse = [&](Row& row) -> Commit {
    NamedEdges block;
    for (std::string spare; row.next();) {
      block.file.lines.push_back(row.line());
      block.sources.push_back(read_id(row, columns.source, "the source", spare));
      block.targets.push_back(read_id(row, columns.target, "the target", spare));
      if (columns.relation) {
        block.relations.push_back(read_id(row, *columns.relation, "the relation", spare));
      }
      if (columns.weight) {
        block.weights.push_back(
            row.real(*columns.weight, "the weight", options.allows_infinite_weights));
      }
    }
    return [&all, block = std::move(block)] {
      all.file.lines.insert(all.file.lines.end(), block.file.lines.begin(), block.file.lines.end());
      all.sources.append(block.sources);
      all.targets.append(block.targets);
      all.relations.append(block.relations);
      all.weights.insert(all.weights.end(), block.weights.begin(), block.weights.end());
    };
  };
  const Holders& holders = all.file.holders;
  read_together(holders, [&] { table.each_block(columns.read(), parse, holders.part()); });
}

/// By its whole name, or by the middle of SOURCE__NAME__TARGET where only one has that.
std::map<std::string, NodeId, std::less<>> numbers_of(const std::vector<Relation>& relations) {
  std::map<std::string, NodeId, std::less<>> numbers;
  for (NodeId number = 0; const Relation& relation : relations) {
    const std::size_t first = relation.name.find("__");
    const std::size_t last = relation.name.rfind("__");
    if (first < last) {
      const auto [place, is_new] =
          numbers.emplace(relation.name.substr(first + 2, last - first - 2), number);
      if (!is_new) place->second = -1;
    }
    ++number;
  }
  for (NodeId number = 0; const Relation& relation : relations) numbers[relation.name] = number++;
  return numbers;
}

}  // namespace

NameIndex distinct_names(const Holders& holders, const std::vector<const StringList*>& lists) {
  NameIndex own;
  for (const StringList* names : lists) {
    for (Index i = 0; i < names->size(); ++i) own.add((*names)[i]);
  }
  std::vector<NodeId> numbers;
  return merge_names(holders, std::move(own), numbers);
}

NamedEdges read_named_edges(const Path& path, const ReadOptions& given, bool may_be_triples,
                            const std::array<std::string, 2>& ends, const Holders& holders) {
  ReadOptions options = given;
  TableRole role = edge_role(options);
  for (const std::string& end : ends) role.expect({end, end.empty() ? "" : end + "_id"});
  if (kind_of_file(path) != FileKind::table) {
    fail_in(path, "it is no table; save it as CSV or Parquet");
  }
  Table table(path, role, options.text);
  if (table.columns() == 0) fail_in(path, "the file is empty; fill it or remove it");
  for (const char* ending : {"", "_id"}) {
    const auto has = [&](const std::string& end) {
      return table.find_named(end + ending).has_value();
    };
    if (ends[0] == ends[1] || !has(ends[0]) || !has(ends[1])) continue;
    options.source_column = ends[0] + ending;
    options.target_column = ends[1] + ending;
  }
  const bool is_guessed = may_be_triples && !table.has_header() && table.columns() == 3 &&
                          options.relation_column.empty();
  if (is_guessed) options.relation_column = "2";
  NamedEdges edges{{path, role, find_edge_columns(table, {}, options), table.has_header()}};
  edges.file.holders = holders;
  read_rows(table, options, edges);
  const Index count = holders->sum(edges.sources.size());
  if (table.first_row_is_ambiguous() && count > 16 && first_row_stands_alone(edges)) {
    table.ask_about_header();
  }
  if (!is_guessed || count <= 100) return edges;
  const Index relations = distinct_names(holders, {&edges.relations}).size();
  if (relations > 4 * distinct_names(holders, {&edges.targets}).size()) {
    fail_in(path,
            "its second column has more values than its third, so either may hold the "
            "relations; add --relation-column 2 or --relation-column 3");
  }
  return edges;
}

std::vector<NodeId> number_relations(const StringList& names, const EdgeFile& file,
                                     const ReadOptions& options, std::vector<Relation>& relations) {
  if (relations.empty()) {
    const NameIndex distinct = distinct_names({}, {&names});
    require_one_spelling(file.path, distinct.names());
    for (const NodeId place : sorted_order(distinct.names())) {
      relations.push_back({std::string(distinct.names()[place])});
    }
  }
  const auto known = numbers_of(relations);
  std::vector<NodeId> numbers(names.size());
  for (Index e = 0; e < names.size(); ++e) {
    const auto found = known.find(names[e]);
    numbers[e] = found == known.end() ? -1 : found->second;
    if (numbers[e] >= 0 || options.drops_unknown_edges) continue;
    fail_at(file.path, file.lines[e],
            fmt::format("the relation is {}, which was never seen in training; correct it{}",
                        quote(names[e]),
                        options.trained ? ", train again, or add --unknown-edges drop" : ""));
  }
  return numbers;
}

ListedEdges find_edges(const NamedEdges& named, const Dataset& data) {
  const EdgeFile& file = named.file;
  std::vector<Relation> relations = data.schema.relations;
  ListedEdges edges;
  if (!relations.empty() && file.columns.relation) {
    edges.relations = number_relations(named.relations, file, {}, relations);
  } else if (!relations.empty()) {
    if (std::ranges::count_if(relations, &Relation::is_predicted) != 1) {
      fail_in(file.path, "the edges have several types; give it a column named relation");
    }
    const auto only = std::ranges::find_if(relations, &Relation::is_predicted) - relations.begin();
    edges.relations.assign(named.sources.size(), static_cast<NodeId>(only));
  }
  const std::vector<NodeId> starts = type_starts(data);
  const auto find = [&](Index e, Index type, std::string_view id, const char* what) {
    const Nodes& nodes = data.types.empty() ? data.nodes : data.types[type].nodes;
    if (const auto node = row_of(nodes, id)) return starts[type] + *node;
    fail_at(file.path, file.lines[e],
            fmt::format("{} is {}, which is no node of the data set; correct it", what, quote(id)));
  };
  for (Index e = 0; e < named.sources.size(); ++e) {
    const Relation relation = relations.empty() ? Relation() : relations[edges.relation(e)];
    edges.sources.push_back(find(e, relation.source_type, named.sources[e], "the source"));
    edges.targets.push_back(find(e, relation.target_type, named.targets[e], "the target"));
  }
  return edges;
}

Tensor read_edge_split(const Path& path, const ReadOptions& given, Dataset& data) {
  const ReadOptions options{.split_index = given.split_index,
                            .takes_all_splits = given.takes_all_splits,
                            .weight_column = std::string(no_column),
                            .split_column = given.split_column,
                            .text = given.text};
  const NamedEdges named = read_named_edges(path, options, false);
  const ListedEdges listed = find_edges(named, data);
  const Tensor parts = EdgeValues(named.file, options).split(data.splits);
  const auto sorted = [](const ListedEdges& edges) {
    std::vector<std::tuple<NodeId, NodeId, NodeId, Index>> all(edges.size());
    for (Index e = 0; e < edges.size(); ++e) {
      all[e] = {edges.relation(e), edges.sources[e], edges.targets[e], e};
    }
    std::ranges::sort(all);
    return all;
  };
  const auto edges = sorted(listed_of(data));
  std::vector<Part> split(edges.size(), Part::none);
  // The repeats of an edge meet in their order, and the last row stands for any that are left.
  for (auto next = edges.begin(); const auto& [relation, source, target, row] : sorted(listed)) {
    const auto first =
        std::lower_bound(next, edges.end(), std::tuple(relation, source, target, Index{0}));
    const auto end =
        std::lower_bound(first, edges.end(), std::tuple(relation, source, target + 1, Index{0}));
    if (first == end) {
      fail_at(path, named.file.lines[row],
              "the data set has no such edge; add it there, or remove it here");
    }
    for (auto edge = first; edge != end; ++edge) {
      split[std::get<3>(*edge)] = parts.data<Part>()[row];
    }
    next = first + 1;
  }
  if (!data.labels) return Tensor::of(split);
  return checked_split(Tensor::of(split), data.labels, path, {.first = 1, .level = Level::edges});
}

}  // namespace vicinal
