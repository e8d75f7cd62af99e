#include "vicinal/graph/formats/read_graph.hpp"

#include "vicinal/graph/formats/edge_array.hpp"
#include "vicinal/graph/formats/edge_table.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/listed_graph.hpp"
#include "vicinal/graph/formats/metis.hpp"
#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/matrix_market.hpp"

namespace vicinal {
namespace {

/// None for a list of edges, and for METIS under another name.
std::optional<TextFormat> format_of_text(const Path& path, FileKind kind) {
  if (kind == FileKind::matrix_market) return TextFormat::mtx;
  if (typed_format_of(path)) return TextFormat::edges;
  TextStream stream(path);
  const TextBlock head = stream.peek(1 << 16);
  const std::string extension = extension_of(path);
  if (head.text.starts_with("<?xml") || is_graphml(path) || extension == ".graphml") {
    return TextFormat::graphml;
  }
  const std::vector<SampleRow> rows = sample_of(head, {.comment_letter = 'c'});
  if (starts_as_gml(rows) || extension == ".gml") return TextFormat::gml;
  if (starts_as_pajek(rows) || extension == ".paj") return TextFormat::pajek;
  if (starts_as_dimacs(rows) || extension == ".col" || extension == ".clq" || extension == ".gr") {
    return TextFormat::dimacs;
  }
  const bool is_metis = extension == ".graph" || extension == ".mgraph" || extension == ".metis";
  return is_metis ? std::optional(TextFormat::metis) : std::nullopt;
}

/// For a file whose nodes have no ids.
Graph counted_graph(const Path& path, const Graph& graph, Reading& reading) {
  count_rows(reading.nodes, path, graph.nodes(), "nodes");
  return graph.in_direction(reading.options.direction);
}

Graph read_text_graph(const Path& path, TextFormat format, Reading& reading) {
  const ReadOptions& options = reading.options;
  const auto listed = [&](auto read) {
    return place_listed_graph(path, read(path, options.text), reading);
  };
  switch (format) {
    case TextFormat::mtx:
      return graph_of_matrix(path,
                             read_matrix_market(path, options.text, options.allows_infinite_weights,
                                                reading.holders.part()),
                             reading);
    case TextFormat::metis:
      return counted_graph(path, read_metis(path, options.text, reading.holders), reading);
    case TextFormat::pajek:
      return listed(read_pajek);
    case TextFormat::dimacs:
      return listed(read_dimacs);
    case TextFormat::gml:
      return listed(read_gml);
    case TextFormat::graphml:
      return listed(read_graphml);
    case TextFormat::edges:
      break;
  }
  return read_edge_table(path, reading);
}

}  // namespace

Graph read_graph(const Path& path, Reading& reading) {
  const ReadOptions& options = reading.options;
  if (is_mgg_file(path)) {
    reading.knows_first_id = true;
    return counted_graph(path, read_mgg(path, options.mgg_weights, reading.holders), reading);
  }
  if (path.string().ends_with("_csr.bin")) fail_in(path, "name the _beg_pos.bin that goes with it");
  const ReadObserver& observer = options.text.observer;
  const FileKind kind = options.format ? kind_of_file(path, Foreign::allowed) : kind_of_file(path);
  if (kind == FileKind::npy) return read_edge_arrays({NpyFile(path, observer)}, reading);
  if (kind == FileKind::npz) return graph_in(NpzFile(path, observer), reading);

  const auto format = options.format ? options.format : format_of_text(path, kind);
  if (const auto graph =
          format ? std::nullopt : read_if_metis(path, options.text, reading.holders)) {
    reading.note(path, "it is read as a METIS graph");
    return counted_graph(path, *graph, reading);
  }
  return read_text_graph(path, format.value_or(TextFormat::edges), reading);
}

bool is_edge_table(const Path& path, const ReadOptions& options) {
  if (path.empty() || is_folder(path) || is_mgg_file(path)) return false;
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::npy || kind == FileKind::npz) return false;
  const auto format = options.format ? options.format : format_of_text(path, kind);
  return format.value_or(TextFormat::edges) == TextFormat::edges;
}

StringList first_ids_in_graph(const Path& path, const ReadOptions& options) try {
  return is_edge_table(path, options) ? first_ids_in_edge_table(path, options) : StringList();
} catch (const InputError&) {
  return {};  // for `read_graph` to tell
}

}  // namespace vicinal
