#include "vicinal/graph/formats/read_graph.hpp"

#include "vicinal/graph/formats/edge_array.hpp"
#include "vicinal/graph/formats/edge_table.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/metis.hpp"
#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/matrix_market.hpp"

namespace vicinal {
namespace {

bool is_named_metis(const Path& path) {
  const std::string extension = extension_of(path);
  return extension == ".graph" || extension == ".mgraph" || extension == ".metis";
}

}  // namespace

Graph read_graph(const Path& path, Nodes& nodes, const ReadOptions& options) {
  const auto counted = [&](const Graph& graph) {
    count_rows(nodes, path, graph.nodes(), "nodes");
    return graph.in_direction(options.direction);
  };
  if (is_mgg_file(path)) return counted(read_mgg(path, options.mgg_weights));
  if (path.string().ends_with("_csr.bin")) fail_in(path, "name the _beg_pos.bin that goes with it");
  const ReadObserver& observer = options.text.observer;
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::npy) return read_edge_arrays({NpyFile(path, observer)}, nodes, options);
  if (kind == FileKind::npz) return graph_in(NpzFile(path, observer), nodes, options);

  std::optional<TextFormat> format = options.format;
  if (!format && kind == FileKind::matrix_market) format = TextFormat::mtx;
  if (!format && is_named_metis(path)) format = TextFormat::metis;
  if (format == TextFormat::mtx) {
    return graph_of_matrix(path,
                           read_matrix_market(path, options.text, options.allows_infinite_weights),
                           nodes, options.direction);
  }
  if (format == TextFormat::metis) return counted(read_metis(path, options.text));
  if (const auto graph = format ? std::nullopt : read_if_metis(path, options.text)) {
    observer.note(path, "it is read as a METIS graph");
    return counted(*graph);
  }
  return read_edge_table(path, nodes, options);
}

}  // namespace vicinal
