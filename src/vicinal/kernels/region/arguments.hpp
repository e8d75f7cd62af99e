// What a region's kernel is launched with, on either device. NVRTC reads this file too.
#pragma once

#include "vicinal/core/random.hpp"
#include "vicinal/ir/sink.hpp"
#include "vicinal/kernels/spmm/chunk.hpp"

namespace vicinal::region {

using ir::Partial;
using ir::SinkKind;

/// That a lane of a GPU holds.
constexpr int lane_columns = 8;
constexpr int block_threads = 128;
/// Of an edge, that one block of an outer product sums for.
constexpr int outer_features = 8;

enum class Format : std::uint8_t { float32, bfloat16, float16 };

struct View {
  char* data;
  std::uint32_t row_bytes;
  std::int32_t columns;
  std::int32_t head_step;  ///< of a narrow operand: floats from head to head, or 0 for a scalar
  Format format;

  VICINAL_HOST_DEVICE char* row(Index i) const { return data + i * row_bytes; }
  VICINAL_HOST_DEVICE float* number(Index i, int head) const {
    return reinterpret_cast<float*>(row(i)) + Index{head} * head_step;
  }
};

/// What an edge's dropout draws by: the ids of its ends, and which repeat of them it is.
struct Draw {
  std::uint32_t target;
  std::uint32_t source;
};

struct Mask {
  RandomKey key;
  std::uint32_t threshold;
  float scale;

  VICINAL_HOST_DEVICE float of(RandomKey drawn, std::uint32_t part) const {
    return drawn.word(part) >= threshold ? scale : 0;
  }
  VICINAL_HOST_DEVICE static std::uint32_t seed_of_edge(RandomKey drawn, Draw draw) {
    return drawn.word(draw.target) + draw.source;
  }
  VICINAL_HOST_DEVICE float of_edge(RandomKey drawn, std::uint32_t seed,
                                    std::uint32_t column) const {
    return of(drawn, seed + column * 0x7feb352dU);
  }
};

struct SinkPlace {
  SinkKind kind;
  bool is_wide;
  bool has_wide_logits;
  std::int32_t result;
  Index offset;  ///< of its floats in a row of partial results
};

struct Arguments {
  View operands[32];  // NOLINT(*-c-arrays): NVRTC has no std::array
  View results[18];
  float numbers[32];
  Mask masks[4];
  SinkPlace sinks[6];
  int sink_count;

  int heads;
  int channels;
  Index count;  ///< of rows, or of chunks
  const Index* step;
  const NodeId* ids;  ///< of the rows and the halo in the whole graph; null where they are the same

  // On edges.
  bool rows_are_targets;
  const NodeId* indices;
  const Chunk* chunks;
  const Index* edge_ids;        ///< of each entry; null where they are the same
  const std::int32_t* repeats;  ///< of each entry; null if there are none
  /// Every sink keeps its floats for each column, so that no two threads join the same ones.
  float* partials;
  float* carry;
  Index partial_stride;
  Index groups;  ///< of an outer product, each with a row of `partials`

  // On a GPU.
  int lanes;   ///< to a head
  int slices;  ///< more than one for a head that a warp cannot hold
  bool aligned;

  /// Of one of a sink's floats, for all columns. Each head starts on 32 bytes.
  VICINAL_HOST_DEVICE Index padded_width() const {
    return heads * round_up(channels, lane_columns);
  }
  VICINAL_HOST_DEVICE Index padded_column(int head, int channel) const {
    return head * round_up(channels, lane_columns) + channel;
  }
  VICINAL_HOST_DEVICE Index id_of(Index row) const { return ids == nullptr ? row : ids[row]; }
  VICINAL_HOST_DEVICE Index edge_of(Index entry) const {
    return edge_ids == nullptr ? entry : edge_ids[entry];
  }

  VICINAL_HOST_DEVICE Draw draw_of(std::uint32_t own, std::uint32_t other,
                                   std::uint32_t repeat) const {
    return {rows_are_targets ? own : other,
            (rows_are_targets ? other : own) + repeat * 0x846ca68bU};
  }
  Draw draw(Index row, NodeId node, Index entry) const {
    return draw_of(id_of(row), id_of(node), repeats == nullptr ? 0 : repeats[entry]);
  }
};

VICINAL_HOST_DEVICE inline RandomKey row_key(const Arguments& in, int mask, Index row) {
  return in.masks[mask].key[*in.step][in.id_of(row)];
}

VICINAL_HOST_DEVICE inline float row_mask(const Arguments& in, int mask, Index row, int column) {
  return in.masks[mask].of(row_key(in, mask, row), column);
}

VICINAL_HOST_DEVICE inline RandomKey edge_key(const Arguments& in, int mask, int head) {
  return in.masks[mask].key[*in.step][head];
}

}  // namespace vicinal::region
