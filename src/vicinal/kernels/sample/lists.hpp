// Work on the padded lists of a recording. Each op is called once for each of some items.
#pragma once

#include <variant>

#include "vicinal/comm/transport.hpp"
#include "vicinal/core/recording.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"
#include "vicinal/kernels/sample/distinct.hpp"
#include "vicinal/kernels/sample/draws.hpp"

namespace vicinal {

/// (high * factor + low) in 31 bits, or -1 where `low` is.
struct JoinIds {
  const NodeId* high;
  Index factor;
  Integers low;
  NodeId* output;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    const Index id = (high != nullptr ? high[i] * factor : 0) + low[i];
    output[i] = low[i] < 0 ? -1 : static_cast<NodeId>(id & 0x7fffffff);
  }
};

/// 1 for those of the first `rows` whose id is in a range, and else 0.
struct MaskIds {
  const NodeId* ids;
  Index rows;
  Index first;
  Index end;
  float* output;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    output[i] = i < rows && ids[i] >= first && ids[i] < end ? 1 : 0;
  }
};

template <class Length>
struct RowLengths {
  const Index* offsets;
  Length* output;

  VICINAL_HOST_DEVICE void operator()(Index row) const {
    output[row] = static_cast<Length>(offsets[row + 1] - offsets[row]);
  }
};

/// Lays out the edges of each relation from a fixed start on.
struct SpreadRelations {
  const NodeId* relations;  ///< of each place
  const Index* starts;
  const Index* offsets;  ///< into `edges`
  const Index* edges;
  NodeId* output;

  VICINAL_HOST_DEVICE void operator()(Index place) const {
    const NodeId relation = relations[place];
    const Index e = offsets[relation] + place - starts[relation];
    output[place] = e < offsets[relation + 1] ? static_cast<NodeId>(edges[e]) : -1;
  }
};

/// For each edge, and each node. A self loop that is not drawn is added, so one that is stands for
/// itself alone.
struct WeighEdges {
  Index edges;
  Index nodes;
  const NodeId* sources;
  const NodeId* targets;
  const float* given;  ///< null when all are 1
  const float* scales;
  float* weights;
  float* loop_weights;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    if (i < nodes) loop_weights[i] = 1;
    if (i >= edges) return;
    weights[i] = (given != nullptr ? given[i] : 1) * (sources[i] == targets[i] ? 1 : scales[i]);
  }
};

/// For each edge, after that: the weight of a node's last loop. Its edges lie together.
struct WeighLoops {
  WeighEdges all;

  VICINAL_HOST_DEVICE void operator()(Index e) const {
    const NodeId node = all.targets[e];
    if (node < 0 || all.sources[e] != node) return;
    for (Index later = e + 1; later < all.edges && all.targets[later] == node; ++later) {
      if (all.sources[later] == node) return;
    }
    all.loop_weights[node] = all.weights[e];
  }
};

/// Fills a schedule up with chunks and split rows that do nothing.
struct PadSchedule {
  SideSort side;
  Index split_rows;
  Index later_chunks;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    if (i < split_rows && i >= side.counts->split_rows) side.split_rows[i] = {};
    if (i < later_chunks && i >= side.counts->later_chunks) {
      side.chunks[side.entries.rows + i] = Chunk::of(0, 0, 0, split_rows + i);
    }
  }
};

/// For each id: a word that sorts it by its row's address, or last if that row is not asked for.
/// The word's low half is the id's place.
struct KeyByAddress {
  static constexpr int key_bits = 24;

  Integers ids;
  const NodeId* slots;  ///< of the rows that are cached, if any are
  int shift;
  std::uint64_t* words;

  VICINAL_HOST_DEVICE void operator()(Index i) const {
    const bool is_asked = ids[i] >= 0 && (slots == nullptr || slots[ids[i]] < 0);
    words[i] = (is_asked ? ids[i] >> shift : (Index{1} << key_bits) - 1) << 32 | i;
  }
};

using ListOp = std::variant<CountDraws, WriteDraws, AppendDraws, ClaimSlots, MarkNew, PlaceNodes,
                            JoinIds, MaskIds, RowLengths<float>, RowLengths<Index>, SpreadRelations,
                            WeighEdges, WeighLoops, PadSchedule, KeyByAddress>;

void record(Recording& recording, Index items, const ListOp& op);

/// A vector's values, or a matrix's rows.
struct ByteRows {
  std::byte* data = nullptr;
  Index stride = 0;

  static ByteRows of(const Tensor& rows);
};

/// Copies the rows that the ids name. Padding gets -1 or 0, as in a Recording.
struct TakeRows {
  /// Without `caches` the cached rows are left as they are, and without `whole` the others.
  ByteRows whole;
  Integers ids;
  Index count;
  Index row_bytes;
  ByteRows taken;
  std::byte padding;
  bool puts_back = false;                ///< into `whole`
  bool crosses_link = false;             ///< whether that lies in host memory
  const std::uint64_t* order = nullptr;  ///< in which a GPU takes the ids; see KeyByAddress
  DType dtype = DType::float32;
  Dropout dropout = {};      ///< of the rows that are taken
  const NodeId* slots = {};  ///< of each row, or -1. They go round the caches.
  Index cached_first = 0;    ///< without those: so many rows have their ids for slots
  int cache_count = 0;
  Index cache_stride = 0;
  std::array<std::byte*, PeerRows::most_ranks> caches = {};

  static TakeRows between(const Tensor& whole, const Tensor& ids, const Tensor& taken);

  /// Null if it is left as it is.
  VICINAL_HOST_DEVICE std::byte* row(Index id) const {
    const Index slot = slots != nullptr ? slots[id] : id < cached_first ? id : -1;
    if (slot < 0) return whole.data != nullptr ? whole.data + id * whole.stride : nullptr;
    if (cache_count == 0) return nullptr;
    if (cache_count == 1) return caches[0] + slot * cache_stride;
    return caches[slot % cache_count] + slot / cache_count * cache_stride;
  }
};

void run(Context& context, const TakeRows& op);

/// A tensor like that one, with a row for each id.
Tensor rows_like(Recording& recording, const Tensor& whole, const Tensor& ids);
/// Of a tensor on the device.
Tensor take_rows(Recording& recording, const Tensor& whole, const Tensor& ids);
/// See JoinIds.
Tensor joined_ids(Recording& recording, const Tensor& high, Index factor, const Tensor& low);
/// Where each item's part starts, and then the end. `write` records how long each is.
Tensor starts_of(Recording& recording, Index items, const std::function<ListOp(Index*)>& write);

namespace cuda {
void run(Context& context, Index items, const ListOp& op);
void run(Context& context, const TakeRows& op);
}  // namespace cuda

}  // namespace vicinal
