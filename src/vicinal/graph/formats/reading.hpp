// What the readers of one data set's files pass on to each other.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "vicinal/graph/formats/edge_columns.hpp"
#include "vicinal/graph/formats/options.hpp"
#include "vicinal/graph/holders.hpp"
#include "vicinal/graph/listed_edges.hpp"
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

/// A table of edges that has been read, for further passes over it.
struct EdgeFile {
  Path path = {};
  TableRole role = {};
  EdgeColumns columns = {};
  bool has_header = false;
  bool took_header = false;       ///< where only the nodes could tell
  std::vector<Index> lines = {};  ///< of each listed edge
  Holders holders = {};           ///< who read it between them
};

/// What such a pass reads in place of nodes.
struct EdgeRows {
  TableRole role;
  std::shared_ptr<const std::vector<Index>> lines = {};  ///< null for all
  std::vector<Index> taken = {};                         ///< columns that are no features
};

struct Reading {
  ReadOptions options = {};
  Holders holders = {};  ///< who read the large files between them
  Nodes nodes = {};
  Schema schema = {};
  bool wants_features = true;  ///< or only the ids in their table
  bool lists_edges = false;
  std::optional<ListedEdges> listed = {};  ///< if that is asked for, and their file is a list
  std::optional<EdgeFile> edge_file = {};  ///< if that is a table
  std::optional<EdgeRows> edge_rows = {};
  Index dropped_edges = 0;
  Index splits = 1;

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
