// The loops that every generated kernel runs in. compile/cuda_source writes the Body.
//
// A group of 1 to 32 lanes, eight columns to each, takes one head of one row or of one chunk of a
// row's edges, so a head of eight needs no shuffles at all. A row's heads lie side by side in the
// warp and read it together. blockIdx.y picks the slice of a head that a warp cannot hold. Groups
// past the last row or chunk stay for the shuffles.
#pragma once

#include "vicinal/kernels/region/sinks.cuh"

namespace vicinal::region {

enum class Shape : std::uint8_t { rows, edges, outer };

/// Some consecutive edges of a chunk. Those past its end repeat its last, so that all can be read.
template <int Batch>
struct Edges {
  Index first;  ///< the chunk's entry
  unsigned last;
  int done;
  int count;  ///< of those that exist, which may be more than the batch or less than 0
  Several<unsigned, Batch> node;
  Several<Index, Batch> id;

  VICINAL_INLINE unsigned place(int e) const { return min(static_cast<unsigned>(done + e), last); }

  VICINAL_INLINE Several<Index, Batch> entries() const {
    Several<Index, Batch> all;
    VICINAL_EDGES all[e] = first + place(e);
    return all;
  }

  /// As Arguments::draw and Mask::seed_of_edge, with each branch taken once.
  VICINAL_INLINE Several<unsigned, Batch> seeds(const Arguments& in, RandomKey key,
                                                unsigned own) const {
    Several<unsigned, Batch> all;
    if (in.ids != nullptr || in.repeats != nullptr) {
      VICINAL_EDGES {
        const unsigned repeat = in.repeats == nullptr ? 0 : in.repeats[first + place(e)];
        all[e] = Mask::seed_of_edge(key, in.draw_of(own, in.id_of(node[e]), repeat));
      }
    } else if (in.rows_are_targets) {
      VICINAL_EDGES all[e] = Mask::seed_of_edge(key, {own, node[e]});
    } else {
      VICINAL_EDGES all[e] = Mask::seed_of_edge(key, {node[e], own});
    }
    return all;
  }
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
template <int Batch, bool IsSliced, class Body>
VICINAL_INLINE void traverse(const Arguments& in, const Lane& l, Body& body, Chunk chunk,
                             int length) {
  // A group without edges reads one of another's.
  const unsigned busy = __ballot_sync(~0U, length > 0);
  if (busy == 0) return;
  const Index first = __shfl_sync(~0U, chunk.first(), length > 0 ? threadIdx.x : __ffs(busy) - 1);
  const unsigned last = max(length, 1) - 1;
  Edges<Batch> next{first, last, 0, length};
  const auto read_next = [&] {
    VICINAL_EDGES next.node[e] = (in.indices + first)[next.place(e)];
    if (!Body::needs_ids) return;
    next.id = next.entries();
    if (in.edge_ids != nullptr) VICINAL_EDGES next.id[e] = in.edge_ids[next.id[e]];
  };
  read_next();
  body.template begin<IsSliced>(in, l, chunk.row);
  do {
    const Edges<Batch> edges = next;
    next.done += Batch;
    next.count -= Batch;
    read_next();
    body.template step<IsSliced>(in, l, chunk.row, edges);
  } while (__any_sync(~0U, next.count > 0));
}

/// A sum over the channels of a head that a warp cannot hold reads its other slices again. That is
/// rare, and has a loop of its own so as to cost the usual one no registers.
template <class Body>
VICINAL_INLINE void traverse(const Arguments& in, const Lane& l, Body& body, Chunk chunk,
                             int length) {
  if (Body::sums_channels && in.slices > 1) return traverse<1, true>(in, l, body, chunk, length);
  traverse<Body::batch, false>(in, l, body, chunk, length);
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
    body.template begin<true>(in, l, is_busy ? place : 0);
    if (is_busy) body.finish(in, l, place, {});
  } else if constexpr (Body::shape == Shape::edges) {
    const Chunk chunk = in.chunks[is_busy ? place : 0];
    traverse(in, l, body, chunk, is_busy ? chunk.length() : 0);
    if (is_busy) body.finish(in, l, chunk.row, chunk);
  } else {
    // A group takes the same chunks in every run, so its sum has the same bits. Chunks are sorted
    // by length, so its place among them moves on in each round.
    Index turn = place;
    for (Index first = 0; first < in.count; first += in.groups) {
      const bool has_chunk = is_busy && first + turn < in.count;
      const Chunk chunk = in.chunks[has_chunk ? first + turn : 0];
      traverse(in, l, body, chunk, has_chunk ? chunk.length() : 0);
      turn += in.groups * 3 / 8;
      if (turn >= in.groups) turn -= in.groups;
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
