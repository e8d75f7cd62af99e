#include "vicinal/graph/formats/write_graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/graph/feature_columns.hpp"
#include "vicinal/graph/formats/edge_array.hpp"
#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/metis.hpp"
#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal {
namespace {

constexpr auto format_names = std::to_array<std::string_view>(
    {"csv", "tsv", "snap", "mtx", "metis", "mgg", "npy", "parquet", "arrow"});
constexpr auto endings = std::to_array<std::string_view>(
    {".csv", ".tsv", ".txt", ".mtx", ".graph", mgg_ending, ".npy", ".parquet", ".arrow"});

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

/// By target, as the features lie.
void write_with_features(OutputFile& file, GraphFormat format, const Dataset& data) {
  const Csr& in = data.graph.incoming();
  const auto at = [](const Tensor& nodes) {
    return [nodes, all = nodes.data<NodeId>()](Index edge) { return all[edge]; };
  };
  std::vector columns{id_column("source", data.nodes, at(in.indices)),
                      id_column("target", data.nodes, at(entry_rows(in)))};
  const std::vector<FeatureColumn>& own = data.schema.edge_features;
  if (in.values && std::ranges::count(own, "weight", &FeatureColumn::name) == 0) {
    columns.push_back(columns_of(in.values.reshape({in.entries(), 1}), {"weight"}).front());
  }
  if (data.edge_features) {
    std::ranges::move(decoded_columns(data.edge_features->dense(), own),
                      std::back_inserter(columns));
  }
  write_table(file, in.entries(), columns, name_of_choice(format, endings));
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
  if (format >= GraphFormat::parquet || (data.edge_features && format != GraphFormat::snap)) {
    return write_with_features(file, format, data);
  }
  write_edge_table(file, format, data);
}

/// Whether the file alone would read back with other nodes.
bool needs_names(GraphFormat format, const Dataset& data) {
  const Graph& graph = data.graph;
  if (data.nodes.names || data.nodes.first != 0) return true;
  const bool counts_nodes = format >= GraphFormat::snap && format < GraphFormat::npy;
  return !counts_nodes && std::ranges::count(nodes_with_edges(graph), 0) > 0;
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
  if (format == GraphFormat::mgg) return write_mgg(path, data.graph, write_beside);
  OutputSet held;
  OutputFile& file = held.add(path);
  write_edges(file, format, data);
  file.commit();
  write_beside();
  held.commit();
}

void write_features(const OutputFolder& folder, std::string_view ending, const Dataset& data) {
  const Features& features = features_of(data);
  OutputFile file(folder / fmt::format("features{}", features.is_sparse() ? ".mtx" : ending));
  if (features.is_sparse()) {
    write_matrix_market(file, features.sparse());
    return file.commit();
  }
  write_node_table(file, data.nodes, features.rows(),
                   decoded_columns(features.dense(), data.schema.features));
}

void write_labels(const Path& path, const Dataset& data) {
  OutputFile file(path);
  const bool are_classes = data.task == Task::classes;
  std::vector<std::string> names = data.schema.labels;
  if (std::ssize(names) != (are_classes ? 1 : data.classes)) {
    names = are_classes ? std::vector<std::string>{"label"} : numbered("label", data.classes);
  }
  const auto class_of = [&](Index node) { return data.labels.data<std::int32_t>()[node]; };
  write_node_table(file, data.nodes, data.graph.nodes(),
                   are_classes ? std::vector{class_column(names[0], data.class_names, class_of)}
                               : columns_of(data.labels, names));
}

}  // namespace

GraphFormat parse_graph_format(std::string_view name) {
  return parse_choice<GraphFormat>("--to", name, format_names);
}

std::optional<GraphFormat> format_of_name(const Path& path) {
  if (is_mgg_file(path)) return GraphFormat::mgg;
  const std::string extension = extension_of(path);
  if (extension == ".feather") return GraphFormat::arrow;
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
  return {offsets, sources, weights, weights_mark_of(path), names_beside(path)};
}

void write_graph(const Path& path, GraphFormat format, const Dataset& data) {
  require_fit(path, format, data.graph);
  const bool is_marked = format == GraphFormat::mgg && data.graph.weighted();
  std::optional<OutputFile> mark;
  if (is_marked) mark.emplace(weights_mark_of(path));
  write_with_names(path, graph_files(path, format).back(), format, data);
  if (mark) mark->commit();
  if (format == GraphFormat::mgg && !is_marked) std::filesystem::remove(weights_mark_of(path));
}

bool is_text_dataset_file(const Path& name) {
  std::vector<Path> names{"names.csv", "features.mtx"};
  for (const char* stem : {"features", "labels", "split"}) {
    for (const char* ending : {".csv", ".parquet", ".arrow"}) {
      names.push_back(Path(stem).concat(ending));
    }
  }
  for (const std::string_view ending : endings) names.emplace_back(fmt::format("edges{}", ending));
  std::ranges::copy(mgg_files(fmt::format("edges{}", mgg_ending)), std::back_inserter(names));
  return std::ranges::count(names, name) > 0;
}

void write_text_dataset(const Path& folder, GraphFormat format, const Dataset& data) {
  require_fit(folder, format, data.graph);
  OutputFolder staged(folder);
  const Path edges = fmt::format("edges{}", name_of_choice(format, endings));
  write_with_names(staged / edges, staged / "names.csv", format, data);
  const std::string_view ending =
      format >= GraphFormat::parquet ? name_of_choice(format, endings) : ".csv";
  if (data.features) write_features(staged, ending, data);
  if (data.edge_features && format == GraphFormat::npy) {
    write_npy(staged / "edge_features.npy", data.edge_features->dense());
  }
  if (data.labels) write_labels(staged / Path("labels").concat(ending), data);
  if (data.split) {
    OutputFile file(staged / Path("split").concat(ending));
    write_node_table(file, data.nodes, data.graph.nodes(), {split_column(data.split)});
  }
  Manifest manifest = manifest_of(data, StoredAs::text);
  if (data.features && !data.features->is_sparse() && !data.schema.names_features()) {
    manifest.schema.features.clear();
  }
  write_manifest(staged / manifest_name, manifest);
  staged.commit(edges);
}

}  // namespace vicinal
