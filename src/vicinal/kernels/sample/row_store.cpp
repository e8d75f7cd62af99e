#include "vicinal/kernels/sample/row_store.hpp"

#include <bit>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/mapped_file.hpp"
#include "vicinal/kernels/sort/sort.hpp"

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

/// On the host: each row's place in the list, or -1.
Tensor slots_of(const std::vector<NodeId>& cached, Index rows) {
  Tensor places = Tensor::host(DType::int32, {rows});
  Context(Device::cpu()).fill(places.storage(), std::byte{0xff});
  parallel_for(std::ssize(cached), 1 << 16, [&, all = places.data<NodeId>()](Index slot) {
    all[cached[slot]] = static_cast<NodeId>(slot);
  });
  return places;
}

/// A GPU finds the pages of a large array in host memory more slowly than the link brings their
/// rows. In the order of their addresses, it takes twice as many in the same time.
const std::uint64_t* by_address(Recording& recording, const TakeRows& op, Index rows) {
  Context& context = recording.context();
  auto* words =
      reinterpret_cast<std::uint64_t*>(recording.vector(DType::int64, op.count).data<Index>());
  const int shift =
      static_cast<int>(std::bit_width(static_cast<std::uint64_t>(rows) >> KeyByAddress::key_bits));
  record(recording, op.count, KeyByAddress{op.ids, op.slots, shift, words});
  recording.add([&context, sort = WordSort{words, 1, op.count, 32 + KeyByAddress::key_bits, 32},
                 workspace = context.allocate(word_sort_workspace_bytes(context, op.count))] {
    run(context, sort, workspace);
  });
  return words;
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
  const bool shares = ranks.window() != nullptr && ranks.window()->getters() == nullptr;
  const Index owners = shares ? ranks.size() : 1;
  const std::vector<NodeId> cached = most_used(std::min(each * owners, count));
  cached_rows_ = std::ssize(cached);

  const int owner = shares ? ranks.rank() : 0;
  std::vector<NodeId> own;
  for (Index slot = owner; slot < cached_rows_; slot += owners) own.push_back(cached[slot]);
  own.resize(ceil_div(cached_rows_, owners));
  const Layout layout = Layout::padded(rows_.dtype(), {std::ssize(own), rows_.columns()});
  caches_ = shares ? ranks.window()->share(layout.bytes())
                   : std::vector{context.backend().allocate(layout.bytes())};
  // Other threads keep it alive too, but only this one may count it.
  counted_ = context.adopt(caches_[owner], layout.bytes());
  const Tensor cache(counted_, layout);
  cache_stride_ = ByteRows::of(cache).stride;
  context.in_tiles(cache, [&, ids = Tensor::of(own)](Index first, const Tensor& tile) {
    gather_on_host(TakeRows::between(rows_, ids.slice(0, first, tile.rows()), tile));
  });
  context.synchronize();
  ranks.barrier();

  const Tensor on_host = slots_of(cached, count);
  slots_ = context.to_device(on_host);
  if (residence_ == Residence::host) host_slots_ = on_host;
  budget.on_device = room - layout.bytes();
}

void RowStore::cache_first(Context& context, Budget& budget) {
  if (residence_ == Residence::device) return;
  cache_stride_ = size_of(rows_.dtype());
  cached_rows_ = std::max<Index>(budget.on_device, 0) / 2 / cache_stride_;
  if (cached_rows_ == 0) return;
  const Tensor cache = context.empty(Layout::contiguous(rows_.dtype(), {cached_rows_}));
  context.copy(cache, rows_.slice(0, 0, cached_rows_));
  caches_ = {cache.storage().data};
  budget.on_device -= cache.layout().bytes();
}

Tensor RowStore::take(Recording& recording, const Tensor& ids) const {
  if (!rows_) return {};
  Context& context = recording.context();
  Tensor taken = rows_like(recording, rows_, ids);
  TakeRows op = TakeRows::between(rows_, ids, taken);
  op.slots = slots_.data<NodeId>();
  op.cached_first = cached_rows_;
  if (residence_ == Residence::host) {
    const Tensor asked = recording.on_host(ids.layout());
    const Tensor staged = recording.on_host(taken.layout());
    TakeRows on_host = TakeRows::between(rows_, asked, staged);
    on_host.slots = host_slots_.data<NodeId>();
    on_host.cached_first = cached_rows_;
    recording.add([&context, asked, ids] { context.queue_copy(asked, ids); });
    recording.add_on_host([on_host, threads = thread_count()] {
      set_thread_count(threads);
      gather_on_host(on_host);
    });
    recording.add([&context, taken, staged] { context.queue_copy(taken, staged); });
  } else {
    op.crosses_link = residence_ == Residence::pinned;
    if (op.crosses_link) op.order = by_address(recording, op, rows_.shape().front());
    recording.add([&context, op] { run(context, op); });
  }
  if (caches_.empty()) return taken;
  op.whole = {};
  op.crosses_link = false;
  op.order = nullptr;
  op.cache_stride = cache_stride_;
  for (const auto& cache : caches_) op.caches.at(op.cache_count++) = cache.get();
  recording.add([&context, op] { run(context, op); });
  return taken;
}

void TableRows::copy(Context& context, bool puts_back) const {
  TakeRows op = TakeRows::between(table, ids, rows);
  op.puts_back = puts_back;
  if (context.on_gpu() && is_mapped(table.storage())) {
    const Tensor asked = context.download(ids);
    const Tensor staged =
        puts_back ? context.download(rows) : Tensor::host(rows.dtype(), rows.shape());
    TakeRows on_host = TakeRows::between(table, asked, staged);
    on_host.puts_back = puts_back;
    on_host.slots = host_slots.data<NodeId>();
    gather_on_host(on_host);
    if (!puts_back) context.copy(rows, staged);
    if (!cache) return;
    op.whole = {};
  }
  if (cache) {
    op.slots = slots.data<NodeId>();
    op.cache_count = 1;
    op.cache_stride = ByteRows::of(cache).stride;
    op.caches[0] = ByteRows::of(cache).data;
  }
  run(context, op);
}

TableCache::TableCache(Context& context, std::vector<Tensor> tables, Index bytes,
                       const std::function<std::vector<NodeId>(Index)>& most_used)
    : context_(&context), tables_(std::move(tables)) {
  const Index count = tables_.front().rows();
  Index row_bytes = sizeof(NodeId);
  for (const Tensor& table : tables_) row_bytes += ceil_div(bytes_on_device(table), count);
  const Index room = bytes - count * Index{sizeof(NodeId)};
  if (room < row_bytes) return;
  const std::vector<NodeId> cached = most_used(std::min(room / row_bytes, count));
  rows_ = context.to_device(Tensor::of(cached));
  host_slots_ = slots_of(cached, count);
  slots_ = context.to_device(host_slots_);
  for (const Tensor& table : tables_) {
    caches_.push_back(
        context.empty(Layout::padded(table.dtype(), {rows_.size(), table.columns()})));
  }
}

void TableCache::route(TableRows& rows) const {
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    if (rows.table.storage().data != tables_[i].storage().data) continue;
    rows.cache = caches_[i];
    rows.slots = slots_;
    rows.host_slots = host_slots_;
  }
}

void TableCache::copy(bool puts_back) const {
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    TableRows{tables_[i], rows_, caches_[i]}.copy(*context_, puts_back);
  }
}

}  // namespace vicinal
