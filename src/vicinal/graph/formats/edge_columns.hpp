// Which columns of a table hold the edges.
#pragma once

#include "vicinal/graph/formats/options.hpp"

namespace vicinal {

struct EdgeColumns {
  Index source = 0;
  Index target = 1;
  std::optional<Index> weight = {};
  bool weight_is_in_dictionary = false;  ///< as NetworkX writes it
};

TableRole edge_role(const ReadOptions& options);

/// Throws an InputError where that is not certain.
EdgeColumns find_edge_columns(const Table& table, const ReadOptions& options);

}  // namespace vicinal
