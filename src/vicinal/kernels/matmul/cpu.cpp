// Our threads each give BLAS one block. The epilogue then finds the block in cache, and the order
// of every sum depends on the shapes alone, not on the number of threads.
#include <algorithm>
#include <array>

#include <cblas.h>

#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"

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

/// Writes rows [first_row, end_row) of the product, summed over [first, end) of the depth.
struct Block {
  Index first_row;
  Index end_row;
  Index first;
  Index end;
};

/// Adds the scaled left * right to `kept` times what `to` holds.
void gemm(const Matmul& op, ConstMatrix left, ConstMatrix right, Matrix to, float kept) {
  const Transposes transposes = op.transposes;
  const auto blas = [](Index count) { return static_cast<int>(count); };
  const auto order = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
  cblas_sgemm(CblasRowMajor, order(transposes.left), order(transposes.right), blas(to.rows),
              blas(to.columns), blas(transposes.left ? left.rows : left.columns), op.scale,
              left.data, blas(left.stride), right.data, blas(right.stride), kept, to.data,
              blas(to.stride));
}

struct Run {
  Index first;
  Index count;
};

/// The part of a factor that holds these rows and columns once it is transposed.
ConstAnyMatrix part_of(ConstAnyMatrix factor, bool transposed, Run rows, Run columns) {
  if (transposed) std::swap(rows, columns);
  factor = rows_of(factor, rows.first, rows.count);
  factor.data = factor.row(0).from(columns.first).data;
  factor.columns = columns.count;
  return factor;
}

/// BLAS takes floats, so 16-bit factors are widened a tile at a time.
class Tile {
 public:
  static constexpr Index side = 128;

  Matrix matrix(Index rows, Index columns) { return {values_.data(), rows, columns, side}; }

  ConstMatrix widened(ConstAnyMatrix part) {
    const Matrix to = matrix(part.rows, part.columns);
    for (Index row = 0; row < to.rows; ++row) read_floats(part.row(row), to.columns, to.row(row));
    return to;
  }

 private:
  std::array<float, side * side> values_;
};

void add_row(ConstAnyRow terms, Index count, float* sums) {
  for_column_runs(0, count, [&](auto columns) {
    auto values = columns.load(terms);
    std::ranges::transform(values, columns.load(sums), values.begin(), std::plus<>());
    columns.store(sums, values);
  });
}

void multiply_16_bit(const Matmul& op, Block block, AnyMatrix to, bool adds) {
  Tile left;
  Tile right;
  Tile product;
  const auto run = [](Index first, Index end) {
    return Run{first, std::min(Tile::side, end - first)};
  };
  for (Index row = block.first_row; row < block.end_row; row += Tile::side) {
    for (Index column = 0; column < to.columns; column += Tile::side) {
      const Run rows = run(row, block.end_row);
      const Run columns = run(column, to.columns);
      const Matrix sums = product.matrix(rows.count, columns.count);
      for (Index k = block.first; k < block.end; k += Tile::side) {
        gemm(op, left.widened(part_of(op.left, op.transposes.left, rows, run(k, block.end))),
             right.widened(part_of(op.right, op.transposes.right, run(k, block.end), columns)),
             sums, k == block.first ? 0 : 1);
      }
      for (Index i = 0; i < sums.rows; ++i) {
        if (adds) add_row(op.addend.row(row + i).from(column), sums.columns, sums.row(i));
        write_floats(sums.row(i), sums.columns, to.row(row + i).from(column));
      }
    }
  }
}

/// The block at the start of the depth takes the addend.
void multiply(const Matmul& op, Block block, AnyMatrix to) {
  const bool adds = op.addend && block.first == 0;
  if (is_16_bit(op.left.dtype)) return multiply_16_bit(op, block, to, adds);
  const Run rows{block.first_row, block.end_row - block.first_row};
  const Run depth{block.first, block.end - block.first};
  for (Index row = rows.first; adds && op.addend.data != to.data && row < block.end_row; ++row) {
    read_floats(op.addend.row(row), to.columns, to.words().row(row));
  }
  gemm(op, part_of(op.left, op.transposes.left, rows, depth).words(),
       part_of(op.right, op.transposes.right, depth, {0, to.columns}).words(),
       rows_of(to, rows.first, rows.count).words(), adds ? 1 : 0);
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
    float* total = partial(0).row(row);
    for (Index part = 1; part < parts; ++part) {
      std::transform(total, total + size.columns, partial(part).row(row), total, std::plus<>());
    }
    write_floats(total, size.columns, op.output.row(row));
    finish(simd, op, row, row + 1);
  });
}

void set_blas_threads([[maybe_unused]] int threads) {
#ifdef OPENBLAS_THREAD
  if (openblas_get_parallel() == OPENBLAS_THREAD) openblas_set_num_threads(threads);
#endif
}

}  // namespace

SerialBlas::SerialBlas() {
#ifdef OPENBLAS_THREAD
  threads_ = openblas_get_num_threads();
#endif
  set_blas_threads(1);
}

SerialBlas::~SerialBlas() {
  set_blas_threads(threads_);
}

void SerialBlas::multiply(Simd simd, const Matmul& op) {
  cpu::multiply(op, {0, op.output.rows, 0, op.size().depth}, op.output);
  finish(simd, op, 0, op.output.rows);
}

Index matmul_workspace_bytes(MatmulSize size) {
  const Index parts = parts_of(size);
  return parts == 1 ? 0 : parts * size.rows * size.columns * Index{sizeof(float)};
}

Work plan(Context& context, const Matmul& op, const Storage& workspace) {
  return [simd = context.simd(), op, workspace] {
    const SerialBlas serial;
    const MatmulSize size = op.size();
    if (op.batch.count > 1) {
      return parallel_for(op.batch.count, rows_per_block(size.rows * size.columns),
                          [&](Index i) { SerialBlas::multiply(simd, op.one(i)); });
    }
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
