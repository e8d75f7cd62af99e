// The loops that every generated kernel runs in. compile/cuda_source writes the Body.
//
// A group of 1 to 32 lanes, eight columns to each, takes one head of one row or of one chunk of a
// row's edges, so a head of eight needs no shuffles at all. A row's heads lie side by side in the
// warp and read it together. blockIdx.y picks the slice of a head that a warp cannot hold. Groups
// past the last row or chunk stay for the shuffles.
#pragma once

#include "vicinal/kernels/region/lane.cuh"

namespace vicinal::region {

enum class Shape : std::uint8_t { rows, edges, outer };

struct Edge {
  NodeId node;
  Index entry;
  Index id;
  Draw draw;

  template <bool NeedsId, bool Draws>
  VICINAL_INLINE void complete(const Arguments& in, Index row) {
    if (NeedsId) id = in.edge_of(entry);
    if (Draws) draw = in.draw(row, node, entry);
  }
};

// So that one text serves a number for each column and one for all.
VICINAL_INLINE float& part(float& value, int /*i*/) {
  return value;
}
VICINAL_INLINE float& part(Columns& values, int i) {
  return values[i];
}
template <class Floats>
constexpr int parts_of = sizeof(Floats) / sizeof(float);

/// A sink's totals over a chunk, in registers.
template <SinkKind Kind, class Values, class Logits>
class Accumulator {
 public:
  VICINAL_INLINE Accumulator() { VICINAL_EACH set(i, ir::identity_of(Kind)); }

  VICINAL_INLINE void add(Values terms) {
    VICINAL_EACH if (i < parts_of<Values>) {
      part(values_, i) = ir::joined(Kind, part(values_, i), part(terms, i));
    }
  }

  /// All terms so far are relative to the highest logit, and shrink when a higher one comes.
  VICINAL_INLINE void add(Values terms, Logits logits) {
    Logits kept;
    Logits weights;
    VICINAL_EACH if (i < parts_of<Logits>) {
      const bool is_higher = part(logits, i) > part(top_, i);
      const float ratio = __expf(-fabsf(part(logits, i) - part(top_, i)));
      part(kept, i) = is_higher ? ratio : 1;
      part(weights, i) = is_higher ? 1 : ratio;
      if (is_higher) part(top_, i) = part(logits, i);
      part(total_, i) = part(total_, i) * part(kept, i) + part(weights, i);
    }
    VICINAL_EACH if (i < parts_of<Values>) {
      part(values_, i) = part(values_, i) * part(kept, i) + part(weights, i) * part(terms, i);
    }
  }

  /// A chunk of a split row waits for the others, and a row for its later passes over the halo.
  VICINAL_INLINE void finish(const Arguments& in, const Lane& l, Index offset, const View* results,
                             Chunk chunk) {
    if (l.count <= 0) return;
    const bool is_split = chunk.slot >= 0;
    float* kept = (is_split ? in.partials + chunk.slot * in.partial_stride
                            : in.carry + chunk.row * in.partial_stride) +
                  offset + in.padded_column(l.head, l.channel);
    const Index apart = in.padded_width();
    Partial all[lane_columns];
    VICINAL_EACH all[i] = {part(values_, i), part(top_, i), part(total_, i)};
    if (!is_split && chunk.part() >= RowPart::middle) {
      VICINAL_EACH {
        const Partial before{kept[i], is_softmax ? kept[apart + i] : 0,
                             is_softmax ? kept[2 * apart + i] : 0};
        all[i] = ir::joined(Kind, before, all[i], [](float x) { return __expf(x); });
      }
    }
    if (is_split || chunk.part() == RowPart::first || chunk.part() == RowPart::middle) {
      keep(kept, all, &Partial::value);
      if (is_softmax)
        keep(kept + apart, all, &Partial::top), keep(kept + 2 * apart, all, &Partial::total);
      return;
    }
    VICINAL_EACH set(i, ir::closed(Kind, all[i], chunk.length() == 0));
    l.store(results[0], chunk.row, values_);
    if (is_softmax) l.store(results[1], chunk.row, top_), l.store(results[2], chunk.row, total_);
  }

 private:
  static constexpr bool is_softmax = Kind == SinkKind::softmax;

  VICINAL_INLINE void set(int i, Partial partial) {
    if (i < parts_of<Values>) part(values_, i) = partial.value;
    if (i < parts_of<Logits>) part(top_, i) = partial.top, part(total_, i) = partial.total;
  }

  VICINAL_INLINE static void keep(float* to, const Partial* all, float Partial::* which) {
    Columns floats;
    VICINAL_EACH floats[i] = all[i].*which;
    write_four(floats, 0, to);
    write_four(floats, 4, to + 4);
  }

  Values values_;
  Logits top_;
  Logits total_;
};

/// A group's part of an outer product, for the features that blockIdx.z picks.
class OuterSum {
 public:
  VICINAL_INLINE void add(const View& features, Index edge, const Columns& terms) {
#pragma unroll
    for (int k = 0; k < outer_features; ++k) {
      const float feature =
          feature_at(k) < features.columns ? element(features, edge, feature_at(k)) : 0;
      VICINAL_EACH sums_[k][i] = fmaf(feature, terms[i], sums_[k][i]);
    }
  }

  VICINAL_INLINE void finish(const Arguments& in, const Lane& l, const View& features,
                             Index group) {
#pragma unroll
    for (int k = 0; k < outer_features; ++k) {
      if (feature_at(k) >= features.columns) return;
      float* to = in.partials + group * in.partial_stride +
                  Index{feature_at(k)} * in.heads * in.channels + l.column;
      VICINAL_EACH if (i < l.count) to[i] += sums_[k][i];
    }
  }

 private:
  VICINAL_INLINE static int feature_at(int k) {
    return static_cast<int>(blockIdx.z) * outer_features + k;
  }

  Columns sums_[outer_features]{};
};

/// For bodies that `#pragma unroll` leaves rolled, which would put their arrays in memory.
template <int Count, class Work>
VICINAL_INLINE void unrolled(const Work& work) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(work);
    work(Count - 1);
  }
}

/// A batch of rows is in flight while the next batch's indices are on their way. All lanes of the
/// warp must call this together.
template <class Body>
VICINAL_INLINE void traverse(const Arguments& in, const Lane& l, Body& body, Chunk chunk,
                             int remaining) {
  constexpr int batch = Body::batch;
  Index entry = chunk.first();
  NodeId nodes[batch];
  const auto read_nodes = [&](int left) {
    unrolled<batch>([&](int e) { nodes[e] = e < left ? __ldg(in.indices + entry + e) : 0; });
  };
  read_nodes(remaining);
  body.begin(in, l, chunk.row);
  while (__any_sync(~0U, remaining > 0)) {
    typename Body::Fetched fetched[batch]{};
    unrolled<batch>([&](int e) {
      fetched[e].edge.node = nodes[e];
      fetched[e].edge.entry = entry + e;
      if (e < remaining) body.fetch(in, l, chunk.row, fetched[e]);
    });
    entry += batch;
    read_nodes(remaining - batch);
    __syncwarp();  // keeps the compiler from sinking the loads down to their uses
    unrolled<batch>([&](int e) { body.step(in, l, chunk.row, fetched[e], e < remaining); });
    remaining -= batch;
  }
}

template <class Body>
VICINAL_INLINE void run(const Arguments& in) {
  const Index group = (Index{blockIdx.x} * block_threads + threadIdx.x) >> (__ffs(in.lanes) - 1);
  const Index place = in.heads == 1 ? group : group / in.heads;
  const bool is_busy = place < (Body::shape == Shape::outer ? in.groups : in.count);
  const Lane l(in, static_cast<int>(group - place * in.heads), static_cast<int>(blockIdx.y),
               is_busy);
  Body body;
  if constexpr (Body::shape == Shape::rows) {
    body.begin(in, l, is_busy ? place : 0);
    if (is_busy) body.finish(in, l, place, {});
  } else if constexpr (Body::shape == Shape::edges) {
    const Chunk chunk = in.chunks[is_busy ? place : 0];
    traverse(in, l, body, chunk, is_busy ? chunk.length() : 0);
    if (is_busy) body.finish(in, l, chunk.row, chunk);
  } else {
    // A group takes the same chunks in every run, so its sum has the same bits.
    for (Index first = 0; first < in.count; first += in.groups) {
      const bool has_chunk = is_busy && first + place < in.count;
      const Chunk chunk = in.chunks[has_chunk ? first + place : 0];
      traverse(in, l, body, chunk, has_chunk ? chunk.length() : 0);
    }
    if (is_busy) body.finish(in, l, place, {});
  }
}

}  // namespace vicinal::region

/// Defines a kernel for the Body that is in scope.
#define VICINAL_REGION_KERNEL(name)                              \
  __global__ void __launch_bounds__(block_threads, Body::blocks) \
      name(const __grid_constant__ Arguments in) {               \
    run<Body>(in);                                               \
  }
