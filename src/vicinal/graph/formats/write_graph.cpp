#include "vicinal/graph/formats/write_graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include <fmt/format.h>

#include "vicinal/graph/formats/edge_array.hpp"
#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/metis.hpp"
#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 7> format_names{"csv",   "tsv", "snap", "mtx",
                                                       "metis", "mgg", "npy"};
constexpr std::array<std::string_view, 7> endings{".csv",   ".tsv",     ".txt", ".mtx",
                                                  ".graph", mgg_ending, ".npy"};

void require_fit(const Path& path, GraphFormat format, const Graph& graph) {
  const auto refuse = [&](std::string_view cause, std::string_view way_out) {
    fail_in(path, fmt::format("{} {}; {}", name_of_choice(format, format_names), cause, way_out));
  };
  if (format == GraphFormat::metis && !graph.symmetric()) {
    refuse("holds only symmetric graphs", "add --undirected, or choose csv or mtx");
  }
  if (format == GraphFormat::npy && graph.weighted()) {
    refuse("holds no weights", "choose csv or mtx");
  }
  if (format != GraphFormat::metis && format != GraphFormat::mgg) return;
  for (const float weight : graph.incoming().values.span<const float>()) {
    if (weight == std::floor(weight) && std::abs(weight) < 0x1p31F) continue;
    refuse(fmt::format("holds only whole weights, and one is {}", weight), "choose csv or mtx");
  }
}

/// A line for each entry: its row, its column and any value.
void write_entries(OutputFile& file, const Csr& matrix, const Nodes& ids, char delimiter) {
  const CsrView rows = view_of(matrix);
  const Index fields = 2 * matrix.entries() / std::max<Index>(matrix.rows, 1);
  write_lines(file, matrix.rows, fields, [&](Index row, std::string& text) {
    std::string start;
    append_id(start, ids, row);
    for (Index e = rows.offsets[row]; e < rows.offsets[row + 1]; ++e) {
      append_id((text += start) += delimiter, ids, rows.indices[e]);
      if (matrix.values) fmt::format_to(std::back_inserter(text), "{}{}", delimiter, rows.value(e));
      text += '\n';
    }
  });
}

void write_matrix_market(OutputFile& file, const Csr& matrix) {
  file.write(fmt::format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n",
                         matrix.values ? "real" : "pattern", matrix.rows, matrix.columns,
                         matrix.entries()));
  write_entries(file, matrix, {.first = 1}, ' ');
}

void write_edge_table(OutputFile& file, GraphFormat format, const Dataset& data) {
  const Graph& graph = data.graph;
  const char delimiter = format == GraphFormat::csv ? ',' : '\t';
  if (format == GraphFormat::snap) {
    file.write(fmt::format("# Directed graph\n# Nodes: {} Edges: {}\n# FromNodeId\tToNodeId",
                           graph.nodes(), graph.edges()));
  } else {
    file.write(fmt::format("source{}target", delimiter));
  }
  file.write(graph.weighted() ? fmt::format("{}weight\n", delimiter) : "\n");
  write_entries(file, graph.outgoing(), data.nodes, delimiter);
}

void write_edges(OutputFile& file, GraphFormat format, const Dataset& data) {
  if (format == GraphFormat::mtx) return write_matrix_market(file, data.graph.outgoing());
  if (format == GraphFormat::metis) return write_metis(file, data.graph);
  if (format == GraphFormat::npy) return write_edge_array(file, data.graph, data.nodes.first);
  write_edge_table(file, format, data);
}

/// Whether the file alone would read back with other nodes.
bool needs_names(GraphFormat format, const Dataset& data) {
  const Graph& graph = data.graph;
  if (data.nodes.names || data.nodes.first != 0) return true;
  if (format == GraphFormat::mtx || format == GraphFormat::metis || format == GraphFormat::mgg ||
      graph.nodes() == 0) {
    return false;
  }
  const Index last = graph.nodes() - 1;
  const bool last_is_lone =
      view_of(graph.incoming()).length(last) == 0 &&
      std::ranges::count(graph.incoming().indices.span<const NodeId>(), last) == 0;
  return last_is_lone || are_scattered(last, graph.edges());
}

/// The names come first, so that a new graph never stands without them.
void write_with_names(const Path& path, const Path& names, GraphFormat format,
                      const Dataset& data) {
  const auto write_beside = [&] {
    if (!needs_names(format, data)) return void(std::filesystem::remove(names));
    Nodes nodes = data.nodes;
    nodes.count = data.graph.nodes();
    write_names(names, nodes);
  };
  if (format == GraphFormat::mgg) {
    write_beside();
    return write_mgg(path, data.graph);
  }
  OutputFile file(path);
  write_edges(file, format, data);
  file.finish();
  write_beside();
  file.commit();
}

void write_features(const OutputFolder& folder, const Features& features, const Nodes& nodes) {
  OutputFile file(folder / (features.is_sparse() ? "features.mtx" : "features.csv"));
  if (!features.is_sparse()) return write_values(file, nodes, features.dense(), "feature");
  write_matrix_market(file, features.sparse());
  file.commit();
}

void write_labels(const Path& path, const Dataset& data) {
  OutputFile file(path);
  if (data.task != Task::classes) return write_values(file, data.nodes, data.labels, "label");
  write_node_table(file, data.nodes, data.graph.nodes(), {"label"},
                   [&](Index node, std::string& text) {
                     const std::int32_t label = data.labels.data<std::int32_t>()[node];
                     if (label != unlabelled) text += class_field(data.class_names, label);
                   });
}

void write_split(const Path& path, const Dataset& data) {
  constexpr std::array words{"", "train", "valid", "test"};
  OutputFile file(path);
  write_node_table(file, data.nodes, data.graph.nodes(), {"split"},
                   [&](Index node, std::string& text) {
                     text += words.at(static_cast<int>(data.split.data<Part>()[node]) + 1);
                   });
}

}  // namespace

GraphFormat parse_graph_format(std::string_view name) {
  return parse_choice<GraphFormat>("--to", name, format_names);
}

std::optional<GraphFormat> format_of_name(const Path& path) {
  if (is_mgg_file(path)) return GraphFormat::mgg;
  const std::string extension = extension_of(path);
  if (extension == ".metis") return GraphFormat::metis;
  const auto* found = std::ranges::find(endings, extension);
  if (found == endings.end()) return std::nullopt;
  return static_cast<GraphFormat>(found - endings.begin());
}

std::vector<Path> graph_files(const Path& path, GraphFormat format) {
  if (format != GraphFormat::mgg) return {path, names_beside(path)};
  if (!is_mgg_file(path)) {
    fail_in(path, fmt::format("MGG's files need a name that ends in {}", mgg_ending));
  }
  const auto [offsets, sources, weights] = mgg_files(path);
  return {offsets, sources, weights, names_beside(path)};
}

void write_graph(const Path& path, GraphFormat format, const Dataset& data) {
  require_fit(path, format, data.graph);
  write_with_names(path, graph_files(path, format).back(), format, data);
}

bool is_text_dataset_file(const Path& name) {
  std::vector<Path> names{"names.csv", "features.csv", "features.mtx", "labels.csv", "split.csv"};
  for (const std::string_view ending : endings) names.emplace_back(fmt::format("edges{}", ending));
  std::ranges::copy(mgg_files(fmt::format("edges{}", mgg_ending)), std::back_inserter(names));
  return std::ranges::count(names, name) > 0;
}

void write_text_dataset(const Path& folder, GraphFormat format, const Dataset& data) {
  require_fit(folder, format, data.graph);
  OutputFolder staged(folder);
  const Path edges = fmt::format("edges{}", name_of_choice(format, endings));
  write_with_names(staged / edges, staged / "names.csv", format, data);
  if (data.features) write_features(staged, *data.features, data.nodes);
  if (data.labels) write_labels(staged / "labels.csv", data);
  if (data.split) write_split(staged / "split.csv", data);
  staged.commit(edges);
}

}  // namespace vicinal
