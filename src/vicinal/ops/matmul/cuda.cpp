// cuBLASLt is column-major, so it is given output' = right' * left', which is the same memory.
#include <algorithm>
#include <cstdint>
#include <memory>

#include <fmt/format.h>

#include "vicinal/core/blas.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/ops/matmul/matmul.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal::cuda {
namespace {

using MatrixLayout = SharedHandle<cublasLtMatrixLayout_t>;

constexpr const char* planning = "planning a matrix product";

MatrixLayout layout_of(ConstAnyMatrix matrix, Index count, Index step) {
  const cudaDataType narrow_type = matrix.dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_16F;
  MatrixLayout layout = create_blas(
      planning, VICINAL_BLAS(cublasLtMatrixLayoutCreate), VICINAL_BLAS(cublasLtMatrixLayoutDestroy),
      is_narrow(matrix.dtype) ? narrow_type : CUDA_R_32F, matrix.columns, matrix.rows,
      matrix.stride_bytes / size_of(matrix.dtype));
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    check(VICINAL_BLAS(cublasLtMatrixLayoutSetAttribute)(layout.get(), attribute, &value,
                                                         sizeof(value)),
          planning);
  };
  if (count > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(count));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step);
  }
  return layout;
}

cublasComputeType_t arithmetic_of(const Matmul& op) {
  return op.tf32 && !is_narrow(op.left.dtype) ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// The largest power of two, up to 256, that divides the address of every row.
std::uint32_t alignment_of(ConstAnyMatrix matrix, Index step = 0) {
  const auto bits = reinterpret_cast<std::uintptr_t>(matrix.data) | matrix.stride_bytes |
                    step * size_of(matrix.dtype) | 256U;
  return static_cast<std::uint32_t>(bits & (~bits + 1));
}

class Product {
 public:
  Product(Context& context, const Matmul& op, const Storage& workspace)
      : context_(&context),
        op_(op),
        workspace_(workspace.data.get()),
        workspace_bytes_(gpu_matmul_workspace_bytes(op.size())),
        description_(create_blas(planning, VICINAL_BLAS(cublasLtMatmulDescCreate),
                                 VICINAL_BLAS(cublasLtMatmulDescDestroy), arithmetic_of(op),
                                 CUDA_R_32F)),
        left_(layout_of(op.left, op.batch.count, op.batch.left_step)),
        right_(layout_of(op.right, op.batch.count, op.batch.right_step)),
        output_(layout_of(op.output, op.batch.count,
                          op.output.rows * op.output.stride_bytes / size_of(op.output.dtype))) {
    describe(CUBLASLT_MATMUL_DESC_TRANSA, op.transposes.right ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe(CUBLASLT_MATMUL_DESC_TRANSB, op.transposes.left ? CUBLAS_OP_T : CUBLAS_OP_N);
    // cuBLASLt can add a bias of the output's type and apply ReLU. Any other epilogue takes a pass
    // of its own.
    const Epilogue& epilogue = op.epilogue;
    const ConstAnyMatrix bias = is_narrow(op.left.dtype) ? op.narrow_bias : epilogue.bias;
    if (bias && bias.aligned && !epilogue.gate && epilogue.dropout.rate == 0) {
      describe(CUBLASLT_MATMUL_DESC_EPILOGUE,
               epilogue.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
      describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data);
      if (choose_algorithm()) {
        op_.epilogue = {};
        return;
      }
      describe(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
    }
    if (!choose_algorithm()) {
      const MatmulSize size = op.size();
      throw Error(fmt::format("cuBLASLt has no algorithm for [{0}, {1}] times [{1}, {2}]",
                              size.rows, size.depth, size.columns));
    }
  }

  void run() const {
    const float kept = op_.addend ? 1 : 0;
    check(VICINAL_BLAS(cublasLtMatmul)(
              blas(*context_), description_.get(), &op_.scale, op_.right.data, right_.get(),
              op_.left.data, left_.get(), &kept, addend().data, output_.get(), op_.output.data,
              output_.get(), &algorithm_, workspace_, workspace_bytes_, stream(*context_)),
          "multiplying matrices");
    if (op_.epilogue.empty()) return;
    const AnyMatrix all = rows_of(op_.output, 0, op_.batch.count * op_.output.rows);
    cuda::run(*context_, {.input = all, .output = all, .epilogue = op_.epilogue});
  }

 private:
  ConstAnyMatrix addend() const { return op_.addend ? op_.addend : op_.output; }

  template <class Value>
  void describe(cublasLtMatmulDescAttributes_t attribute, Value value) {
    check(VICINAL_BLAS(cublasLtMatmulDescSetAttribute)(
              description_.get(), attribute, static_cast<const void*>(&value), sizeof(Value)),
          planning);
  }

  /// By cuBLASLt's heuristic, never by timing, so that every run takes the same one.
  bool choose_algorithm() {
    const auto preference = create_blas(planning, VICINAL_BLAS(cublasLtMatmulPreferenceCreate),
                                        VICINAL_BLAS(cublasLtMatmulPreferenceDestroy));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(VICINAL_BLAS(cublasLtMatmulPreferenceSetAttribute)(preference.get(), attribute, &value,
                                                               sizeof(value)),
            planning);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes_);
    if (is_narrow(op_.output.dtype)) {
      // The other ways to split the depth add up the parts in the output's type.
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
           alignment_of(op_.right, op_.batch.right_step));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(op_.left, op_.batch.left_step));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(addend()));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op_.output));
    cublasLtMatmulHeuristicResult_t result{};
    int algorithms = 0;
    const cublasStatus_t status = VICINAL_BLAS(cublasLtMatmulAlgoGetHeuristic)(
        blas(*context_), description_.get(), right_.get(), left_.get(), output_.get(),
        output_.get(), preference.get(), 1, &result, &algorithms);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, planning);
    algorithm_ = result.algo;
    return algorithms > 0;
  }

  Context* context_;
  Matmul op_;  ///< its epilogue is what cuBLASLt leaves to us
  void* workspace_;
  std::uint64_t workspace_bytes_;
  SharedHandle<cublasLtMatmulDesc_t> description_;
  MatrixLayout left_;
  MatrixLayout right_;
  MatrixLayout output_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace

Work plan(Context& context, const Matmul& op, const Storage& workspace) {
  return [product = std::make_shared<const Product>(context, op, workspace), workspace] {
    product->run();
  };
}

}  // namespace vicinal::cuda
