// A thread takes a block of rows or chunks, a tile at a time. Each op runs over the whole tile as
// one plain loop, so that choosing it costs next to nothing.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "vicinal/core/half.hpp"
#include "vicinal/kernels/region/cpu_sinks.hpp"

namespace vicinal::region {
namespace {

using ir::At;
using ir::Code;

#define VICINAL_APPLY(name, ...)                 \
  case Code::name:                               \
    VICINAL_EACH_COLUMN                          \
    for (Index i = 0; i < count; ++i) {          \
      const float a = left[i];                   \
      [[maybe_unused]] const float b = right[i]; \
      result[i] = __VA_ARGS__;                   \
    }                                            \
    break;

// NOLINTBEGIN(misc-redundant-expression,bugprone-branch-clone): a != a finds NaN
void apply(Code code, const float* left, const float* right, float* result, Index count) {
  using namespace std;  // NOLINT(*-using-namespace): the codes name no namespace
  using quick::erf, quick::exp, quick::log, quick::log1p, quick::tanh;
  using T = float;
  switch (code) {
    VICINAL_CODES_OF_ANY_NUMBER(VICINAL_APPLY)
    VICINAL_CODES_OF_REALS(VICINAL_APPLY)
    default:
      break;
  }
}
// NOLINTEND(misc-redundant-expression,bugprone-branch-clone)

#undef VICINAL_APPLY

class Interpreter {
 public:
  Interpreter(const Script& script, const Arguments& in, float* registers)
      : script_(script), in_(in), registers_(registers), width_(script.region.width()) {
    Tile whole(script.tile);
    whole.count = script.tile;
    for (const Script::Op& op : script.once) run(op, whole);
  }

  void take_rows(Index first, Index end) {
    Tile tile(script_.tile);
    for (; first < end; first += tile.count) {
      tile.count = std::min(script_.tile, end - first);
      for (Index t = 0; t < tile.count; ++t) tile.rows[t] = first + t;
      take(tile, 0);
    }
  }

  /// Rows are far apart in memory, so those of the next tile are asked for first.
  void take_chunks(Index first, Index end, Index group) {
    std::array tiles{Tile(script_.tile), Tile(script_.tile)};
    Index done = 0;
    for (int next = 0;; next = 1 - next) {
      fill(tiles[next], first, end, done);
      prefetch(tiles[next]);
      take(tiles[1 - next], group);
      if (tiles[next].segments.empty()) return;
    }
  }

 private:
  /// From entry `done` of chunk `at` on.
  void fill(Tile& tile, Index& at, Index end, Index& done) const {
    tile.count = 0;
    tile.segments.clear();
    while (at < end && tile.count < script_.tile) {
      const Chunk& chunk = in_.chunks[at];
      __builtin_prefetch(in_.indices + in_.chunks[std::min(at + 6, end - 1)].first());
      const Index count = std::min(chunk.length() - done, script_.tile - tile.count);
      tile.segments.push_back(
          {chunk, tile.count, count, done == 0, done + count == chunk.length()});
      const Index first = chunk.first() + done;
      Index* rows = &tile.rows[tile.count];
      Index* nodes = &tile.nodes[tile.count];
      Index* entries = &tile.entries[tile.count];
      for (Index i = 0, row = chunk.row; i < count; ++i) {
        rows[i] = row;
        nodes[i] = in_.indices[first + i];
        entries[i] = first + i;
      }
      tile.count += count;
      done = tile.segments.back().closes ? 0 : done + count;
      if (tile.segments.back().closes) ++at;
    }
    for (Index t = 0; in_.edge_ids != nullptr && t < tile.count; ++t) {
      tile.edges[t] = in_.edge_ids[tile.entries[t]];
    }
  }

  [[gnu::always_inline]] void prefetch(const Tile& tile) const {
    for (std::size_t k = 0; const ir::Region::Operand& operand : script_.region.operands) {
      const View view = in_.operands[k++];
      const Index bytes =
          std::min<Index>(Index{view.columns} * (view.format == Format::float32 ? 4 : 2), 512);
      for (Index at = 0; at < bytes; at += 64) {
        if (operand.at == At::neighbor) {
          for (const Index node : std::span(tile.nodes).first(tile.count)) {
            __builtin_prefetch(view.row(node) + at, 0, 2);
          }
        } else if (operand.at == At::row) {
          for (const Segment& segment : tile.segments) {
            __builtin_prefetch(view.row(segment.chunk.row) + at, 0, 2);
          }
        }
      }
    }
  }

  void take(const Tile& tile, Index group) {
    for (const Script::Op& op : script_.each_tile) run(op, tile);
    for (int number = 0; const ir::Region::Sink& form : script_.region.sinks) {
      const CpuSink sink(script_, in_, number++, registers_);
      if (form.kind == SinkKind::store) sink.store(tile, script_.region.is_on_edges);
      if (form.kind == SinkKind::outer) sink.add_outer(tile, in_.operands[form.other], group);
      if (form.kind == SinkKind::sum) sink.reduce<SinkKind::sum>(tile);
      if (form.kind == SinkKind::max) sink.reduce<SinkKind::max>(tile);
      if (form.kind == SinkKind::min) sink.reduce<SinkKind::min>(tile);
      if (form.kind == SinkKind::softmax) sink.reduce<SinkKind::softmax>(tile);
    }
  }

  void run(const Script::Op& op, const Tile& tile) {
    float* result = registers_ + op.result;
    const float* a = registers_ + op.a;
    const float* b = registers_ + op.b;
    const float* c = registers_ + op.c;
    const Index count = round_up(tile.count * (op.is_wide ? width_ : in_.heads), 16);
    switch (op.code) {
      case Code::constant:
      case Code::number:
        std::fill_n(result, count, op.code == Code::number ? in_.numbers[op.number] : op.constant);
        return;
      case Code::operand:
        return load(op, tile, result);
      case Code::mask:
        return draw(op, tile, result);
      case Code::project:
        return project(op, tile, result);
      case Code::convert:
        return spread(a, tile.count * in_.heads, result);
      case Code::sum_channels:
        return sum_channels(a, tile.count * in_.heads, result);
      case Code::select:
        VICINAL_EACH_COLUMN
        for (Index i = 0; i < count; ++i) {
          const float yes = b[i];
          const float no = c[i];
          result[i] = a[i] != 0 ? yes : no;
        }
        return;
      default:
        return apply(op.code, a, b, result, count);
    }
  }

  /// The tile for what is the same in all has zeros as its rows.
  const Index* places_of(At at, const Tile& tile) const {
    if (at == At::neighbor) return tile.nodes.data();
    if (at <= At::row) return tile.rows.data();
    return at == At::edge && in_.edge_ids != nullptr ? tile.edges.data() : tile.entries.data();
  }

  void load(const Script::Op& op, const Tile& tile, float* to) const {
    const View view = in_.operands[op.number];
    const std::span places(places_of(script_.region.operands[op.number].at, tile), tile.count);
    const Index width = op.is_wide ? width_ : in_.heads;
    if (view.format != Format::float32) {
      for (const Index row : places) {
        read_floats(row_of(view, row), width, std::exchange(to, to + width));
      }
    } else if (op.is_wide || view.head_step == 1 || width == 1) {
      with_count(width, [&](auto count) {
        for (const Index row : places) {
          each_float(count, [&, from = view.number(row, 0)](Index i) { to[i] = from[i]; });
          to += count;
        }
      });
    } else {
      for (const Index row : places) {
        for (int head = 0; head < width; ++head) *to++ = *view.number(row, head);
      }
    }
  }

  void draw(const Script::Op& op, const Tile& tile, float* to) {
    const Mask mask = in_.masks[op.number];
    const Index count = op.is_wide ? width_ : in_.heads;
    const auto step = static_cast<std::uint32_t>(op.extent == ir::Extent::scalar ? 0 : 1);
    const bool by_head = script_.region.is_on_edges && op.extent == ir::Extent::head;
    std::vector<RandomKey>& keys = keys_.at(op.number);
    while (std::ssize(keys) < in_.heads) {
      keys.push_back(edge_key(in_, op.number, static_cast<int>(keys.size())));
    }
    for (Index t = 0; t < tile.count; ++t, to += count) {
      if (!script_.region.is_on_edges) {
        const RandomKey key = row_key(in_, op.number, tile.rows[t]);
        each_float(count,
                   [&](Index i) { to[i] = mask.of(key, static_cast<std::uint32_t>(i) * step); });
        continue;
      }
      const Draw drawn =
          in_.draw(tile.rows[t], static_cast<NodeId>(tile.nodes[t]), tile.entries[t]);
      const RandomKey* key = keys.data();
      if (by_head) {
        each_float(count, [&](Index i) {
          to[i] = mask.of_edge(key[i], Mask::seed_of_edge(key[i], drawn), 0);
        });
      } else {
        const std::uint32_t seed = Mask::seed_of_edge(*key, drawn);
        each_float(count, [&](Index i) {
          to[i] = mask.of_edge(*key, seed, static_cast<std::uint32_t>(i) * step);
        });
      }
    }
  }

  /// The sums of some columns stay in registers while the features go by.
  void project(const Script::Op& op, const Tile& tile, float* to) {
    const View& features = in_.operands[op.number];
    const Index depth = features.columns;
    const Index stride = round_up(width_, 8);
    std::vector<float>& weights = matrices_.at(op.number);
    if (weights.empty()) {
      weights.resize(depth * stride + depth);
      for (Index k = 0; k < depth; ++k) {
        read_floats(row_of(in_.operands[op.number + 1], k), width_, &weights[k * stride]);
      }
    }
    float* own = weights.data() + depth * stride;
    for (Index t = 0; t < tile.count; ++t, to += width_) {
      read_floats(row_of(features, in_.edge_of(tile.entries[t])), depth, own);
      // It writes whole vectors, and the next row overwrites what is too much.
      in_runs(stride, [&]<int Count>(Index first) {
        ColumnSums<Count> sums;
        for (Index k = 0; k < depth; ++k) sums.add(own[k], &weights[k * stride + first]);
        sums.write(to + first);
      });
    }
  }

  /// It writes whole vectors, and the next head overwrites what is too much.
  void spread(const float* from, Index heads, float* to) const {
    with_count(in_.channels, [&](auto channels) {
      for (Index head = 0; head < heads; ++head, to += channels) {
        each_float(round_up(channels, 8), [&, value = from[head]](Index i) { to[i] = value; });
      }
    });
  }

  void sum_channels(const float* from, Index heads, float* to) const {
    with_count(in_.channels, [&](auto channels) {
      const Index whole = channels / 8 * 8;
      for (Index head = 0; head < heads; ++head, from += channels) {
        Pack<8> sums{};
        for (Index first = 0; first < whole; first += 8) {
          VICINAL_EACH_COLUMN
          for (int i = 0; i < 8; ++i) sums[i] += from[first + i];
        }
        float sum = ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
                    ((sums[1] + sums[5]) + (sums[3] + sums[7]));
        for (Index i = whole; i < channels; ++i) sum += from[i];
        to[head] = sum;
      }
    });
  }

  const Script& script_;
  const Arguments& in_;
  float* registers_;
  Index width_;
  std::array<std::vector<RandomKey>, ir::Region::most_masks> keys_;
  /// Of projections, as floats, with room for one edge's features.
  std::array<std::vector<float>, ir::Region::most_operands> matrices_;
};

}  // namespace
}  // namespace vicinal::region

namespace vicinal::cpu {

void run(Simd simd, const region::Script& script, const region::Arguments& in) {
  const ir::Region& region = script.region;
  const Index block = region.is_outer()    ? ceil_div(in.count, in.groups)
                      : region.is_on_edges ? 256
                                           : 64 * script.tile;
  parallel_blocks(in.count, block, [&](Index first, Index end) {
    // It grows to what the largest region needs.
    thread_local std::vector<float> memory;
    memory.assign(script.floats + 16, 0.0F);
    float* registers =
        memory.data() + (64 - reinterpret_cast<std::uintptr_t>(memory.data()) % 64) / 4;
    vectorized(simd, [&] {
      region::Interpreter interpreter(script, in, registers);
      if (!region.is_on_edges) return interpreter.take_rows(first, end);
      interpreter.take_chunks(first, end, first / block);
    });
  });
}

}  // namespace vicinal::cpu
