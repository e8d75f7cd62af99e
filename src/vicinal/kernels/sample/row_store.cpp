#include "vicinal/kernels/sample/row_store.hpp"

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {
namespace {

void gather_on_host(const TakeRows& op) {
  Context host(Device::cpu());
  run(host, op);
}

bool spend(Index& budget, Index bytes) {
  if (bytes > budget) return false;
  budget -= bytes;
  return true;
}

Index bytes_on_device(const Tensor& rows) {
  return Layout::padded(rows.dtype(), rows.shape()).bytes();
}

}  // namespace

Tensor within_reach(Context& context, const Tensor& rows, Budget& budget) {
  if (!rows || rows.device().is_gpu() || spend(budget.on_device, bytes_on_device(rows))) {
    return context.to_device(rows);
  }
  const Index bytes = rows.shape().front() * ByteRows::of(rows).stride;
  const Storage& storage = rows.storage();
  // Pinning a file reads it into memory.
  if (is_mapped(storage) && bytes > available_host_bytes() / 4 * 3) return {};
  const auto pin =
      spend(budget.pinned, bytes) ? context.backend().pin(storage.data, bytes) : nullptr;
  if (!pin) return {};
  return {{{pin, storage.data.get()}, storage.bytes, storage.device}, rows.layout()};
}

RowStore::RowStore(Context& context, const Tensor& rows, Budget& budget) {
  if (!rows) return;
  const bool fits = rows.device().is_gpu() || bytes_on_device(rows) <= budget.on_device;
  rows_ = within_reach(context, rows, budget);
  if (!fits) residence_ = rows_ ? Residence::pinned : Residence::host;
  if (!rows_) rows_ = rows;
}

void RowStore::cache(Communicator& ranks, Budget& budget,
                     const std::function<std::vector<NodeId>(Index)>& most_used) {
  Context& context = ranks.context();
  const Index count = rows_.rows();
  const Index row_bytes = ceil_div(bytes_on_device(rows_), std::max<Index>(count, 1));
  const Index room = budget.on_device - count * Index{sizeof(NodeId)};
  const Index each =
      ranks.min(residence_ == Residence::device ? 0 : room / std::max<Index>(row_bytes, 1));
  if (each <= 0) return;
  const bool shares = !ranks.layout().processes && ranks.window() != nullptr;
  const Index owners = shares ? ranks.size() : 1;
  const std::vector<NodeId> cached = most_used(std::min(each * owners, count));
  cached_rows_ = std::ssize(cached);

  std::vector<NodeId> own;
  for (Index slot = shares ? ranks.rank() : 0; slot < cached_rows_; slot += owners) {
    own.push_back(cached[slot]);
  }
  own.resize(std::max<std::size_t>(own.size(), 1));
  const Layout layout = Layout::padded(rows_.dtype(), {std::ssize(own), rows_.columns()});
  // Other threads keep it alive too, but only this one may count it.
  const Storage memory{context.backend().allocate(layout.bytes()), layout.bytes(),
                       context.device()};
  counted_ = context.adopt(memory.data, memory.bytes);
  const Tensor cache(memory, layout);
  context.in_tiles(cache, [&, ids = Tensor::of(own)](Index first, const Tensor& tile) {
    gather_on_host(TakeRows::between(rows_, ids.slice(0, first, tile.rows()), tile));
  });
  caches_ = shares ? of_all_threads(ranks, cache) : std::vector{cache};

  const Tensor slots = Tensor::host(DType::int32, {count});
  Context(Device::cpu()).fill(slots.storage(), std::byte{0xff});
  parallel_for(cached_rows_, 1 << 16, [&, all = slots.data<NodeId>()](Index slot) {
    all[cached[slot]] = static_cast<NodeId>(slot);
  });
  slots_ = context.to_device(slots);
  if (residence_ == Residence::host) host_slots_ = slots;
  budget.on_device = room - memory.bytes;
}

Tensor RowStore::take(Recording& recording, const Tensor& ids) const {
  if (!rows_) return {};
  Context& context = recording.context();
  Tensor taken = rows_like(recording, rows_, ids);
  TakeRows op = TakeRows::between(rows_, ids, taken);
  op.slots = slots_.data<NodeId>();
  if (residence_ == Residence::host) {
    const Tensor asked = recording.on_host(ids.layout());
    const Tensor staged = recording.on_host(taken.layout());
    TakeRows on_host = TakeRows::between(rows_, asked, staged);
    on_host.slots = host_slots_.data<NodeId>();
    recording.add([&context, asked, ids] { context.queue_copy(asked, ids); });
    recording.add_on_host([on_host, threads = thread_count()] {
      set_thread_count(threads);
      gather_on_host(on_host);
    });
    recording.add([&context, taken, staged] { context.queue_copy(taken, staged); });
  } else {
    op.crosses_link = residence_ == Residence::pinned;
    recording.add([&context, op] { run(context, op); });
  }
  if (caches_.empty()) return taken;
  op.whole = {};
  op.crosses_link = false;
  for (const Tensor& cache : caches_) {
    op.caches.at(op.cache_count++) = ByteRows::of(cache).data;
    op.cache_stride = ByteRows::of(cache).stride;
  }
  recording.add([&context, op] { run(context, op); });
  return taken;
}

}  // namespace vicinal
