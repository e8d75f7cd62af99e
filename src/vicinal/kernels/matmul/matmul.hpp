// Dense matrix products, summed in float32: cuBLASLt or tall.hpp on a GPU, CBLAS on the CPU.
#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/core/cost.hpp"
#include "vicinal/ir/attributes.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"

namespace vicinal {

/// The output is `rows` by `columns`, and each of its values sums `depth` products.
struct MatmulSize {
  Index rows;
  Index columns;
  Index depth;
};

/// Products of one size, with the elements from one's factors to the next's. Their outputs and
/// addends follow each other.
struct Batch {
  Index count = 1;
  Index left_step = 0;
  Index right_step = 0;
};

/// output = epilogue(scale * left * right + addend), with either factor transposed first. The
/// factors are of one type, and the output of that or float32.
struct Matmul {
  ConstAnyMatrix left;
  ConstAnyMatrix right;
  AnyMatrix output;
  Transposes transposes = {};
  Epilogue epilogue = {};
  bool tf32 = false;  ///< a GPU may round float32 factors for its tensor cores
  float scale = 1;
  ConstAnyMatrix addend = {};  ///< of the output's type, and may be the output
  /// The epilogue's bias in a 16-bit output's type, which lets a GPU add it in the same pass.
  ConstAnyMatrix bias_in_16_bits = {};
  Batch batch = {};

  /// Product `i` of the batch.
  Matmul one(Index i) const;
  MatmulSize size() const {
    return {output.rows, output.columns, transposes.left ? left.rows : left.columns};
  }
};

Cost matmul_cost(const Context& context, MatmulSize size, DType factors, bool tf32);

Index matmul_workspace_bytes(const Context& context, MatmulSize size);
/// The same once the matrices are known, which may be less.
Index matmul_workspace_bytes(const Context& context, const Matmul& op);
/// The same for any GPU, even in a build without CUDA.
Index gpu_matmul_workspace_bytes(MatmulSize size);

/// Chooses how to multiply these very matrices. The work can then run any number of times.
Work plan(Context& context, const Matmul& op, const Storage& workspace);

namespace cpu {
/// While it lives, BLAS stays on the thread that calls it.
class SerialBlas {
 public:
  SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
  ~SerialBlas();

  /// One product, on this thread.
  static void multiply(Simd simd, const Matmul& op);

 private:
  int threads_ = 1;
};

Index matmul_workspace_bytes(MatmulSize size);
Work plan(Context& context, const Matmul& op, const Storage& workspace);
}  // namespace cpu

namespace cuda {
/// Exact int32 sums of int8 products, on tensor cores. `left` is [count, rows, depth] and `right`
/// [count, columns, depth], both contiguous.
struct ByteMatmul {
  static constexpr Index alignment = 16;  ///< of the depth and the columns

  Tensor left;
  Tensor right;
  Tensor output;
  MatmulSize size;
  Index count;
};

Work plan(Context& context, const ByteMatmul& op, const Storage& workspace);
Work plan_in_cublas(Context& context, const Matmul& op, const Storage& workspace);
Work plan(Context& context, const Matmul& op, const Storage& workspace);
}  // namespace cuda

namespace reference {
void run(const Matmul& op);
}  // namespace reference

}  // namespace vicinal
