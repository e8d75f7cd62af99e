// A loop over part of a stage's function, which is planned once.
#pragma once

#include "vicinal/import/stage.hpp"

namespace vicinal::imported {

struct Rounds {
  Value cursor;    ///< a changing input of int64
  Tensor cursors;  ///< on the host: a row of its values for each round
  /// Where each round's elements start in the output, and then the end.
  std::vector<Index> starts;
};

/// One op that computes `result` in each round, and joins the first elements of each. All that
/// depends on the cursor must be the stage's own ops.
Value repeat(Stage& stage, const std::string& name, Value result, const Rounds& rounds);

}  // namespace vicinal::imported
