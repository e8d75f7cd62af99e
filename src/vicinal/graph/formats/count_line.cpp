#include "vicinal/graph/formats/count_line.hpp"

#include <algorithm>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

bool first_row_is_settled(const Table& table, const ReadOptions& options) {
  return table.has_header() || options.format ||
         std::ranges::count(options.text.without_header, "edges") > 0;
}

Index count_edges(const Graph& graph, NodeId source, NodeId target) {
  const CsrView in = view_of(graph.held_incoming());
  return graph.holders()->sum(
      std::count(in.indices + in.offsets[target], in.indices + in.offsets[target + 1], source));
}

}  // namespace

EdgeExtent measure_edges(const Path& path, const ReadOptions& options, Index first_line) {
  TextOptions text = options.text;
  text.observer = {};
  EdgeExtent all;
  const auto add = [](EdgeExtent& to, const EdgeExtent& more) {
    to = {to.rows + more.rows, std::max(to.highest_source, more.highest_source),
          std::max(to.highest_target, more.highest_target)};
  };
  Table(path, edge_role(options), text).each_block({0, 1}, [&](Row& row) -> Commit {
    EdgeExtent block;
    while (row.next()) {
      if (row.line() < first_line) continue;
      add(block, {1, row.whole(0).value_or(-1), row.whole(1).value_or(-1)});
    }
    return [&, block] { add(all, block); };
  });
  return all;
}

std::optional<Index> nodes_in_count_line(const Table& table, const ReadOptions& options) {
  const SampleRows sample = table.sample();
  if (first_row_is_settled(table, options) || sample.size() < 3 ||
      sample[0].count(Kind::digits) < 2) {
    return std::nullopt;
  }
  const auto number = [](const SampleRow& row, Index i) {
    return parse_integer(row.cell(i)).value_or(-1);
  };
  // A matrix gives its rows, columns and entries.
  const bool is_square =
      sample[0].kind(2) == Kind::digits && sample[0].cell(0) == sample[0].cell(1);
  const Index first = number(sample[0], 0);
  const Index second = number(sample[0], is_square ? 2 : 1);

  Index highest = 0;
  for (const SampleRow& row : sample.subspan(1)) {
    highest = std::max({highest, number(row, 0), number(row, 1)});
  }
  // Nearly always the first rows rule it out, and spare a pass over the file.
  const Index seen = std::ssize(sample) - 1;
  const auto may_be = [&](Index nodes, Index edges) {
    return nodes >= highest && 2 * edges >= seen;
  };
  if (!may_be(first, second) && !may_be(second, first)) return std::nullopt;

  const EdgeExtent rest = measure_edges(table.path(), options, sample[1].line);
  highest = std::max(rest.highest_source, rest.highest_target);
  const bool counts_rows = first >= highest && second == rest.rows;
  if (counts_rows && first <= std::min(highest + 1, most_nodes) &&
      (second > highest || is_square)) {
    return first;
  }
  // In a few rows, other ways to count fit by chance.
  const bool counts_otherwise = rest.rows >= 8 && ((first >= highest && 2 * second == rest.rows) ||
                                                   (second >= highest && first == rest.rows));
  if (!counts_rows && !counts_otherwise) return std::nullopt;
  fail_at(table.path(), sample[0].line,
          "this may be an edge, or count the nodes and edges; add --no-header edges for an edge, "
          "or --header edges to pass over it");
}

void refuse_numbered_header(const Table& table, const Graph& graph, const Nodes& nodes,
                            const ReadOptions& options) {
  const SampleRows sample = table.sample();
  if (first_row_is_settled(table, options) || options.as_format_1 || sample.size() < 16) return;
  for (Index column = 0; column < table.columns(); ++column) {
    if (sample[0].cell(column) != std::to_string(column)) return;
  }
  const NodeId zero = row_of(nodes, "0").value_or(0);
  const NodeId one = row_of(nodes, "1").value_or(0);
  bool all_have_fractions = table.columns() > 2;
  bool all_have_reverses = count_edges(graph, zero, one) > count_edges(graph, one, zero);
  bool all_are_far = true;
  for (const SampleRow& row : sample.subspan(1)) {
    const auto source = row_of(nodes, row.cell(0));
    const auto target = row_of(nodes, row.cell(1));
    all_have_fractions = all_have_fractions && row.count(Kind::number) > 0;
    all_have_reverses =
        all_have_reverses && source && target && count_edges(graph, *target, *source) > 0;
    all_are_far = all_are_far && std::min(row.cell(0).size(), row.cell(1).size()) > 3;
  }
  const bool stand_apart = all_are_far && graph.in_degree(zero) == 0 && degree_of(graph, zero) == 1;
  if (all_have_fractions || all_have_reverses || stand_apart) table.ask_about_header();
}

}  // namespace vicinal
