#include "vicinal/graph/formats/read_edge_features.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/formats/edge_columns.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

Tensor rows_of_array(const NpyFile& file) {
  const Shape& shape = file.shape();
  if (shape.empty() || shape.size() > 2 || (shape.size() == 2 && shape[1] == 0)) {
    file.fail(fmt::format("its shape is {}; save a row for each edge", to_string(shape)));
  }
  return file.read(DType::float32).reshape({shape[0], shape.size() == 2 ? shape[1] : 1});
}

Tensor rows_of_table(const Path& path, Reading& reading) {
  TableRole role = edge_role(reading.options);
  role.name = "edge-features";
  role.least_columns = 1;
  Table table(path, role, reading.options.text);
  std::vector<Index> columns;
  for (Index column = 0; column < table.columns(); ++column) {
    if (table.knows(column)) {
      fail_in(path, "its rows name their edges; give it as --edges, with the features beside them");
    }
    // pandas gives its index no name.
    if (!table.has_header() || !table.name(column).empty()) columns.push_back(column);
  }
  if (columns.empty()) fail_in(path, "it has no columns; give each edge a feature");
  const EdgeFeatureColumns features(table, columns);
  std::vector<float> all;
  table.each_block([&](Row& row) -> Commit {
    std::vector<float> block;
    while (row.next()) features.append(row, block);
    return [&all, block = std::move(block)] { all.insert(all.end(), block.begin(), block.end()); };
  });
  reading.schema.edge_features = names_of_columns(table, columns);
  return Tensor::of(all).reshape({std::ssize(all) / std::ssize(columns), std::ssize(columns)});
}

Tensor rows_in(const Path& path, Reading& reading) {
  const FileKind kind = kind_of_file(path);
  const ReadObserver& observer = reading.options.text.observer;
  if (kind == FileKind::npy) return rows_of_array(NpyFile(path, observer));
  if (kind != FileKind::npz) return rows_of_table(path, reading);
  const NpzFile archive(path, observer);
  if (const auto array = edge_features_in(archive)) return rows_of_array(*array);
  archive.fail_missing("edge features", "edge_attr");
}

}  // namespace

EdgeFeatureColumns::EdgeFeatureColumns(const Table& table, std::vector<Index> places)
    : places_(std::move(places)), units_(places_.size()) {
  for (const SampleRow& row : table.sample()) {
    for (std::size_t k = 0; k < places_.size(); ++k) {
      if (const auto amount = amount_in(row.cell(places_[k])); amount && units_[k].empty()) {
        units_[k] = amount->unit;
      }
    }
  }
}

void EdgeFeatureColumns::append(const Row& row, std::vector<float>& to) const {
  for (std::size_t k = 0; const Index column : places_) {
    const auto amount = amount_in(row.field(column));
    const std::string& unit = units_[k++];
    to.push_back(NAN);
    if (row.field(column).empty() || (amount && !amount->unit.empty() && amount->unit != unit)) {
      continue;
    }
    attempt([&] { to.back() = row.real(column, "a feature"); });
  }
}

void read_edge_features(const Path& path, Reading& reading, Dataset& data) {
  const ListedEdges listed = std::exchange(reading.listed, {}).value_or(ListedEdges());
  const Tensor rows = listed.features || path.empty() ? listed.features : rows_in(path, reading);
  if (!rows) return;
  if (!listed.are_known) {
    fail_in(path,
            "its rows follow a list of edges, which the graph's file is not; give the edges as a "
            "table or an array");
  }
  try {
    data.edge_features = place_edge_features(data.graph, {listed.sources, listed.targets}, rows);
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
}

void choose_edge_features(Dataset& data, const ReadOptions& options) {
  std::vector<std::string>& names = data.schema.edge_features;
  const std::vector<std::string> wanted =
      options.trained ? options.trained->edge_features : options.edge_feature_columns;
  if (!data.edge_features && !options.edge_feature_columns.empty()) {
    fail_in(data.graph_source, "it has no columns for --edge-feature-columns to choose from");
  }
  const auto is_number = [](const std::string& name) { return parse_integer(name).has_value(); };
  if (names.empty() || wanted.empty() ||
      (!options.trained && std::ranges::any_of(wanted, is_number))) {
    return;
  }
  std::vector<NodeId> order;
  for (const std::string& name : wanted) {
    auto found = std::ranges::find(names, name);
    if (found == names.end()) found = std::ranges::find(names, lower_case(name), lower_case);
    if (found == names.end()) {
      fail_in(data.graph_source,
              fmt::format("its edges lack the feature {}; add that column", quote(name)));
    }
    order.push_back(static_cast<NodeId>(found - names.begin()));
  }
  data.edge_features = Features(data.edge_features).take_columns(order).dense();
  names = wanted;
}

}  // namespace vicinal
