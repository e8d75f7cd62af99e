// Products, convolutions and aggregations, which take in the norm, bias, residual and ReLU that
// follow them.
#pragma once

#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {

/// relu(scale * factors * y + addend + bias), of a matrix y.
struct LinearEpilogue {
  double scale = 1;
  Array factors = {};  ///< a constant for each column, which goes into the weights
  SharedMemory addend = {};
  Array bias = {};  ///< likewise
  bool relu = false;
  float ceiling = HUGE_VALF;  ///< of the ReLU

  /// Such as " + bias + relu".
  std::string name() const;
  /// For an op that could not take it after all. It leaves out the factors.
  Array applied_to(const Array& y) const;
};

/// The origin of a product of two matrices, or of two batches along one axis. The epilogue's
/// factors are in the right one.
struct Product {
  Array left;
  Array right;
  LinearEpilogue epilogue;
};

/// Which parts an op can take.
struct Takes {
  bool scale = false;
  bool factors = false;
  bool addend = false;
  bool bias = false;  ///< and ReLU
  bool ceiling = false;
  bool changing_factors = false;  ///< which then need not be constants
};

struct LinearOp {
  Index columns;
  Takes takes;
  std::function<Buffer(const LinearEpilogue&)> run;
  Arrays operands = {};  ///< of a batched product, for attention to find
  /// If it can give uint8. The result is absent where it cannot after all.
  std::function<std::optional<Buffer>(const LinearEpilogue&, dnn::Quantization)> run_quantized = {};
};

class PendingLinear final : public Pending {
 public:
  PendingLinear(LinearOp op, LinearEpilogue epilogue)
      : op_(std::move(op)), epilogue_(std::move(epilogue)) {}

  const LinearOp& op() const { return op_; }
  const LinearEpilogue& epilogue() const { return epilogue_; }

  Buffer run() const override { return op_.run(epilogue_); }
  Array absorb(const Sketch& reader, Expr load) const override;

 private:
  LinearOp op_;
  LinearEpilogue epilogue_;
};

/// value = factor * load + shift, where neither reads the load. Either may be absent.
struct Affine {
  std::optional<Expr> factor = {};
  std::optional<Expr> shift = {};
};

/// With `adds_fills`, a mask that puts minus infinity or the like in a value's place is a shift
/// too.
std::optional<Affine> affine_in(Expr value, Expr load, bool adds_fills = false);
/// Its one value, if it is a constant that varies along no axis.
std::optional<double> scalar_of(const Sketch& sketch, Expr value);

}  // namespace vicinal::imported
