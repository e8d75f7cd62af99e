#include "vicinal/comm/fetch.hpp"

#include <algorithm>

#include "vicinal/core/parallel.hpp"

namespace vicinal {

void run([[maybe_unused]] Context& context, const RowFetch& op) {
  if (op.output.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  parallel_for(op.output.rows, rows_per_block(op.output.columns), [&](Index i) {
    const RemoteRow from = op.rows[i];
    std::copy_n(op.peers.bases[from.owner] + from.row * op.peers.stride, op.output.columns,
                op.output.row(i));
  });
}

void Window::fetch(Context& context, const RowFetch& op) {
  run(context, op);
}

}  // namespace vicinal
