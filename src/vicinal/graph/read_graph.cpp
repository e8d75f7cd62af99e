#include "vicinal/graph/read_graph.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "vicinal/graph/node_ids.hpp"
#include "vicinal/graph/read_mgg.hpp"
#include "vicinal/io/matrix_market.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/table.hpp"

namespace vicinal {
namespace {

Graph build(const Edges& edges, const GraphFileOptions& options) {
  if (options.nodes) return {*options.nodes, edges, options.direction};
  Index nodes = 0;
  if (!edges.sources.empty()) {
    nodes = Index{1} + std::max(std::ranges::max(edges.sources), std::ranges::max(edges.targets));
  }
  return {nodes, edges, options.direction};
}

struct EdgeColumns {
  Index source = 0;
  Index target = 1;
  std::optional<Index> weight;
};

EdgeColumns find_columns(const Table& table) {
  const auto source =
      table.find({"source", "src", "from", "source_id", "source*", "src*", "from*"});
  const auto target = table.find({"target", "dst", "to", "destination", "target_id", "target*",
                                  "dst*", "dest*", "to_*", "tonode*"});
  EdgeColumns columns{.weight = table.find({"weight", "weights", "edge_weight", "w", "value"})};
  if (source && target) return {*source, *target, columns.weight};
  if (!table.has_header() && table.columns() == 3) columns.weight = 2;
  const bool by_position = table.columns() == (columns.weight == 2 ? 3 : 2) &&
                           columns.weight.value_or(2) == 2 && source.value_or(0) == 0 &&
                           target.value_or(1) == 1;
  if (!by_position && table.columns() > 0) {
    table.row().fail(
        "it is not clear which columns hold the edges; start with the header source,target");
  }
  return columns;
}

Graph read_edge_table(const Path& path, const GraphFileOptions& options) {
  Table table(path);
  if (table.columns() == 0) {
    fail_in(path, "the file is empty; for a graph without edges write the header source,target");
  }
  const EdgeColumns columns = find_columns(table);
  const NodeIds ids(options.nodes);
  std::vector<NodeId> sources;
  std::vector<NodeId> targets;
  std::vector<float> weights;
  while (table.next()) {
    sources.push_back(ids.read(table.row(), columns.source, "the source"));
    targets.push_back(ids.read(table.row(), columns.target, "the target"));
    if (columns.weight) weights.push_back(table.row().finite(*columns.weight, "the weight"));
  }
  return build({sources, targets, weights}, options);
}

Graph read_edge_array(const Path& path, const GraphFileOptions& options) {
  const NpyFile file(path);
  const Shape& shape = file.shape();
  if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2)) {
    file.fail(fmt::format("its shape is {}; save edges as 2 by E or E by 2", to_string(shape)));
  }
  const Tensor array = file.read(DType::int32);
  const auto ends = array.span<const NodeId>();
  const Index count = std::ssize(ends) / 2;
  const bool in_pairs = shape[0] != 2;
  if (count == 2 && ends[1] != ends[2] && !options.sources_first) {
    file.fail("a 2 by 2 array can be read by rows or by columns; write these two edges as CSV");
  }
  const NodeIds ids(options.nodes);
  const auto bad = std::ranges::find_if(ends, [&](NodeId id) { return !ids.allows(id); });
  if (bad != ends.end()) {
    const Index at = bad - ends.begin();
    file.fail(
        ids.complaint(fmt::format("an end of edge {}", in_pairs ? at / 2 : at % count), *bad));
  }
  if (!in_pairs) return build({ends.first(count), ends.last(count)}, options);

  std::vector<NodeId> sources(count);
  std::vector<NodeId> targets(count);
  for (Index e = 0; e < count; ++e) {
    sources[e] = ends[2 * e];
    targets[e] = ends[2 * e + 1];
  }
  return build({sources, targets}, options);
}

Graph read_adjacency_matrix(const Path& path, const GraphFileOptions& options) {
  const MarketMatrix matrix = read_matrix_market(path);
  if (matrix.rows != matrix.columns) {
    fail_in(path, fmt::format("the matrix is {} by {}; a graph needs a square one", matrix.rows,
                              matrix.columns));
  }
  require_nodes(path, matrix.rows, options.nodes);
  return {matrix.rows, {matrix.row_ids, matrix.column_ids, matrix.values}, options.direction};
}

}  // namespace

void require_nodes(const Path& path, Index nodes, std::optional<Index> feature_rows) {
  if (!feature_rows || *feature_rows == nodes) return;
  fail_in(path, fmt::format("it has {} nodes, but the features have {} rows; give each node one",
                            nodes, *feature_rows));
}

Graph read_graph(const Path& path, const GraphFileOptions& options) {
  if (is_mgg_file(path)) return read_mgg(path, options);
  if (path.string().ends_with("_csr.bin")) fail_in(path, "name the _beg_pos.bin that goes with it");
  const std::string extension = extension_of(path);
  if (extension == ".npy") return read_edge_array(path, options);
  // Read as a table, such a file's size line would pass for an edge.
  const bool market = MappedFile(path).text().substr(0, 32).find("%%Matrix") != std::string::npos;
  if (extension == ".mtx" || market) return read_adjacency_matrix(path, options);
  if (extension == ".graph" || extension == ".mgraph" || extension == ".metis") {
    fail_in(path, "METIS files cannot be read; give an edge list, a .npy array or a .mtx matrix");
  }
  return read_edge_table(path, options);
}

}  // namespace vicinal
