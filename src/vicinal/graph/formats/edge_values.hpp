// What a table says of its edges beside their ends. Each column is read as one of nodes would be,
// in a pass of its own.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// Which of them a table has.
struct EdgeExtras {
  bool relation = false;
  bool labels = false;
  bool split = false;
  bool weight_is_label = false;
  bool are_bare = false;                  ///< no more than ends and weights
  std::vector<std::string> ignored = {};  ///< those of --ignore-columns that it has
  std::exception_ptr why_unread = {};
};

/// Nothing for a file that is no table of edges.
EdgeExtras edge_extras_in(const Path& path, const ReadOptions& options);

class EdgeValues {
 public:
  /// `are_labelled` if the task is on these edges, and their labels are to be read.
  EdgeValues(const EdgeFile& file, const ReadOptions& options, bool are_labelled = false);

  // Each has a row for each listed edge.

  StringList relations() const;
  /// These two are empty if the table lacks the column.
  std::vector<std::string> ids() const;
  std::vector<double> times() const;
  /// Throws an InputError unless those in a part have a label, where there are `labels`.
  /// Raises `offered` to the number of its splits.
  Tensor split(Index& offered, const Tensor& labels = {}) const;
  /// These two set the data set's own, and its schema. The labels come first.
  void read_labels(Dataset& data, const ExpectedLabels& expected) const;
  void read_features(Dataset& data, bool are_for_labels) const;

 private:
  Reading reading() const;
  Tensor for_each_edge(const Tensor& rows) const;
  Features for_each_edge(const Features& rows) const;
  Tensor for_each_line(const Tensor& rows) const;

  const EdgeFile& file_;
  ReadOptions options_;
  bool are_labelled_;
  std::shared_ptr<std::vector<Index>> lines_;
  std::vector<NodeId> rows_;  ///< of each edge: one that is mirrored has two for its line
};

/// A table or an array with a row for each listed edge.
void read_edge_features(const Path& path, const ReadOptions& options, const Holders& holders,
                        Dataset& data);

/// Keeps those that were chosen or trained on.
void choose_edge_features(Dataset& data, const ReadOptions& options);

}  // namespace vicinal
