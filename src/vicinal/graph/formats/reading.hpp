// What the readers of one data set's files pass on to each other.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "vicinal/graph/formats/options.hpp"
#include "vicinal/graph/nodes.hpp"
#include "vicinal/io/table.hpp"

namespace vicinal {

/// A file with a row for each node, and no ids.
struct FileWithoutIds {
  Path path;
  std::string role;       ///< features, labels or split
  bool numbers_its_rows;  ///< as an array does, and pandas' index
};

/// A table with ids that lists every node, and not in their order.
struct ShuffledTable {
  Path path;
  std::vector<NodeId> nodes;
};

/// The edges in the order of their file, for rows of features that follow that order.
struct ListedEdges {
  std::vector<NodeId> sources = {};
  std::vector<NodeId> targets = {};
  Tensor features = {};  ///< if the same file holds them
  bool are_known = false;

  void take(const Entries& edges) {
    for (const EntryBlock& block : edges.blocks) {
      sources.insert(sources.end(), block.rows.begin(), block.rows.end());
      targets.insert(targets.end(), block.columns.begin(), block.columns.end());
    }
    are_known = true;
  }
};

struct Reading {
  ReadOptions options = {};
  Nodes nodes = {};
  Schema schema = {};
  bool wants_features = true;              ///< or only the ids in their table
  std::optional<ListedEdges> listed = {};  ///< there if edge features are wanted

  /// Whether a file has declared what the first id is, or has shown it.
  bool knows_first_id = false;
  Path numbered_file = {};  ///< one that gives nodes by numbers, which may count from 0 or 1
  std::vector<FileWithoutIds> without_ids = {};
  std::optional<ShuffledTable> shuffled = {};
  bool follows_table = false;  ///< whether a list of the nodes has given them their order
  /// Each table's column of ids, since one table may be read for several parts.
  std::vector<std::pair<Path, std::optional<Index>>> keys = {};

  void note(const Path& path, const std::string& words) const {
    options.text.observer.note(path, words);
  }
  /// For a file that gives nodes by their ids.
  void saw_ids(const Path& path, bool has_first) {
    if (numbered_file.empty()) numbered_file = path;
    knows_first_id = knows_first_id || has_first;
  }
  /// For a format that numbers its nodes from 1. Rows that have no ids of their own take those.
  void count_from_1() {
    if (!nodes.names && !knows_first_id) nodes.first = 1;
    knows_first_id = true;
  }
};

}  // namespace vicinal
