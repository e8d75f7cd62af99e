// Node ids in files are row numbers.
#pragma once

#include <limits>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "vicinal/io/line_reader.hpp"

namespace vicinal {

/// The ids that a file may use: those under the node count, where that is known.
class NodeIds {
 public:
  explicit NodeIds(std::optional<Index> nodes) : nodes_(nodes) {}

  bool allows(Index id) const { return id >= 0 && id < limit(); }

  std::string complaint(std::string_view what, Index id) const {
    return fmt::format("{} is {}, out of range{}; number the nodes from 0 to {}", what, id,
                       nodes_ ? fmt::format(" for {} nodes", *nodes_) : "", limit() - 1);
  }

  NodeId read(const LineReader& row, Index column, std::string_view what) const {
    const Index id = row.integer(column, what);
    if (!allows(id)) row.fail(complaint(what, id));
    return static_cast<NodeId>(id);
  }

 private:
  Index limit() const { return nodes_.value_or(std::numeric_limits<NodeId>::max()); }

  std::optional<Index> nodes_;
};

}  // namespace vicinal
