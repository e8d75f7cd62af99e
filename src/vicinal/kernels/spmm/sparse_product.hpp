#pragma once

#include "vicinal/kernels/matmul/constant_factor.hpp"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal {

/// A constant sparse matrix on the device, such as bag-of-words features.
class SparseMatrix final : public ConstantFactor {
 public:
  /// The matrix or its transpose, and each entry's place in the matrix.
  struct Side {
    std::shared_ptr<const LocalSpmm> plan;
    Tensor rows;
    Tensor columns;
    Tensor values;
  };

  /// Its own values stay float32.
  SparseMatrix(Context& context, const Csr& matrix, DType dtype = DType::float32);
  /// The plans may know only some of the `columns`, and the other factor then has only their rows.
  SparseMatrix(Context& context, std::vector<Side> sides, Index columns, DType dtype)
      : context_(&context), dtype_(dtype), columns_(columns), sides_(std::move(sides)) {}

  const char* name() const override { return "sparse product"; }
  DType dtype() const override { return dtype_; }
  Index rows() const override { return sides_.front().plan->rows(); }
  Index columns() const override { return columns_; }
  Cost cost(const ProductForm& form) const override;
  Index workspace_bytes(Index width) const override;
  Work plan(const ConstantProduct& op, const Storage& workspace) const override {
    return [this, op, workspace] { run(op, workspace); };
  }

  void run(const ConstantProduct& op, const Storage& workspace) const;

 private:
  Index dropped_bytes() const;

  Context* context_;
  DType dtype_;
  Index columns_;
  std::vector<Side> sides_;  ///< the transpose is second, if it is needed
};

}  // namespace vicinal
