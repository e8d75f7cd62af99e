#include "tests/fuzz/targets.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <stdexcept>

#include "vicinal/gnn/resume.hpp"
#include "vicinal/graph/formats/read_graph.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/formats/write_graph.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/import/onnx/read.hpp"
#include "vicinal/import/read.hpp"

namespace vicinal::test {
namespace {

Path written(const Path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

bool accepts(const std::function<void()>& read) try {
  read();
  return true;
} catch (const InputError&) {
  return false;
} catch (const MemoryError&) {
  return false;
}

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

template <class T>
bool are_equal(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(a.span<const T>(), b.span<const T>());
}

/// A graph that was read is valid, and is the same after it has been written.
bool reads_graph(const Path& path, const ReadOptions& options = {}) {
  Dataset data;
  if (!accepts([&] { data = read_dataset(path, {options}); })) return false;
  const Csr& rows = data.graph.incoming();
  validate(rows);
  if (rows.rows > 1000 || options.mgg_weights) return true;  // whose rows need not be sorted
  const Path copy = path.parent_path() / "copy.csv";
  write_graph(copy, GraphFormat::csv, data);
  const Dataset twin = read_dataset(copy);
  const Csr& again = twin.graph.incoming();
  require(are_equal<Index>(rows.offsets, again.offsets) &&
              are_equal<NodeId>(rows.indices, again.indices) &&
              are_equal<float>(rows.values, again.values),
          "the edges changed");
  for (Index node = 0; node < rows.rows; ++node) {
    require(data.nodes.id_of(node) == twin.nodes.id_of(node), "a name changed");
  }
  return true;
}

bool reads_nodes(const Path& path) {
  Reading reading;
  const bool has_features = accepts([&] {
    const Features features = read_features(path, reading);
    require(features.rows() == reading.nodes.count, "the features are not the nodes'");
  });
  if (!has_features || reading.nodes.count > 1000) reading = {.nodes = {.count = 3}};
  const Tensor labels = Tensor::of(std::vector<std::int32_t>(reading.nodes.count.value_or(0)));
  const std::array results{has_features, accepts([&] { read_labels(path, reading); }),
                           accepts([&] { read_split(path, reading, labels); })};
  accepts([&] { read_names(path); });
  accepts([&] {
    read_dataset(
        {}, {{.edges = written(path.parent_path() / "e.csv", "0,1\n1,2\n"), .features = path}});
  });
  return std::ranges::count(results, true) > 0;
}

/// Pajek, DIMACS, GML or GraphML, which are known by their first words.
bool listed_graph(std::string_view bytes, const Path& folder) {
  return reads_graph(written(folder / "graph", bytes));
}

bool edge_table(std::string_view bytes, const Path& folder) {
  const Path path = written(folder / "edges.txt", bytes);
  reads_graph(
      path, {.ids = Ids::names,
             .text = {.without_header = {"edges"}, .decimal = Decimal::comma, .comments = false}});
  accepts([&] { read_dataset({}, {.files = {.edges = path}, .reads_edge_features = true}); });
  return reads_graph(path);
}

bool node_table(std::string_view bytes, const Path& folder) {
  return reads_nodes(written(folder / "nodes.csv", bytes));
}

bool metis(std::string_view bytes, const Path& folder) {
  return reads_graph(written(folder / "edges.graph", bytes));
}

bool graph_or_nodes(std::string_view bytes, const Path& path) {
  const bool is_graph = reads_graph(written(path, bytes));
  return reads_nodes(path) || is_graph;
}

bool matrix_market(std::string_view bytes, const Path& folder) {
  return graph_or_nodes(bytes, folder / "matrix.mtx");
}

bool array(std::string_view bytes, const Path& folder) {
  return graph_or_nodes(bytes, folder / "array");
}

/// The first two bytes give the lengths of the first two files, in int64s.
bool mgg(std::string_view bytes, const Path& folder) {
  const std::string_view lengths = bytes.substr(0, 2);
  bytes.remove_prefix(lengths.size());
  for (std::size_t i = 0; const char* name : {"g_beg_pos.bin", "g_csr.bin", "g_weight.bin"}) {
    const std::string_view part =
        i < lengths.size()
            ? bytes.substr(0, std::size_t{8} * static_cast<unsigned char>(lengths[i]))
            : bytes;
    written(folder / name, part);
    bytes.remove_prefix(part.size());
    ++i;
  }
  return reads_graph(folder / "g_beg_pos.bin", {.mgg_weights = true});
}

bool safetensors(std::string_view bytes, const Path& folder) {
  const Path path = written(folder / "model.safetensors", bytes);
  return accepts([&] { read_run(path); }) || accepts([&] { read_checkpoint(path); });
}

bool onnx(std::string_view bytes, const Path& folder) {
  written(folder / "weights", "0123456789abcdef");
  return accepts([&] { imported::read_onnx(written(folder / "model.onnx", bytes)); });
}

bool openvino(std::string_view bytes, const Path& folder) {
  written(folder / "model.bin", "0123456789abcdef");
  return accepts([&] { imported::read_model(written(folder / "model.xml", bytes)); });
}

}  // namespace

std::span<const FuzzTarget> fuzz_targets() {
  static constexpr auto all = std::to_array<FuzzTarget>({{"edge_table", edge_table},
                                                         {"node_table", node_table},
                                                         {"matrix_market", matrix_market},
                                                         {"metis", metis},
                                                         {"listed_graph", listed_graph},
                                                         {"npy", array},
                                                         {"npz", array},
                                                         {"mgg", mgg},
                                                         {"onnx", onnx},
                                                         {"openvino", openvino},
                                                         {"safetensors", safetensors}});
  return all;
}

}  // namespace vicinal::test
