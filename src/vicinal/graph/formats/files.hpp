// Which files make up a data set.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "vicinal/graph/formats/options.hpp"
#include "vicinal/graph/stored.hpp"

namespace vicinal {

struct Source {
  Path path = {};  ///< empty if there is none; a folder where the arrays of `manifest` stand for it
  std::optional<Manifest> manifest = {};  ///< of the folder that it lies in

  explicit operator bool() const { return !path.empty(); }
};

enum class FolderLayout : std::uint8_t {
  plain,       ///< one file of edges
  typed,       ///< nodes/ and edges/
  triples,     ///< train, valid and test
  tu,          ///< TUDataset's
  ogb_graphs,  ///< OGB's, of many graphs
};

struct DatasetFiles {
  Source edges = {};
  Source features = {};
  Source edge_features = {};
  Source labels = {};
  Source split = {};
  Source names = {};
  Path node_count = {};  ///< OGB's
  Path folder = {};      ///< the user's own, which may hold more
  /// Whether its format lists each pair of an undirected graph once, without saying so.
  bool lists_pairs_once = false;
  FolderLayout layout = FolderLayout::plain;
  Path graphs = {};
  Path split_of_edges = {};  ///< in place of `split`, for a task on those
  std::vector<Path> node_tables = {};
  std::vector<Path> edge_tables = {};

  /// All that will be read, for keeping outputs away from them.
  std::vector<Path> paths() const;
};

/// `path` is a data set's folder or .npz, OGB's folder, a graph's file, or empty. The loose files
/// among the options take the place of its own.
DatasetFiles find_files(const Path& path, const ReadOptions& options = {});

/// A folder's train, valid and test, of which any may be empty.
std::array<Path, 3> find_split_lists(const Path& folder);

/// Throws an InputError if the data set lacks a part that one of the folder's other files may hold.
void refuse_unread_files(const DatasetFiles& files, const ReadOptions& options, bool lacks_split);

/// Whether a data set's folder would take a file of this name for one of its own.
bool is_dataset_file(const Path& path);
/// Whether Vicinal itself writes one of this name there.
bool is_written_for_dataset(const Path& path);

/// Where the nodes' names lie beside a file that cannot hold them.
Path names_beside(const Path& path);

}  // namespace vicinal
