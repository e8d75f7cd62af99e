// cuBLASLt is column-major, so it is given output' = right' * left', which is the same memory.
#include <algorithm>
#include <cstdint>
#include <memory>

#include <fmt/format.h>

#include "vicinal/core/blas.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/matmul/tall.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::cuda {
namespace {

using MatrixLayout = SharedHandle<cublasLtMatrixLayout_t>;

constexpr const char* planning = "planning a matrix product";

cudaDataType blas_type_of(DType dtype) {
  switch (dtype) {
    case DType::int8:
      return CUDA_R_8I;
    case DType::int32:
      return CUDA_R_32I;
    case DType::float16:
      return CUDA_R_16F;
    case DType::bfloat16:
      return CUDA_R_16BF;
    default:
      return CUDA_R_32F;
  }
}

MatrixLayout layout_of(ConstAnyMatrix matrix, Index count, Index step) {
  MatrixLayout layout =
      create_blas(planning, VICINAL_BLAS(cublasLtMatrixLayoutCreate),
                  VICINAL_BLAS(cublasLtMatrixLayoutDestroy), blas_type_of(matrix.dtype),
                  matrix.columns, matrix.rows, matrix.stride_bytes / size_of(matrix.dtype));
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

MatrixLayout stacked_layout_of(ConstAnyMatrix first, Index count) {
  return layout_of(first, count, first.rows * first.stride_bytes / size_of(first.dtype));
}

cublasComputeType_t arithmetic_of(const Matmul& op) {
  if (op.left.dtype == DType::int8) return CUBLAS_COMPUTE_32I;
  return op.tf32 && !is_16_bit(op.left.dtype) ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// The largest power of two, up to 256, that divides the address of every row.
std::uint32_t alignment_of(ConstAnyMatrix matrix, Index step = 0) {
  const auto bits = reinterpret_cast<std::uintptr_t>(matrix.data) | matrix.stride_bytes |
                    step * size_of(matrix.dtype) | 256U;
  return static_cast<std::uint32_t>(bits & (~bits + 1));
}

class Product {
 public:
  Product(Context& context, const Matmul& op, const Storage& workspace, Index workspace_bytes)
      : context_(&context),
        op_(op),
        workspace_(workspace.data.get()),
        workspace_bytes_(workspace_bytes),
        description_(create_blas(planning, VICINAL_BLAS(cublasLtMatmulDescCreate),
                                 VICINAL_BLAS(cublasLtMatmulDescDestroy), arithmetic_of(op),
                                 is_of_bytes() ? CUDA_R_32I : CUDA_R_32F)),
        left_(layout_of(op.left, op.batch.count, op.batch.left_step)),
        right_(layout_of(op.right, op.batch.count, op.batch.right_step)),
        output_(stacked_layout_of(op.output, op.batch.count)),
        addend_(op.addend ? stacked_layout_of(op.addend, op.batch.count) : output_) {
    describe(CUBLASLT_MATMUL_DESC_TRANSA, op.transposes.right ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe(CUBLASLT_MATMUL_DESC_TRANSB, op.transposes.left ? CUBLAS_OP_T : CUBLAS_OP_N);
    // cuBLASLt can add a bias of the output's type and apply ReLU. Any other epilogue takes a pass
    // of its own.
    const Epilogue& epilogue = op.epilogue;
    const ConstAnyMatrix bias = is_16_bit(op.left.dtype) ? op.bias_in_16_bits : epilogue.bias;
    if (bias && bias.aligned && !epilogue.gate && epilogue.dropout.rate == 0 &&
        epilogue.scales == nullptr) {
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
    const std::int32_t one = 1;
    const void* scale = is_of_bytes() ? static_cast<const void*>(&one) : &op_.scale;
    check(VICINAL_BLAS(cublasLtMatmul)(
              blas(*context_), description_.get(), scale, op_.right.data, right_.get(),
              op_.left.data, left_.get(), &kept, addend().data, addend_.get(), op_.output.data,
              output_.get(), &algorithm_, workspace_, workspace_bytes_, stream(*context_)),
          "multiplying matrices");
    if (op_.epilogue.empty()) return;
    const AnyMatrix all = rows_of(op_.output, 0, op_.batch.count * op_.output.rows);
    cuda::run(*context_, {.input = all, .output = all, .epilogue = op_.epilogue});
  }

 private:
  bool is_of_bytes() const { return op_.left.dtype == DType::int8; }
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
    if (is_16_bit(op_.output.dtype)) {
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
        blas(*context_), description_.get(), right_.get(), left_.get(), addend_.get(),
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
  MatrixLayout addend_;
  cublasLtMatmulAlgo_t algorithm_{};
};

Work plan_whole(Context& context, const Matmul& op, const Storage& workspace, Index bytes) {
  return [product = std::make_shared<const Product>(context, op, workspace, bytes), workspace] {
    product->run();
  };
}

/// The gradient of a small weight sums over all nodes, and in float32 cuBLASLt then leaves most of
/// the GPU idle.
bool wants_slabs(const Matmul& op) {
  const MatmulSize size = op.size();
  return !is_16_bit(op.left.dtype) && !op.tf32 && op.transposes.left && !op.transposes.right &&
         op.batch.count == 1 && !op.addend && op.scale == 1 &&
         size.rows * scratch_stride(size.columns) <= 1 << 14 && size.depth >= 1 << 15;
}

/// A batch of products over slabs of the depth, one more over what is left, and their sum.
Work plan_slabs(Context& context, const Matmul& op, const Storage& workspace) {
  const MatmulSize size = op.size();
  constexpr Index most_slabs = 500;  // the workspace has room for 512
  const Index slab = round_up(ceil_div(size.depth, most_slabs), 32);
  const Index whole_slabs = size.depth / slab;
  const Index slabs = ceil_div(size.depth, slab);
  const Matrix terms = scratch_matrix(workspace, (slabs + 1) * size.rows, size.columns);
  const auto part = [&](Index first, Index count, Index depth) {
    const auto step = [&](ConstAnyMatrix factor) {
      return slab * factor.stride_bytes / size_of(factor.dtype);
    };
    return plan_whole(context,
                      {.left = rows_of(op.left, first * slab, depth),
                       .right = rows_of(op.right, first * slab, depth),
                       .output = rows_of(terms, first * size.rows, size.rows),
                       .transposes = op.transposes,
                       .tf32 = op.tf32,
                       .batch = {count, step(op.left), step(op.right)}},
                      {}, 0);
  };
  std::vector<Work> parts{part(0, whole_slabs, slab)};
  if (slabs > whole_slabs) parts.push_back(part(whole_slabs, 1, size.depth % slab));
  const Index cells = size.rows * terms.stride;
  const Matrix total = rows_of(terms, slabs * size.rows, size.rows);
  const ColumnSum sum{{ConstMatrix{terms.data, slabs, cells, cells}}, total.data};
  return [=, &context] {
    for (const Work& work : parts) work();
    cuda::run(context, sum, Matrix{nullptr, 1, cells});
    cuda::run(context, {.input = total, .output = op.output, .epilogue = op.epilogue});
  };
}

}  // namespace

Work plan_in_cublas(Context& context, const Matmul& op, const Storage& workspace) {
  if (wants_slabs(op)) return [work = plan_slabs(context, op, workspace), workspace] { work(); };
  return plan_whole(context, op, workspace, gpu_matmul_workspace_bytes(op.size()));
}

Work plan(Context& context, const ByteMatmul& op, const Storage& workspace) {
  const auto [rows, columns, depth] = op.size;
  const auto matrix = [](const Tensor& all, Index height, Index width) {
    AnyMatrix first;
    first.data = all.storage().data.get();
    first.rows = height;
    first.columns = width;
    first.stride_bytes = width * size_of(all.dtype());
    first.dtype = all.dtype();
    return first;
  };
  return plan_whole(context,
                    {.left = matrix(op.left, rows, depth),
                     .right = matrix(op.right, columns, depth),
                     .output = matrix(op.output, rows, columns),
                     .transposes = {.right = true},
                     .batch = {op.count, rows * depth, columns * depth}},
                    workspace, gpu_matmul_workspace_bytes(op.size));
}

Work plan(Context& context, const Matmul& op, const Storage& workspace) {
  if (is_tall_product(context, op)) return plan_tall_product(context, {op}, workspace);
  if (is_deep_product(context, op)) return plan_deep_product(context, op, workspace);
  return plan_in_cublas(context, op, workspace);
}

}  // namespace vicinal::cuda
