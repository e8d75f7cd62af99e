#include "vicinal/graph/formats/files.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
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
         !name.ends_with(".bak") && !name.ends_with(".weighted") && !name.ends_with(names_ending);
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

using Stems = std::initializer_list<std::string_view>;

/// The one file whose name up to the first dot is one of these, in any letter case; or none.
Path find_called(const Path& folder, Stems stems) {
  return find_file(folder, [&](const Path& path) {
    return std::ranges::any_of(stems, [&](std::string_view stem) { return is_called(path, stem); });
  });
}

bool has_extension(const Path& path, Stems extensions) {
  return std::ranges::count(extensions, extension_of(path)) > 0 && !is_folder(path);
}

/// The same for names that a script or a log may have too.
Path find_data_called(const Path& folder, Stems stems) {
  return find_file(folder, [&](const Path& path) {
    return has_extension(path, {".csv", ".tsv", ".txt", ".npy", ".npz", ".mtx", ".parquet",
                                ".arrow", ".feather"}) &&
           std::ranges::any_of(stems, [&](std::string_view stem) { return is_called(path, stem); });
  });
}

/// A part's usual name, or else another that means the same.
Path find_part(const Path& folder, std::string_view stem, Stems others) {
  const Path usual = find_called(folder, {stem});
  return usual.empty() ? find_data_called(folder, others) : usual;
}

Path find_content(const Path& folder) {
  return find_file(folder, is_linqs_content);
}

/// MGG's, LINQS's and KONECT's files have the graph's name, whatever that is.
Path find_other_edges(const Path& folder) {
  if (Path edges = find_data_called(folder, {"edgelist", "edge_list", "edge_index", "links"});
      !edges.empty()) {
    return edges;
  }
  if (Path content = find_content(folder); is_there(content.replace_extension(".cites"))) {
    return content;
  }
  return find_file(folder, [](const Path& path) {
    return is_mgg_file(path) || has_extension(path, {".graphml", ".gml", ".net"}) ||
           (is_called(path, "out") && !has_extension(path, {".csv", ".npy", ".txt", ".log"}));
  });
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
  if (!find_split_lists(folder)[0].empty()) return folder;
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
  if (extension_of(path) == ".cites") {
    const Path content = Path(path).replace_extension(".content");
    files.features = {
        is_there(content) ? content : find_content(std::filesystem::absolute(path).parent_path())};
  }
  if (is_mgg_file(path) || !head_of(path).starts_with(zip_magic)) return files;
  const NpzFile archive(path);
  files.lists_pairs_once = lists_pairs_once(archive);
  if (has_features(archive)) files.features = {path};
  if (edge_features_in(archive)) files.edge_features = {path};
  if (has_labels(archive)) files.labels = {path};
  if (has_split(archive)) files.split = {path};
  return files;
}

/// OGB's loader adds the reverse edges to all but its graphs of citations. It goes by a data set's
/// name; under another, those are known by their split.
bool is_undirected_in_ogb(const Path& raw) {
  const Path whole = std::filesystem::weakly_canonical(std::filesystem::absolute(raw / "."));
  const Path own = whole.has_filename() ? whole : whole.parent_path();
  const Path folder = own.filename() == "raw" ? own.parent_path() : own;
  const std::string name = lower_case(folder.filename().string());
  const auto is_named = [&](Stems words) {
    return std::ranges::any_of(words, [&](auto word) { return name.find(word) < name.size(); });
  };
  if (is_named({"products", "proteins"})) return true;
  return !is_named({"arxiv", "papers100m"}) && !is_folder(folder / "split" / "time") &&
         !is_folder(raw / "split" / "time");
}

std::optional<DatasetFiles> files_of_ogb(const Path& folder, const ReadOptions& options) {
  const Path raw = is_folder(folder / "raw") ? folder / "raw" : folder;
  if (!find_called(raw, {"triplet-type-list", "edge_index_dict"}).empty()) {
    fail_in(folder,
            "OGB's files of several types of node are not read; save them as nodes/TYPE.csv and "
            "edges/SOURCE__RELATION__TARGET.csv");
  }
  const Path edges = find_called(raw, {"edge"});
  const Path labels = find_called(raw, {"node-label"});
  if (edges.empty() && !is_there(raw / "data.npz")) return std::nullopt;
  DatasetFiles files = edges.empty()
                           ? files_of_file(raw / "data.npz")
                           : DatasetFiles{.edges = {edges},
                                          .features = {find_called(raw, {"node-feat"})},
                                          .edge_features = {find_called(raw, {"edge-feat"})},
                                          .node_count = find_called(raw, {"num-node-list"})};
  if (!labels.empty()) files.labels = {labels};
  if (!edges.empty() && !find_called(raw, {"graph-label"}).empty()) {
    files = {.edges = {edges}, .folder = folder, .layout = FolderLayout::ogb_graphs};
  }
  // A list of edges alone may be called so too.
  files.lists_pairs_once =
      (raw != folder || edges.empty() || !files.node_count.empty()) && is_undirected_in_ogb(raw);
  if (!files.split && options.split.empty()) {
    files.split = {
        find_split_folder(is_folder(raw / "split") ? raw / "split" : raw / ".." / "split")};
  }
  return files;
}

std::vector<Path> tables_in(const Path& folder) {
  std::vector<Path> tables = is_folder(folder) ? files_in(folder) : std::vector<Path>();
  std::erase_if(tables, [](const Path& path) {
    const std::string name = path.filename().string();
    return name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') ||
           has_extension(path, {".bak", ".md"}) || is_folder(path);
  });
  return tables;
}

/// Those that have no one file of edges called so.
std::optional<DatasetFiles> files_of_other_layout(const Path& folder) {
  if (const std::vector<Path> edges = tables_in(folder / "edges"); !edges.empty()) {
    return DatasetFiles{.edges = {edges.front()},
                        .folder = folder,
                        .layout = FolderLayout::typed,
                        .node_tables = tables_in(folder / "nodes"),
                        .edge_tables = edges};
  }
  for (const Path& place : {folder, folder / "raw"}) {
    for (const Path& path : tables_in(place)) {
      if (path.filename().string().find("_A.txt") == std::string::npos) continue;
      return DatasetFiles{.edges = {path}, .folder = folder, .layout = FolderLayout::tu};
    }
  }
  const std::array lists = find_split_lists(folder);
  if (lists[0].empty() || !find_other_edges(folder).empty()) return std::nullopt;
  DatasetFiles files{.edges = {lists[0]}, .folder = folder, .layout = FolderLayout::triples};
  std::ranges::copy_if(lists, std::back_inserter(files.edge_tables),
                       [](const Path& path) { return !path.empty(); });
  if (const Path nodes = find_called(folder, {"nodes", "features"}); !nodes.empty()) {
    files.node_tables = {nodes};
  }
  return files;
}

/// What other tools call the features and the split.
void find_other_names(const Path& folder, DatasetFiles& files) {
  files.folder = folder;
  files.graphs = find_data_called(folder, {"graphs"});
  if (const Path nodes = find_called(folder, {"nodes"}); !nodes.empty()) {
    files.node_tables = {nodes};
  }
  if (!files.features) files.features = {find_part(folder, "nodes", {})};
  if (!files.features) files.features = {find_content(folder)};
  if (!files.split) files.split = {find_split_folder(folder / "splits")};
  if (!files.split && !find_split_lists(folder)[0].empty()) files.split = {folder};
}

DatasetFiles files_of_folder(const Path& folder, const ReadOptions& options) {
  const std::optional<Manifest> manifest = read_manifest(folder);
  // A loose file also settles which of two in the folder is meant.
  const auto own = [&](const Path& loose, std::string_view stem, Stems others) {
    if (!loose.empty()) return Source();
    const bool is_whole = manifest || options.as_format_1;
    return Source{find_part(folder, stem, is_whole ? Stems() : others), manifest};
  };
  DatasetFiles files{
      .edges = own(options.edges, "edges", {}),
      .features = own(options.features, "features", {"feature", "node_features"}),
      .edge_features = own(options.edge_features, "edge_features", {"edge_attr", "edge_feat"}),
      .labels = own(options.labels, "labels", {"label", "node_labels"}),
      .split = own(options.split, "split", {"splits"}),
      .names = own(options.names, "names", {})};
  files.edges.manifest = manifest;
  if (!files.edges && !manifest) {
    if (auto ogb = files_of_ogb(folder, options)) return *ogb;
    if (auto other = options.edges.empty() ? files_of_other_layout(folder) : std::nullopt) {
      return *other;
    }
  }
  if (!files.edges && options.edges.empty()) files.edges.path = find_other_edges(folder);
  if (!files.split && options.split.empty()) files.split = {find_split_folder(folder / "split")};
  if (!manifest && !options.as_format_1) find_other_names(folder, files);
  if (!files.names && files.edges && is_there(names_beside(files.edges.path))) {
    files.names = {names_beside(files.edges.path)};
  }
  if (!manifest) return files;
  if (manifest->form == StoredAs::rows) files.edges.path = arrays_in(folder, files.edges.path);
  if (manifest->sparse_features > 0) files.features.path = arrays_in(folder, files.features.path);
  if (manifest->named && !files.names) files.names.path = folder / "names.csv";
  return files;
}

/// One table may hold the labels and the split beside its own columns.
void look_in_tables(DatasetFiles& files, const ReadOptions& options) {
  const Path nodes = files.folder.empty() ? Path() : find_called(files.folder, {"nodes"});
  const auto first_with = [&](const auto& has_columns, std::initializer_list<Path> paths) {
    const auto* found = std::ranges::find_if(paths, [&](const Path& path) {
      return !path.empty() && !is_folder(path) && has_columns(path, options);
    });
    return Source{found == paths.end() ? Path() : *found};
  };
  if (!files.labels) files.labels = first_with(has_label_columns, {files.features.path, nodes});
  if (!files.split && !files.labels.manifest) {
    files.split = first_with(has_split_columns, {files.labels.path, files.features.path, nodes});
  }
}

void apply_node_types(DatasetFiles& files, const ReadOptions& options) {
  if (!options.node_types || options.node_types->empty()) return;
  if (files.layout != FolderLayout::plain || files.features || files.labels || files.names) {
    fail_in(files.edges.path,
            "--node-types is for one table of edges alone; save tables of types as nodes/TYPE.csv "
            "and edges/SOURCE__RELATION__TARGET.csv");
  }
  files.layout = FolderLayout::typed;
  files.edge_tables = {files.edges.path};
}

}  // namespace

std::vector<Path> DatasetFiles::paths() const {
  std::vector<Path> all{edges.path, features.path, edge_features.path, labels.path,
                        split.path, names.path,    node_count,         graphs};
  all.insert(all.end(), node_tables.begin(), node_tables.end());
  all.insert(all.end(), edge_tables.begin(), edge_tables.end());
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
    files.edge_features = graph.edge_features;
    files.node_count = graph.node_count;
    files.lists_pairs_once = graph.lists_pairs_once;
    if (graph.names) files.names = graph.names;
  }
  if (!files.edges) {
    fail_in(options.edges.empty() ? path : options.edges,
            "it holds no edges.csv, edges.npy or edges.mtx; add one, or name it with --edges");
  }
  if (!options.features.empty()) files.features = {options.features};
  if (!options.edge_features.empty()) files.edge_features = {options.edge_features};
  if (options.edge_features == no_column) files.edge_features = {};
  if (!options.labels.empty()) files.labels = {options.labels};
  if (!options.names.empty()) files.names = {options.names};
  if (!options.split.empty()) {
    files.split = {is_folder(options.split) ? find_split_folder(options.split) : options.split};
  }
  if (options.features == no_column) files.features = {};
  if (!options.graphs.empty()) files.graphs = options.graphs;
  if (!options.as_format_1 && files.layout == FolderLayout::plain) look_in_tables(files, options);
  if (options.split == no_column) files.split = {};
  apply_node_types(files, options);
  return files;
}

std::array<Path, 3> find_split_lists(const Path& folder) {
  return {find_data_called(folder, {"train", "train_idx", "idx_train", "train_mask"}),
          find_data_called(folder, {"valid", "val", "validation", "valid_idx", "val_idx", "idx_val",
                                    "valid_mask", "val_mask"}),
          find_data_called(folder, {"test", "test_idx", "idx_test", "test_mask"})};
}

void refuse_unread_files(const DatasetFiles& files, const ReadOptions& options, bool lacks_split) {
  if (files.folder.empty()) return;
  const std::vector<Path> read = files.paths();
  for (const Path& path : files_in(files.folder)) {
    const std::string name = lower_case(path.filename().string());
    const auto mentions = [&](Stems words) {
      return std::ranges::any_of(words, [&](auto word) { return name.find(word) < name.size(); });
    };
    const auto is_it = [&](const Path& other) { return is_same_file(path, other); };
    const bool is_data =
        has_extension(path, {".csv", ".tsv", ".npy", ".npz", ".mtx", ".parquet", ".arrow",
                             ".feather", ".pt", ".pkl", ".xlsx", ".txt", ".json"});
    const bool is_a_list = files.split.path == files.folder && mentions({"train", "val", "test"});
    if (!is_data || is_a_list || name == "drawn_split.csv" || std::ranges::any_of(read, is_it)) {
      continue;
    }
    const auto ask = [&](const char* what, const char* option) {
      fail_in(path, fmt::format("this may hold {}; name it with {}, or add {} none", what, option,
                                option));
    };
    if (lacks_split && !files.split && options.split.empty() &&
        mentions({"split", "mask", "fold", "train_"})) {
      ask("the split, which would otherwise be drawn at random", "--split");
    }
    const bool is_table = !has_extension(path, {".txt", ".json"}) && name != "metrics.csv";
    if (!files.features && options.features.empty() && (is_table || mentions({"feat", "attr"}))) {
      ask("the features, which would otherwise be learned embeddings", "--features");
    }
    if (options.weight_column.empty() && is_called(path, "edge_weight")) {
      fail_in(path,
              "weights are read beside their edges; put both in one table or .npz, or add "
              "--weight-column none");
    }
  }
}

bool is_dataset_file(const Path& path) {
  for (const char* stem : {"edges", "features", "edge_features", "labels", "split", "splits",
                           "names", "nodes", "graphs"}) {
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
