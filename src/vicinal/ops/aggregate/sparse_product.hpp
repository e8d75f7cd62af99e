#pragma once

#include "vicinal/ops/aggregate/gather_plan.hpp"
#include "vicinal/ops/cost.hpp"

namespace vicinal {

/// output = epilogue(dropout(S) * dense), or the same with the transpose of dropout(S).
struct SparseProduct {
  bool transposed = false;
  Dropout dropout = {};
  ConstMatrix dense;
  Matrix output;
  Epilogue epilogue = {};
};

/// A constant sparse matrix S on the device, such as bag-of-words features.
class SparseMatrix {
 public:
  SparseMatrix(Context& context, const Csr& matrix);

  Index rows() const { return plain_.plan.rows(); }
  Index columns() const { return plain_.plan.columns(); }
  Cost cost(Index width) const;
  Index workspace_bytes(Index width) const;

  void run(const SparseProduct& op, const Storage& workspace) const;

 private:
  struct Side {
    Side(Context& context, const Csr& matrix);

    GatherPlan plan;
    Tensor entry_rows;
    Tensor values;
  };

  Index dropped_bytes() const;

  Context* context_;
  Side plain_;
  Side transposed_;
};

}  // namespace vicinal
