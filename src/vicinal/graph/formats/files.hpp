// Which files make up a data set.
#pragma once

#include <initializer_list>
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

struct DatasetFiles {
  Source edges = {};
  Source features = {};
  Source labels = {};
  Source split = {};
  Source names = {};
  Path node_count = {};  ///< OGB's

  /// All that will be read, for keeping outputs away from them.
  std::vector<Path> paths() const;
};

/// `path` is a data set's folder or .npz, OGB's folder, a graph's file, or empty. The loose files
/// among the options take the place of its own.
DatasetFiles find_files(const Path& path, const ReadOptions& options = {});

/// The one file in a folder whose name up to the first dot is one of these, in any letter case; or
/// an empty path.
Path find_called(const Path& folder, std::initializer_list<std::string_view> stems);

/// Whether a data set's folder would take a file of this name for one of its own.
bool is_dataset_file(const Path& path);
/// Whether Vicinal itself writes one of this name there.
bool is_written_for_dataset(const Path& path);

/// Where the nodes' names lie beside a file that cannot hold them.
Path names_beside(const Path& path);

}  // namespace vicinal
