#include "vicinal/graph/dataset.hpp"

#include <algorithm>
#include <string>
#include <system_error>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/read_graph.hpp"
#include "vicinal/graph/read_mgg.hpp"
#include "vicinal/graph/stored.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

namespace fs = std::filesystem;

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// In any letter case, and with any extension but a backup's.
bool is_called(const Path& path, std::string_view stem) {
  const std::string name = lower_case(path.filename().string());
  return name.starts_with(stem) && name[stem.size()] == '.' && !name.ends_with('~') &&
         !name.ends_with(".bak");
}

/// The one file in `folder` that fits.
std::optional<Path> find_file(const Path& folder, const auto& fits) {
  std::vector<Path> found;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (fits(entry.path())) found.push_back(entry.path());
  }
  if (error) fail_in(folder, fmt::format("it cannot be read ({})", error.message()));
  std::ranges::sort(found);
  if (found.size() > 1) {
    fail_in(folder, fmt::format("it holds both {} and {}; keep one", found[0].filename().string(),
                                found[1].filename().string()));
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::optional<Path> find_called(const Path& folder, std::string_view stem) {
  return find_file(folder, [&](const Path& path) { return is_called(path, stem); });
}

[[noreturn]] void fail_missing(const Path& folder, std::string_view files) {
  fail_in(folder, fmt::format("it holds no {}; add one", files));
}

/// MGG's files have the graph's name, whatever that is.
std::optional<Path> find_edges(const Path& folder) {
  if (auto edges = find_called(folder, "edges")) return edges;
  return find_file(folder, is_mgg_file);
}

/// A file that was put beside the arrays that stand for it would be passed over.
void refuse_addition(const Path& folder, const std::optional<Path>& file) {
  if (!file) return;
  fail_in(folder, fmt::format("it holds both {} and what was converted; remove that file, or "
                              "convert it to a new folder",
                              file->filename().string()));
}

/// Sets the graph, and the line if there is one, to fit the features that the data set has.
void read_graph_into(Dataset& dataset, const Path& path, const DatasetOptions& options) {
  GraphFileOptions graph_options{.direction = options.direction,
                                 .mgg_weights = options.mgg_weights};
  dataset.graph_source = path;
  dataset.direction = options.direction;
  if (dataset.features) graph_options.nodes = dataset.features->rows();
  if (!is_folder(path)) {
    dataset.graph = read_graph(path, graph_options);
    return;
  }
  if (const auto manifest = read_manifest(path)) {
    require_nodes(path, manifest->nodes, graph_options.nodes);

    if (manifest->undirected) dataset.direction = Direction::undirected;
    if (manifest->form == StoredAs::rows) {
      refuse_addition(path, find_edges(path));
      const Checks checks =
          options.direction == Direction::as_given ? options.checks : Checks::entries;
      dataset.graph = read_stored_graph(path, *manifest, checks).in_direction(options.direction);
      dataset.line = read_stored_line(path, *manifest);
      return;
    }
    graph_options.nodes = manifest->nodes;
    graph_options.sources_first = true;
  }
  const auto edges = find_edges(path);
  if (!edges) fail_missing(path, "edges.csv, edges.npy or edges.mtx");
  dataset.graph = read_graph(*edges, graph_options);
}

void read_features_into(Dataset& dataset, const Path& folder, const DatasetOptions& options) {
  const auto file = find_called(folder, "features");
  dataset.features_source = file.value_or(folder);
  if (const auto manifest = read_manifest(folder); manifest && manifest->sparse_features > 0) {
    refuse_addition(folder, file);
    dataset.features = read_stored_features(folder, *manifest, options.checks);
  } else if (file) {
    dataset.features = read_features(*file, options.checks);
  } else if (options.needs >= Needs::features) {
    fail_missing(folder, "features.npy or features.mtx");
  }
}

}  // namespace

void read_labels_into(Dataset& dataset, const Path& folder, std::optional<Task> task) {
  const auto file = find_called(folder, "labels");
  if (!file) return;
  const auto manifest = read_manifest(folder);
  if (!task && manifest) task = manifest->task;
  const Labels labels = read_labels(*file, dataset.graph.nodes(), task);
  dataset.labels = labels.values;
  dataset.task = labels.task;
  if (const auto split = find_called(folder, "split")) {
    dataset.split = read_split(*split, dataset.labels);
  }
  dataset.classes = output_width(labels);
  if (labels.task == Task::classes && manifest && manifest->task == Task::classes) {
    dataset.classes = std::max(dataset.classes, manifest->classes);
  }
}

const Features& features_of(const Dataset& dataset) {
  if (!dataset.features) throw InputError("the data set has no features; give each node some");
  return *dataset.features;
}

bool is_dataset_file(const Path& path) {
  const std::string name = path.filename().string();
  const auto ends_with = [&](std::string_view ending) { return name.ends_with(ending); };
  return is_called(path, "edges") || is_called(path, "features") || is_called(path, "labels") ||
         is_called(path, "split") || name == "line.npy" || ends_with("_offsets.npy") ||
         ends_with("_indices.npy") || ends_with("_values.npy");
}

Dataset read_dataset(const Path& path, const DatasetOptions& options) {
  Dataset dataset;
  if (!is_folder(path)) {
    if (options.needs > Needs::graph) {
      std::error_code ignored;
      fail_in(path, fs::exists(path, ignored)
                        ? "this is a file; name a folder that holds edges, features and labels"
                        : "there is no such folder; check the path");
    }
    read_graph_into(dataset, path, options);
    return dataset;
  }
  read_features_into(dataset, path, options);
  if (options.needs >= Needs::labels && !find_called(path, "labels")) {
    fail_missing(path, "labels.csv or labels.npy");
  }
  read_graph_into(dataset, path, options);
  if (options.reads_labels) read_labels_into(dataset, path, options.task);
  return dataset;
}

Dataset read_graph_with(const Path& path, const Path& features, const DatasetOptions& options) {
  Dataset dataset{.features = read_features(features, options.checks), .features_source = features};
  read_graph_into(dataset, path, options);
  return dataset;
}

}  // namespace vicinal
