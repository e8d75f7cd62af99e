#include "vicinal/graph/dataset.hpp"

#include <algorithm>
#include <string>
#include <system_error>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/read_graph.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

namespace fs = std::filesystem;

constexpr const char* manifest_name = "vicinal.json";
constexpr int format_version = 1;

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

/// The one file in `folder` that is called `stem`.
std::optional<Path> find_file(const Path& folder, std::string_view stem) {
  std::vector<Path> found;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (is_called(entry.path(), stem)) found.push_back(entry.path());
  }
  if (error) fail_in(folder, fmt::format("it cannot be read ({})", error.message()));
  std::ranges::sort(found);
  if (found.size() > 1) {
    fail_in(folder, fmt::format("it holds both {} and {}; keep one", found[0].filename().string(),
                                found[1].filename().string()));
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

[[noreturn]] void fail_missing(const Path& folder, std::string_view files) {
  fail_in(folder, fmt::format("it holds no {}; add one", files));
}

/// What a stored data set says of itself.
struct Manifest {
  Index nodes = 0;
  Index classes = 0;
};

std::optional<Manifest> read_manifest(const Path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / manifest_name, ignored)) return std::nullopt;
  const MappedFile file(folder / manifest_name);
  try {
    const auto json = nlohmann::json::parse(file.text());
    const auto version = json.at("format_version").get<Index>();
    if (version > format_version) {
      file.fail(fmt::format("its format version is {}, but this Vicinal reads up to {}; upgrade",
                            version, format_version));
    }
    const Manifest manifest{json.at("nodes").get<Index>(), json.at("classes").get<Index>()};
    if (manifest.nodes >= 0 && manifest.classes >= 0 && manifest.classes <= max_classes) {
      return manifest;
    }
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): fails below
  }
  file.fail("it is damaged; restore or remove it");
}

Graph read_folder_graph(const Path& folder, const std::optional<Manifest>& manifest,
                        GraphFileOptions options) {
  const auto edges = find_file(folder, "edges");
  if (!edges) fail_missing(folder, "edges.csv, edges.npy or edges.mtx");
  if (manifest) {
    if (options.nodes.value_or(manifest->nodes) != manifest->nodes) {
      fail_in(folder, fmt::format("it has {} nodes, but the features have {} rows; give each one",
                                  manifest->nodes, options.nodes.value_or(0)));
    }
    options.nodes = manifest->nodes;
    options.sources_first = true;
  }
  return read_graph(*edges, options);
}

void write_edges(const Path& path, const Graph& graph) {
  OutputFile file(path);
  write_npy_header(file, DType::int32, {2, graph.edges()});
  file.write(graph.incoming().indices);
  file.write(entry_rows(graph.incoming()));
  file.commit();
}

void write_manifest(const Path& path, const Dataset& dataset) {
  OutputFile file(path);
  const nlohmann::ordered_json json{{"format", "vicinal-dataset"},
                                    {"format_version", format_version},
                                    {"nodes", dataset.graph.nodes()},
                                    {"classes", dataset.classes}};
  file.write(json.dump(2) + "\n");
  file.commit();
}

}  // namespace

const Features& features_of(const Dataset& dataset) {
  if (!dataset.features) throw InputError("the data set has no features; give each node some");
  return *dataset.features;
}

bool is_dataset_file(const Path& path) {
  return is_called(path, "edges") || is_called(path, "features") || is_called(path, "labels") ||
         is_called(path, "split");
}

Dataset read_dataset(const Path& path, const DatasetOptions& options) {
  if (!is_folder(path)) {
    if (options.needs == Needs::graph) return {read_graph(path, {.direction = options.direction})};
    std::error_code ignored;
    fail_in(path, fs::exists(path, ignored)
                      ? "this is a file; name a folder that holds edges, features and labels"
                      : "there is no such folder; check the path");
  }
  const auto features = find_file(path, "features");
  const auto labels = find_file(path, "labels");
  const auto split = find_file(path, "split");
  if (!features && options.needs >= Needs::features) {
    fail_missing(path, "features.npy or features.mtx");
  }
  if (!labels && options.needs >= Needs::labels) fail_missing(path, "labels.csv or labels.npy");

  const auto manifest = read_manifest(path);
  Dataset dataset;
  GraphFileOptions graph_options{.direction = options.direction};
  if (features) {
    dataset.features = read_features(*features);
    graph_options.nodes = dataset.features->rows();
  }
  dataset.graph = read_folder_graph(path, manifest, graph_options);
  if (!labels) return dataset;

  dataset.labels = read_labels(*labels, dataset.graph.nodes());
  dataset.classes = manifest ? manifest->classes : 0;
  for (const Index label : dataset.labels.span<const std::int32_t>()) {
    dataset.classes = std::max(dataset.classes, label + 1);
  }
  if (split) dataset.split = read_split(*split, dataset.labels);
  return dataset;
}

Graph read_dataset_graph(const Path& path, Index nodes, Direction direction) {
  const GraphFileOptions options{.direction = direction, .nodes = nodes};
  if (!is_folder(path)) return read_graph(path, options);
  return read_folder_graph(path, read_manifest(path), options);
}

void require_empty_folder(const Path& folder) {
  std::error_code ignored;
  if (fs::exists(folder, ignored) && !(is_folder(folder) && fs::is_empty(folder, ignored))) {
    fail_in(folder, "it already exists and is not an empty folder; remove it or choose another");
  }
}

void write_dataset(const Path& folder, const Dataset& dataset) {
  if (dataset.graph.weighted()) throw InputError("a graph with edge weights cannot be stored");
  require_empty_folder(folder);
  try {
    write_manifest(folder / manifest_name, dataset);
    if (dataset.features) write_npy(folder / "features.npy", dataset.features->dense());
    if (dataset.labels) write_npy(folder / "labels.npy", dataset.labels);
    if (dataset.split) write_npy(folder / "split.npy", dataset.split);
    // Last, so that what a killed process leaves is refused, not taken for a whole data set.
    write_edges(folder / "edges.npy", dataset.graph);
  } catch (...) {
    std::error_code ignored;
    for (const char* name : {manifest_name, "features.npy", "labels.npy", "split.npy"}) {
      fs::remove(folder / name, ignored);
    }
    throw;
  }
}

}  // namespace vicinal
