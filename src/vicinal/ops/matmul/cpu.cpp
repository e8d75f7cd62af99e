// Our threads each give BLAS one block. The epilogue then finds the block in cache, and the order
// of every sum depends on the shapes alone, not on the number of threads.
#include <algorithm>

#include <cblas.h>

#include "vicinal/ops/matmul/matmul.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal::cpu {
namespace {

constexpr Index block_rows = 512;
constexpr Index least_part_depth = 1024;
constexpr Index blocks_wanted = 64;

/// A product with few rows, such as a weight's gradient, is also cut along its depth.
Index parts_of(MatmulSize size) {
  const Index wanted = blocks_wanted / ceil_div(size.rows, block_rows);
  return std::max<Index>(1, std::min(wanted, size.depth / least_part_depth));
}

/// Keeps an OpenBLAS with its own thread pool on the calling thread while it lives.
class SerialBlas {
 public:
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
#ifdef OPENBLAS_THREAD
  SerialBlas() { set(1); }
  ~SerialBlas() { set(threads_); }

 private:
  static void set(int threads) {
    if (openblas_get_parallel() == OPENBLAS_THREAD) openblas_set_num_threads(threads);
  }

  int threads_ = openblas_get_num_threads();
#else
  SerialBlas() = default;
#endif
};

/// Writes rows [first_row, end_row) of the product, summed over [first, end) of the depth.
struct Block {
  Index first_row;
  Index end_row;
  Index first;
  Index end;
};

void multiply(const Matmul& op, Block block, Matrix to) {
  const auto blas = [](Index count) { return static_cast<int>(count); };
  const auto order = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
  const float* left = op.transposes.left ? op.left.row(block.first) + block.first_row
                                         : op.left.row(block.first_row) + block.first;
  const float* right =
      op.transposes.right ? op.right.data + block.first : op.right.row(block.first);
  cblas_sgemm(CblasRowMajor, order(op.transposes.left), order(op.transposes.right),
              blas(block.end_row - block.first_row), blas(to.columns),
              blas(block.end - block.first), 1, left, blas(op.left.stride), right,
              blas(op.right.stride), 0, to.row(block.first_row), blas(to.stride));
}

void finish(Simd simd, const Matmul& op, Index begin, Index end) {
  if (op.epilogue.empty()) return;
  run_rows(simd, {.input = op.output, .output = op.output, .epilogue = op.epilogue}, begin, end);
}

void multiply_in_parts(Simd simd, const Matmul& op, Index parts, float* workspace) {
  const MatmulSize size = op.size();
  const auto partial = [&](Index part) {
    return Matrix{workspace + part * size.rows * size.columns, size.rows, size.columns,
                  size.columns};
  };
  parallel_for(parts * ceil_div(size.rows, block_rows), 1, [&](Index task) {
    const Index part = task % parts;
    const Index first_row = task / parts * block_rows;
    multiply(op,
             {first_row, std::min(size.rows, first_row + block_rows), size.depth * part / parts,
              size.depth * (part + 1) / parts},
             partial(part));
  });
  parallel_for(size.rows, rows_per_block(parts * size.columns), [&](Index row) {
    float* total = op.output.row(row);
    std::copy_n(partial(0).row(row), size.columns, total);
    for (Index part = 1; part < parts; ++part) {
      std::transform(total, total + size.columns, partial(part).row(row), total, std::plus<>());
    }
    finish(simd, op, row, row + 1);
  });
}

}  // namespace

Index matmul_workspace_bytes(MatmulSize size) {
  const Index parts = parts_of(size);
  return parts == 1 ? 0 : parts * size.rows * size.columns * Index{sizeof(float)};
}

Work plan(Context& context, const Matmul& op, const Storage& workspace) {
  return [simd = context.simd(), op, workspace] {
    const SerialBlas serial;
    const MatmulSize size = op.size();
    if (const Index parts = parts_of(size); parts > 1) {
      return multiply_in_parts(simd, op, parts, reinterpret_cast<float*>(workspace.data.get()));
    }
    parallel_blocks(size.rows, block_rows, [&](Index begin, Index end) {
      multiply(op, {begin, end, 0, size.depth}, op.output);
      finish(simd, op, begin, end);
    });
  };
}

}  // namespace vicinal::cpu
