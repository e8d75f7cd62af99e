#pragma once

#include "vicinal/kernels/matmul/constant_factor.hpp"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal {

/// A constant sparse matrix on the device, such as bag-of-words features.
class SparseMatrix final : public ConstantFactor {
 public:
  /// Its own values stay float32.
  SparseMatrix(Context& context, const Csr& matrix, DType dtype = DType::float32);

  const char* name() const override { return "sparse product"; }
  DType dtype() const override { return dtype_; }
  Index rows() const override { return plain_.plan.rows(); }
  Index columns() const override { return plain_.plan.columns(); }
  Cost cost(const ProductForm& form) const override;
  Index workspace_bytes(Index width) const override;
  Work plan(const ConstantProduct& op, const Storage& workspace) const override {
    return [this, op, workspace] { run(op, workspace); };
  }

  void run(const ConstantProduct& op, const Storage& workspace) const;

 private:
  struct Side {
    Side(Context& context, const Csr& matrix);

    LocalSpmm plan;
    Tensor entry_rows;
    Tensor values;
  };

  Index dropped_bytes() const;

  Context* context_;
  DType dtype_;
  Side plain_;
  Side transposed_;
};

}  // namespace vicinal
