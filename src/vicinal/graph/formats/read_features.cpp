#include <utility>

#include "vicinal/graph/formats/feature_table.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/graph/parts.hpp"

namespace vicinal {
namespace {

Features read_array(const NpyFile& file, Reading& reading, Checks checks) {
  const Index width = columns_for_nodes(file, reading.nodes);
  const ItemRange own = reading.holders.part().of(file.shape()[0]);
  const Tensor dense =
      file.read(DType::float32, {own.first * width, own.end * width}).reshape({own.size(), width});
  if (checks == Checks::entries) {
    if (const auto flaw = find_not_finite(dense)) file.fail(flaw->complaint(own.first + flaw->row));
  }
  return Features::of_ranges(dense, reading.holders, file.shape()[0]);
}

Features read_matrix(const Path& path, Entries matrix, Reading& reading) {
  if (matrix.columns == 0) fail_in(path, "it has no columns; give each node a feature");
  count_rows(reading.nodes, path, matrix.rows);
  Csr held = make_csr(reading.holders, std::move(matrix), {.repeats = Repeats::add});
  read_together(reading.holders, [&] { validate(held); });
  return {std::move(held), reading.holders};
}

}  // namespace

Features read_features(const Path& path, Reading& reading, Checks checks,
                       const std::vector<FeatureColumn>& kept) {
  auto array = read_node_array(path, reading, "features", features_in, reading.holders);
  if (!array) return read_feature_table(path, reading, kept);
  if (const auto* dense = std::get_if<NpyFile>(&*array)) return read_array(*dense, reading, checks);
  return read_matrix(path, std::get<Entries>(std::move(*array)), reading);
}

}  // namespace vicinal
