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

/// By target, as the features lie.
void write_with_features(OutputFile& file, const Dataset& data, char delimiter) {
  const CsrView in = view_of(data.graph.incoming());
  const ConstMatrix features = data.edge_features.matrix();
  const std::vector<std::string>& own = data.schema.edge_features;
  const bool has_weights = data.graph.weighted() && std::ranges::count(own, "weight") == 0;
  if (has_weights) file.write(fmt::format("{}weight", delimiter));
  for (const std::string& name : own.empty() ? numbered("feature", features.columns) : own) {
    file.write(delimiter + csv_field(name));
  }
  file.write("\n");
  const Index fields =
      (2 + features.columns) * features.rows / std::max<Index>(data.graph.nodes(), 1);
  write_lines(file, data.graph.nodes(), fields, [&](Index target, std::string& text) {
    for (Index e = in.offsets[target]; e < in.offsets[target + 1]; ++e) {
      append_id(text, data.nodes, in.indices[e]);
      append_id(text += delimiter, data.nodes, target);
      if (has_weights) text += delimiter + fmt::to_string(in.value(e));
      for (const float value : std::span(features.row(e), features.columns)) {
        text += delimiter + (std::isnan(value) ? "" : fmt::to_string(value));
      }
      text += '\n';
    }
  });
}

void write_edge_table(OutputFile& file, GraphFormat format, const Dataset& data) {
  const Graph& graph = data.graph;
  const char delimiter = format == GraphFormat::csv ? ',' : '\t';
  if (format == GraphFormat::snap) {
    file.write(fmt::format("# Directed graph\n# Nodes: {} Edges: {}\n# FromNodeId\tToNodeId",
                           graph.nodes(), graph.edges()));
  } else {
    file.write(fmt::format("source{}target", delimiter));
    if (data.edge_features) return write_with_features(file, data, delimiter);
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
  const bool counts_nodes =
      format != GraphFormat::csv && format != GraphFormat::tsv && format != GraphFormat::npy;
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
  OutputFile file(path);
  write_edges(file, format, data);
  file.finish();
  write_beside();
  file.commit();
}

/// Where a category's features are all 0, its cell is empty.
void append_cell(std::string& text, const FeatureColumn& column, const float* values) {
  const std::span all(values, column.width);
  if (!column.categories.empty()) {
    const auto hot = std::ranges::find(all, 1.0F);
    if (hot != all.end()) text += csv_field(column.categories[hot - all.begin()]);
  } else if (column.width > 1) {
    fmt::format_to(std::back_inserter(text), "\"[{}]\"", fmt::join(all, ", "));
  } else {
    fmt::format_to(std::back_inserter(text), "{}", *values);
  }
}

void write_features(const OutputFolder& folder, const Dataset& data) {
  const Features& features = features_of(data);
  OutputFile file(folder / (features.is_sparse() ? "features.mtx" : "features.csv"));
  if (features.is_sparse()) {
    write_matrix_market(file, features.sparse());
    return file.commit();
  }
  const std::vector<FeatureColumn> columns = feature_columns_of(data);
  std::vector<std::string> names = numbered("feature", std::ssize(columns));
  for (std::size_t i = 0; data.schema.names_features() && i < names.size(); ++i) {
    if (!columns[i].name.empty()) names[i] = columns[i].name;
  }
  const Tensor dense = features.dense();
  write_node_table(file, data.nodes, dense.rows(), names,
                   [&, rows = dense.matrix()](Index node, std::string& text) {
                     for (const float* values = rows.row(node);
                          const FeatureColumn& column : columns) {
                       if (&column != columns.data()) text += ',';
                       append_cell(text, column, values);
                       values += column.width;
                     }
                   });
}

void write_labels(const Path& path, const Dataset& data) {
  OutputFile file(path);
  const Index width = data.task == Task::classes ? 1 : data.classes;
  std::vector<std::string> names = data.schema.labels;
  if (std::ssize(names) != width) {
    names =
        data.task == Task::classes ? std::vector<std::string>{"label"} : numbered("label", width);
  }
  if (data.task != Task::classes) return write_values(file, data.nodes, data.labels, names);
  write_node_table(file, data.nodes, data.graph.nodes(), names, [&](Index node, std::string& text) {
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
  if (data.features) write_features(staged, data);
  if (data.edge_features && format == GraphFormat::npy) {
    write_npy(staged / "edge_features.npy", data.edge_features);
  }
  if (data.labels) write_labels(staged / "labels.csv", data);
  if (data.split) write_split(staged / "split.csv", data);
  Manifest manifest = manifest_of(data, StoredAs::text);
  if (data.features && !data.features->is_sparse() && !data.schema.names_features()) {
    manifest.schema.features.clear();
  }
  write_manifest(staged / manifest_name, manifest);
  staged.commit(edges);
}

}  // namespace vicinal
