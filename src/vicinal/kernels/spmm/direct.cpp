#include "vicinal/kernels/spmm/direct.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/halo/exchange.hpp"
#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal {
namespace {

/// Under a get, the rows of this many warps land at once: as many as a large GPU runs.
constexpr Index landing_warps = 8192;

Tuning completed(Tuning tuning, const Context& context) {
  if (tuning.chunk_length == 0) tuning.chunk_length = context.on_gpu() ? 256 : 1024;
  if (tuning.distance == 0) tuning.distance = 16;
  if (tuning.block_threads == 0) tuning.block_threads = 64;
  if (tuning.block_threads > 32 * DirectLaunch::most_warps) {
    throw InputError(
        fmt::format("the direct exchange takes at most {} warps to a block; lower --warps",
                    DirectLaunch::most_warps));
  }
  return tuning;
}

WindowSize window_size(const HaloPlan& halo) {
  const bool by_pointer = halo.communicator().window()->getters() == nullptr;
  return {halo.most_own_rows(), by_pointer ? 0 : landing_warps * DirectLaunch::stage_vectors * 16};
}

}  // namespace

DirectSpmm::DirectSpmm(const ShardEdges& edges, const Tuning& tuning)
    : halo_(edges.halo), tuning_(completed(tuning, halo_->communicator().context())) {
  const Communicator& communicator = halo_->communicator();
  if (communicator.window() == nullptr) {
    throw InputError(
        fmt::format("--exchange direct reads other ranks' memory, which {} cannot do here; "
                    "use pipelined or bulk",
                    communicator.layout().transport));
  }
  Context& context = communicator.context();
  const Csr& matrix = edges.matrix;
  indices_ = context.to_device(matrix.indices);
  needed_ = context.to_device(Tensor::of_records(halo_->needed()));
  const std::vector<NodeId> order = choose_order(context, matrix, indices_, tuning.order);
  tuning_.order = order.empty() ? VisitOrder::as_given : VisitOrder::community;
  require_chunkable(matrix, tuning_.chunk_length);

  const CsrView view = view_of(matrix);
  std::vector<ChunkPair> pairs;
  std::vector<SplitRow> split_rows;
  for (NodeId place = 0; place < matrix.rows; ++place) {
    const NodeId row = order.empty() ? place : order[place];
    const EntryRange local = entries_in(view, row, {0, matrix.rows});
    const EntryRange remote{local.end, view.offsets[row + 1]};
    const Index parts = std::max<Index>(1, ceil_div(view.length(row), tuning_.chunk_length));
    if (parts > 1) {
      split_rows.push_back(
          {row, static_cast<std::int32_t>(slots_), static_cast<std::int32_t>(parts)});
    }
    for (Index part = 0; part < parts; ++part) {
      const Index slot = parts > 1 ? slots_++ : Chunk::whole_row(RowPart::all);
      const auto shard = [&](EntryRange of) {
        const Index first = of.size() * part / parts;
        return Chunk::of(of.first + first, of.size() * (part + 1) / parts - first, row, slot);
      };
      pairs.push_back({shard(local), shard(remote)});
    }
    remote_entries_ += remote.size();
  }
  pairs_ = context.to_device(Tensor::of_records(pairs));
  split_rows_ = context.to_device(Tensor::of_records(split_rows));
}

Index DirectSpmm::window_bytes(RowSize size) const {
  return halo_->communicator().window()->bytes_for(size.words(), window_size(*halo_));
}

void DirectSpmm::run(const Spmm& spmm, const Storage& workspace) const {
  Context& context = halo_->communicator().context();
  Window& window = *halo_->communicator().window();
  const Index width = spmm.input.columns;
  validate(spmm, halo_->own_rows(), halo_->own_rows());
  require_workspace("aggregate", context, workspace, workspace_bytes({width}));
  require_exchangeable(context, {.aligned = spmm.aligned()});

  const Getters* gets = window.getters();
  const auto split_rows = split_rows_.records<SplitRow>();
  const DirectLaunch op{.spmm = spmm,
                        .traversal = {.indices = indices_.data<NodeId>(),
                                      .split_rows = split_rows.data(),
                                      .split_row_count = std::ssize(split_rows),
                                      .partials = scratch_matrix(workspace, slots_, width)},
                        .pairs = pairs_.records<ChunkPair>().data(),
                        .pair_count = std::ssize(pairs_.records<ChunkPair>()),
                        .halo = needed_.records<RemoteRow>().data(),
                        .peers = window.open(exchanged_words(spmm.input), window_size(*halo_)),
                        .tuning = tuning_,
                        .most_blocks = gets == nullptr
                                           ? std::numeric_limits<int>::max()
                                           : landing_warps * 32 / tuning_.block_threads};
  if (!context.on_gpu()) {
    cpu::run(context, op);
  } else if constexpr (cuda_built) {
    if (op.pair_count > 0 && width > 0) {
      gets == nullptr ? cuda::run(context, op) : gets->spmm(context, op);
      cuda::finish_split_rows(context, spmm, op.traversal);
    }
  }
  window.close();
}

}  // namespace vicinal
