#include <utility>

#include "vicinal/graph/formats/feature_table.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"

namespace vicinal {
namespace {

Features read_array(const NpyFile& file, Nodes& nodes, Checks checks) {
  const Index width = columns_for_nodes(file, nodes);
  const Tensor dense = file.read(DType::float32).reshape({file.shape()[0], width});
  if (checks == Checks::entries) {
    if (const auto flaw = find_not_finite(dense)) file.fail(flaw->complaint(flaw->row));
  }
  return Features(dense);
}

Features read_matrix(const Path& path, Entries matrix, Nodes& nodes) {
  if (matrix.columns == 0) fail_in(path, "it has no columns; give each node a feature");
  count_rows(nodes, path, matrix.rows);
  return Features(make_csr(std::move(matrix), {.repeats = Repeats::add}));
}

}  // namespace

Features read_features(const Path& path, Reading& reading, Checks checks,
                       const std::vector<FeatureColumn>& kept) {
  auto array = read_node_array(path, reading, "features", features_in);
  if (!array) return Features(read_feature_table(path, reading, kept));
  Nodes& nodes = reading.nodes;
  if (const auto* dense = std::get_if<NpyFile>(&*array)) return read_array(*dense, nodes, checks);
  return read_matrix(path, std::get<Entries>(std::move(*array)), nodes);
}

}  // namespace vicinal
