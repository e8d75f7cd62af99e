#include "vicinal/kernels/sample/lists.hpp"

#include <cstring>

#include "vicinal/core/parallel.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/sort/sort.hpp"

namespace vicinal {

void record(Recording& recording, Index items, const ListOp& op) {
  if (items == 0) return;
  recording.add([&context = recording.context(), items, op] {
    if constexpr (cuda_built) {
      if (context.on_gpu()) return cuda::run(context, items, op);
    }
    std::visit([&](const auto& each) { parallel_for(items, 2048, each); }, op);
  });
}

ByteRows ByteRows::of(const Tensor& rows) {
  return {rows.storage().data.get(),
          (rows.rank() == 1 ? 1 : rows.row_stride()) * size_of(rows.dtype())};
}

TakeRows TakeRows::between(const Tensor& whole, const Tensor& ids, const Tensor& taken) {
  return {.whole = ByteRows::of(whole),
          .ids = Integers::of(ids),
          .count = ids.size(),
          .row_bytes = (whole.rank() == 1 ? 1 : whole.columns()) * size_of(whole.dtype()),
          .taken = ByteRows::of(taken),
          .padding = padding_of(whole.dtype()),
          .dtype = whole.dtype()};
}

void run([[maybe_unused]] Context& context, const TakeRows& op) {
  if (op.count * op.row_bytes == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  parallel_for(op.count, rows_per_block(op.row_bytes / 4 + 16), [&](Index i) {
    std::byte* own = op.taken.data + i * op.taken.stride;
    if (op.ids[i] < 0) {
      if (!op.puts_back) std::memset(own, static_cast<int>(op.padding), op.row_bytes);
    } else if (std::byte* row = op.row(op.ids[i])) {
      std::memcpy(op.puts_back ? row : own, op.puts_back ? own : row, op.row_bytes);
    }
  });
  if (op.dropout.rate == 0) return;
  AnyMatrix rows;
  rows.data = op.taken.data;
  rows.rows = op.count;
  rows.columns = op.row_bytes / size_of(op.dtype);
  rows.stride_bytes = op.taken.stride;
  rows.dtype = op.dtype;
  rows.aligned = false;
  run(context, Pointwise{rows, rows, {.dropout = op.dropout}});
}

Tensor rows_like(Recording& recording, const Tensor& whole, const Tensor& ids) {
  Shape shape = whole.shape();
  shape.front() = ids.size();
  return recording.empty(Layout::padded(whole.dtype(), shape));
}

Tensor take_rows(Recording& recording, const Tensor& whole, const Tensor& ids) {
  Tensor taken = rows_like(recording, whole, ids);
  recording.add([&context = recording.context(),
                 op = TakeRows::between(recording.hold(whole), recording.hold(ids), taken)] {
    run(context, op);
  });
  return taken;
}

Tensor joined_ids(Recording& recording, const Tensor& high, Index factor, const Tensor& low) {
  Tensor ids = recording.vector(DType::int32, low.size());
  record(recording, low.size(),
         JoinIds{high.data<NodeId>(), factor, Integers::of(low), ids.data<NodeId>()});
  return ids;
}

Tensor starts_of(Recording& recording, Index items, const std::function<ListOp(Index*)>& write) {
  Context& context = recording.context();
  Tensor starts = recording.vector(DType::int64, items + 1);
  context.fill({starts.storage().data, sizeof(Index), context.device()}, std::byte{0});
  const PrefixSum sum{starts.data<Index>() + 1, items};
  record(recording, items, write(sum.values));
  recording.add(
      [&context, sum, workspace = context.allocate(prefix_sum_workspace_bytes(context, items))] {
        run(context, sum, workspace);
      });
  return starts;
}

}  // namespace vicinal
