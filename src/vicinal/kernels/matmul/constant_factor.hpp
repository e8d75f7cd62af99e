#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/core/cost.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"

namespace vicinal {

/// output = epilogue(dropout(F) * dense), or the same with the transpose of dropout(F).
struct ConstantProduct {
  bool transposed = false;
  Dropout dropout = {};
  ConstAnyMatrix dense;
  AnyMatrix output;
  Epilogue epilogue = {};
  bool tf32 = false;
};

/// What the cost of such a product depends on.
struct ProductForm {
  Index width;
  bool transposed;
  bool tf32;
};

/// A constant matrix F that is not dense on the device, and so can only be multiplied.
class ConstantFactor {
 public:
  ConstantFactor() = default;
  ConstantFactor(const ConstantFactor&) = delete;
  ConstantFactor& operator=(const ConstantFactor&) = delete;
  virtual ~ConstantFactor() = default;

  /// Of its product, as an op.
  virtual const char* name() const = 0;
  /// Of the other factor, and of a product that is not transposed.
  virtual DType dtype() const = 0;
  virtual Index rows() const = 0;
  virtual Index columns() const = 0;
  virtual Cost cost(const ProductForm& form) const = 0;
  virtual Index workspace_bytes(Index width) const = 0;
  /// The work must not outlive this.
  virtual Work plan(const ConstantProduct& op, const Storage& workspace) const = 0;
};

}  // namespace vicinal
