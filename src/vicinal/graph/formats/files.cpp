#include "vicinal/graph/formats/files.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/graph/formats/write_graph.hpp"
#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/output_folder.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr std::string_view names_ending = ".names.csv";

/// With any extension but a backup's.
bool is_called(const Path& path, std::string_view stem) {
  const std::string name = lower_case(path.filename().string());
  return name.starts_with(stem) && name[stem.size()] == '.' && !name.ends_with('~') &&
         !name.ends_with(".bak") && !name.ends_with(names_ending);
}

Path find_file(const Path& folder, const auto& fits) {
  std::vector<Path> found = files_in(folder);
  std::erase_if(found, [&](const Path& path) { return !fits(path); });
  if (found.size() > 1) {
    fail_in(folder, fmt::format("it holds both {} and {}; keep one", found[0].filename().string(),
                                found[1].filename().string()));
  }
  return found.empty() ? Path() : found.front();
}

/// MGG's files have the graph's name, whatever that is.
Path find_edges(const Path& folder) {
  const Path edges = find_called(folder, {"edges"});
  return edges.empty() ? find_file(folder, is_mgg_file) : edges;
}

/// The folder itself, for its arrays. A file that was put beside them would be passed over.
Path arrays_in(const Path& folder, const Path& addition) {
  if (addition.empty()) return folder;
  fail_in(folder, fmt::format("it holds both {} and what was converted; remove that file, or "
                              "convert it to a new folder",
                              addition.filename().string()));
}

/// OGB keeps each split in a folder of its own.
Path find_split_folder(const Path& folder) {
  if (!is_folder(folder)) return {};
  if (!find_called(folder, {"train"}).empty()) return folder;
  std::vector<Path> kinds = files_in(folder);
  std::erase_if(kinds, [](const Path& path) { return !is_folder(path); });
  if (kinds.size() > 1) {
    fail_in(folder, fmt::format("it holds both {} and {}; name one with --split",
                                kinds[0].filename().string(), kinds[1].filename().string()));
  }
  return kinds.empty() ? folder : kinds.front();
}

DatasetFiles files_of_file(const Path& path) {
  DatasetFiles files{.edges = {path}};
  if (is_there(names_beside(path))) files.names = {names_beside(path)};
  if (!is_there(path)) fail_in(path, "there is no such file or folder; check the path");
  if (is_mgg_file(path) || !head_of(path).starts_with(zip_magic)) return files;
  const NpzFile archive(path);
  if (has_features(archive)) files.features = {path};
  if (has_labels(archive)) files.labels = {path};
  if (has_split(archive)) files.split = {path};
  return files;
}

std::optional<DatasetFiles> files_of_ogb(const Path& folder, const ReadOptions& options) {
  const Path raw = is_folder(folder / "raw") ? folder / "raw" : folder;
  if (!find_called(raw, {"triplet-type-list", "edge_index_dict"}).empty()) {
    fail_in(folder, "its graph has several types of nodes; Vicinal reads graphs of one type");
  }
  const Path edges = find_called(raw, {"edge"});
  const Path labels = find_called(raw, {"node-label"});
  if (edges.empty() && !is_there(raw / "data.npz")) return std::nullopt;
  DatasetFiles files = edges.empty()
                           ? files_of_file(raw / "data.npz")
                           : DatasetFiles{.edges = {edges},
                                          .features = {find_called(raw, {"node-feat"})},
                                          .node_count = find_called(raw, {"num-node-list"})};
  if (!labels.empty()) files.labels = {labels};
  if (!files.split && options.split.empty()) {
    files.split = {
        find_split_folder(is_folder(raw / "split") ? raw / "split" : raw / ".." / "split")};
  }
  return files;
}

DatasetFiles files_of_folder(const Path& folder, const ReadOptions& options) {
  const std::optional<Manifest> manifest = read_manifest(folder);
  // A loose file also settles which of two in the folder is meant.
  const auto own = [&](const Path& loose, std::string_view stem) {
    return Source{loose.empty() ? find_called(folder, {stem}) : Path(), manifest};
  };
  DatasetFiles files{.edges = {options.edges.empty() ? find_edges(folder) : Path(), manifest},
                     .features = own(options.features, "features"),
                     .labels = own(options.labels, "labels"),
                     .split = own(options.split, "split"),
                     .names = own(options.names, "names")};
  if (!files.edges && !manifest) {
    if (auto ogb = files_of_ogb(folder, options)) return *ogb;
  }
  if (!files.split && options.split.empty()) files.split = {find_split_folder(folder / "split")};
  if (!files.names && files.edges && is_there(names_beside(files.edges.path))) {
    files.names = {names_beside(files.edges.path)};
  }
  if (!manifest) return files;
  if (manifest->form == StoredAs::rows) files.edges.path = arrays_in(folder, files.edges.path);
  if (manifest->sparse_features > 0) files.features.path = arrays_in(folder, files.features.path);
  if (manifest->named && !files.names) files.names.path = folder / "names.csv";
  return files;
}

}  // namespace

std::vector<Path> DatasetFiles::paths() const {
  std::vector<Path> all{edges.path, features.path, labels.path, split.path, names.path, node_count};
  if (is_mgg_file(edges.path)) std::ranges::copy(mgg_files(edges.path), std::back_inserter(all));
  std::erase(all, Path());
  return all;
}

DatasetFiles find_files(const Path& path, const ReadOptions& options) {
  if (path.empty() && options.edges.empty()) {
    throw InputError(
        "no data set is named; give its path, or its files with --edges and --features");
  }
  const auto files_of = [](const Path& named, const ReadOptions& loose) {
    return is_folder(named) ? files_of_folder(named, loose) : files_of_file(named);
  };
  DatasetFiles files = path.empty() ? DatasetFiles() : files_of(path, options);
  if (!options.edges.empty()) {
    const DatasetFiles graph = files_of(options.edges, {});
    files.edges = graph.edges;
    files.node_count = graph.node_count;
    if (graph.names) files.names = graph.names;
  }
  if (!files.edges) {
    fail_in(options.edges.empty() ? path : options.edges,
            "it holds no edges.csv, edges.npy or edges.mtx; add one, or name it with --edges");
  }
  if (!options.features.empty()) files.features = {options.features};
  if (!options.labels.empty()) files.labels = {options.labels};
  if (!options.names.empty()) files.names = {options.names};
  if (!options.split.empty()) {
    files.split = {is_folder(options.split) ? find_split_folder(options.split) : options.split};
  }
  return files;
}

Path find_called(const Path& folder, std::initializer_list<std::string_view> stems) {
  return find_file(folder, [&](const Path& path) {
    return std::ranges::any_of(stems, [&](std::string_view stem) { return is_called(path, stem); });
  });
}

bool is_dataset_file(const Path& path) {
  for (const char* stem : {"edges", "features", "labels", "split", "names"}) {
    if (is_called(path, stem)) return true;
  }
  return is_written_for_dataset(path);
}

bool is_written_for_dataset(const Path& path) {
  return is_stored_file(path.filename()) || is_text_dataset_file(path.filename());
}

Path names_beside(const Path& path) {
  return path.string() + std::string(names_ending);
}

}  // namespace vicinal
