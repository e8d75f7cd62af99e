// The files of the DIMACS and PACE challenges: a line `p KIND NODES EDGES`, and then undirected
// edges behind `e` or nothing, or arcs behind `a`, with ids from 1.
#include <fmt/format.h>

#include "vicinal/graph/formats/listed_graph.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {

bool starts_as_dimacs(SampleRows rows) {
  return !rows.empty() && rows[0].size() == 4 && rows[0].cell(0) == "p" &&
         rows[0].kind(1) == Kind::word && rows[0].count(Kind::digits) == 2;
}

ListedGraph read_dimacs(const Path& path, const TextOptions& options) {
  TextStream stream(path, options.observer);
  ListedGraph graph;
  std::optional<Index> declared;
  Index lines = 0;
  each_row(stream, {.comment_letter = 'c', .decimal = options.decimal}, [&](const Row& row) {
    const std::string_view letter = row.field(0);
    if (!declared) {
      if (letter != "p" || row.field(1) == "cnf") {
        row.fail("this is not a graph's line such as 'p edge 4 3'; start the file with one");
      }
      graph.nodes = row.integer(2, "the node count", 0, most_nodes);
      declared = row.integer(3, "the edge count", 0, Index{1} << 56);
      return;
    }
    if (letter == "n") return;  // a node's own value
    const Index first = letter == "e" || letter == "a" ? 1 : 0;
    const auto node_in = [&](Index i, std::string_view what) {
      return static_cast<NodeId>(row.integer(first + i, what, 1, graph.nodes) - 1);
    };
    const NodeId source = node_in(0, "the source");
    const NodeId target = node_in(1, "the target");
    // Of a flow's bounds and cost, none is the weight.
    const bool has_weight = row.size() == first + 3;
    graph.add(source, target,
              has_weight ? std::optional(row.real(first + 2, "the weight")) : std::nullopt, true);
    graph.merges_repeats = letter != "a";
    ++lines;
  });
  if (!declared) fail_in(path, "the file is empty; fill it or remove it");
  // Some count an undirected edge once and list it twice, and some the other way round.
  const bool is_doubled =
      graph.merges_repeats && (lines == 2 * *declared || 2 * lines == *declared);
  if (lines != *declared && !is_doubled) {
    fail_in(path, fmt::format("it declares {} edges but holds {}; copy it again, or correct the "
                              "line that starts with p",
                              *declared, lines));
  }
  return graph;
}

}  // namespace vicinal
