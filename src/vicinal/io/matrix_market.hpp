#pragma once

#include <vector>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// The entries of a Matrix Market file, 0-based, with symmetric ones mirrored.
struct MarketMatrix {
  Index rows = 0;
  Index columns = 0;
  std::vector<NodeId> row_ids;
  std::vector<NodeId> column_ids;
  std::vector<float> values;  ///< empty for a pattern, whose entries are all 1
};

/// Reads coordinate and array files of real, integer or pattern entries, all of them finite.
MarketMatrix read_matrix_market(const Path& path);

}  // namespace vicinal
