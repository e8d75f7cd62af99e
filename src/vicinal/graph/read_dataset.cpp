#include "vicinal/graph/read_dataset.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/read_graph.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"

namespace vicinal {
namespace {

/// With the paths that were found, so that each reader knows what else its file holds.
ReadOptions options_for(const DatasetFiles& files, ReadOptions options) {
  options.features = files.features.path;
  options.labels = files.labels.path;
  options.split = files.split.path;
  return options;
}

void require(const Source& source, std::string_view what, const Path& place) {
  if (source) return;
  const std::string way_out =
      is_folder(place) ? fmt::format("add {0}.csv or {0}.npy, or name them with --{0}", what)
                       : fmt::format("name them with --{}, or give a data set's folder", what);
  fail_in(place, fmt::format("it holds no {}; {}", what, way_out));
}

Index read_node_count(const Path& path) {
  TextStream stream(path);
  Index count = 0;
  take_row(stream, {},
           [&](const Row& row) { count = row.integer(0, "the node count", 0, most_nodes); });
  take_row(stream, {}, [](const Row& row) {
    row.fail("the data set has many graphs; Vicinal reads one graph with labels on its nodes");
  });
  return count;
}

/// What is known before the features and the edges are read.
Nodes stated_nodes(const DatasetFiles& files, const ReadOptions& options) {
  Nodes nodes{.first = options.ids == Ids::from_1 ? 1 : 0};
  if (const auto& manifest = files.edges.manifest) {
    // The user's options are for the user's files.
    if (files.names) {
      nodes = read_names(files.names.path, files.names.manifest ? ReadOptions() : options);
    }
    nodes.first = std::max(nodes.first, manifest->first_id);
    count_rows(nodes, files.edges.path, manifest->nodes, "nodes");
  } else if (files.names) {
    nodes = read_names(files.names.path, options);
  }
  if (!files.node_count.empty()) {
    count_rows(nodes, files.node_count, read_node_count(files.node_count), "nodes");
  }
  return nodes;
}

void read_features_into(Dataset& dataset, const Source& source, const ReadOptions& options,
                        Checks checks) {
  dataset.features_source = source.path;
  if (source.manifest && is_folder(source.path)) {
    count_rows(dataset.nodes, source.path, source.manifest->nodes);
    dataset.features = read_stored_features(source.path, *source.manifest, checks);
  } else {
    dataset.features = read_features(source.path, dataset.nodes, options, checks);
  }
}

void read_graph_into(Dataset& dataset, const Source& source, ReadOptions options, Checks checks) {
  const std::optional<Manifest>& manifest = source.manifest;
  dataset.graph_source = source.path;
  dataset.direction = manifest && manifest->undirected ? Direction::undirected : options.direction;
  if (manifest && is_folder(source.path)) {
    if (options.direction != Direction::as_given) checks = Checks::entries;
    dataset.graph =
        read_stored_graph(source.path, *manifest, checks).in_direction(options.direction);
    dataset.line = read_stored_line(source.path, *manifest);
    return;
  }
  if (manifest) options.edge_array = EdgeArray::two_rows;
  dataset.graph = read_graph(source.path, dataset.nodes, options);
}

void read_labels_into(Dataset& dataset, const DatasetFiles& files, const DatasetOptions& options) {
  if (!files.labels) return;
  const ReadOptions reading = options_for(files, options.files);
  const std::optional<Manifest>& manifest = files.labels.manifest;
  const Labels labels =
      read_labels(files.labels.path, dataset.nodes,
                  options.task || !manifest ? options.task : manifest->task, reading);
  dataset.labels = labels.values;
  dataset.task = labels.task;
  dataset.classes = output_width(labels);
  dataset.class_names = labels.class_names;
  if (labels.task == Task::classes && labels.class_names.empty() && manifest &&
      manifest->task == Task::classes && dataset.classes <= manifest->classes) {
    dataset.classes = manifest->classes;
    dataset.class_names = manifest->class_names;
  }
  if (files.split) {
    dataset.split = read_split(files.split.path, dataset.nodes, dataset.labels, reading);
  }
}

}  // namespace

Dataset read_dataset(const Path& path, const DatasetOptions& options) {
  const DatasetFiles files = find_files(path, options.files);
  const Path& place = path.empty() ? options.files.edges : path;
  if (options.needs >= Needs::features) require(files.features, "features", place);
  if (options.needs >= Needs::labels) require(files.labels, "labels", place);

  const ReadOptions reading = options_for(files, options.files);
  Dataset dataset{.nodes = stated_nodes(files, reading)};
  if (files.features) read_features_into(dataset, files.features, reading, options.checks);
  read_graph_into(dataset, files.edges, reading, options.checks);
  if (options.reads_labels) read_labels_into(dataset, files, options);
  return dataset;
}

void read_labels_into(Dataset& dataset, const Path& path, const DatasetOptions& options) {
  read_labels_into(dataset, find_files(path, options.files), options);
}

}  // namespace vicinal
