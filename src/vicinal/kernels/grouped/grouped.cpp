#include "vicinal/kernels/grouped/grouped.hpp"

#include "vicinal/core/parallel.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal {
namespace {

struct RowSegments {
  std::vector<RowSegment> all;
  std::vector<Index> firsts{0};

  RowSegments(const std::vector<Index>& starts, Index most_rows) {
    for (std::int32_t group = 0; group + 1 < std::ssize(starts); ++group) {
      for (Index first = starts[group]; first < starts[group + 1]; first += most_rows) {
        all.push_back({first,
                       static_cast<std::int32_t>(std::min(most_rows, starts[group + 1] - first)),
                       group});
      }
      firsts.push_back(std::ssize(all));
    }
  }
};

/// Few enough segments that their partial sums take little room.
Index rows_to_a_partial(const std::vector<Index>& starts) {
  return std::max<Index>(512, starts.back() / 2048);
}

template <class T>
MatrixView<T> part_of_matrix(MatrixView<T> matrix, Index row, Index rows, Index column,
                             Index columns) {
  return {matrix.row(row) + column, rows, columns, matrix.stride, false};
}

void multiply_segment(Simd simd, const GroupedProduct& op, RowSegment segment, float* partial) {
  const Index in = op.block_inputs();
  const Index out = op.block_outputs();
  for (Index block = 0; block < op.blocks; ++block) {
    const auto rows = [&](auto matrix, Index width) {
      return part_of_matrix(matrix, segment.first, segment.count, block * width, width);
    };
    const auto matrix = [&] {
      return part_of_matrix(op.right, segment.group * op.inputs() + block * in, in, 0, out);
    };
    cpu::SerialBlas::multiply(
        simd, op.form == GroupedForm::product
                  ? Matmul{rows(op.left, in), matrix(), rows(op.output, out)}
              : op.form == GroupedForm::rows_gradient
                  ? Matmul{rows(op.left, out), matrix(), rows(op.output, in), {.right = true}}
                  : Matmul{rows(op.left, in),
                           rows(op.right, out),
                           Matrix{partial + block * in * out, in, out, out, false},
                           {.left = true}});
  }
}

}  // namespace

Index grouped_workspace_bytes(GroupedForm form, const std::vector<Index>& starts, Index floats) {
  if (form != GroupedForm::matrices_gradient) return 0;
  return std::ssize(RowSegments(starts, rows_to_a_partial(starts)).all) * floats *
         Index{sizeof(float)};
}

Work plan(Context& context, const GroupedProduct& op, const std::vector<Index>& starts,
          const Storage& workspace) {
  const bool sums_rows = op.form == GroupedForm::matrices_gradient;
  const RowSegments cut(starts, sums_rows          ? rows_to_a_partial(starts)
                                : context.on_gpu() ? cuda::grouped_tile
                                                   : 512);
  const Tensor segments = context.to_device(Tensor::of_records(cut.all));
  const Tensor firsts = context.to_device(Tensor::of(cut.firsts));
  return [&context, op, sums_rows, segments, firsts, workspace] {
    auto* partials = reinterpret_cast<float*>(workspace.data.get());
    const SegmentSums sums{partials, firsts.data<Index>(), op.inputs(), op.output};
    const auto all = segments.records<RowSegment>();
    if constexpr (cuda_built) {
      if (context.on_gpu()) {
        if (!all.empty()) cuda::run(context, op, all, partials);
        if (sums_rows) cuda::run(context, sums);
        return;
      }
    }
    const cpu::SerialBlas serial;
    parallel_for(std::ssize(all), 1, [&](Index s) {
      multiply_segment(context.simd(), op, all[s],
                       sums_rows ? partials + s * op.inputs() * op.block_outputs() : nullptr);
    });
    parallel_for(sums_rows ? op.output.rows : 0, rows_per_block(op.output.columns), [&](Index row) {
      for (Index column = 0; column < op.output.columns; ++column) sums.apply(row, column);
    });
  };
}

}  // namespace vicinal
