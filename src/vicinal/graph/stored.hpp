// The folders that Vicinal writes: .npy arrays, and vicinal.json. docs/formats.md describes them.
#pragma once

#include <cstdint>
#include <optional>

#include "vicinal/graph/dataset.hpp"

namespace vicinal {

enum class StoredAs : std::uint8_t {
  edge_list,  ///< edges.npy, as PyG's edge_index; without weights
  rows,       ///< compressed rows, which are mapped into memory as they are
  text,       ///< files for other programs, which the user may change
};

inline constexpr const char* manifest_name = "vicinal.json";

/// What a stored data set says of itself.
struct Manifest {
  StoredAs form = StoredAs::edge_list;
  Index nodes = 0;
  Index classes = 0;
  std::optional<Task> task = {};  ///< none without labels
  bool symmetric = false;
  bool weighted = false;
  Index sparse_features = 0;  ///< their width, if they are stored as compressed rows
  bool undirected = false;    ///< whether the edges were mirrored on their way here
  bool named = false;         ///< whether names.csv has the nodes' names
  Index first_id = 0;
  std::vector<std::string> class_names = {};
  Schema schema = {};  ///< empty in format 1
};

Manifest manifest_of(const Dataset& dataset, StoredAs form);
void write_manifest(const Path& path, const Manifest& manifest);

/// None for a folder of the user's own files.
std::optional<Manifest> read_manifest(const Path& folder);

// For StoredAs::rows.
Graph read_stored_graph(const Path& folder, const Manifest& manifest, Checks checks,
                        const Holders& holders = {});
Features read_stored_features(const Path& folder, const Manifest& manifest, Checks checks,
                              const Holders& holders = {});

/// Whether `write_dataset` may write a file of this name.
bool is_stored_file(const Path& name);

/// As arrays, in place of any folder that is there.
void write_dataset(const Path& folder, const Dataset& dataset, StoredAs form = StoredAs::edge_list);

}  // namespace vicinal
