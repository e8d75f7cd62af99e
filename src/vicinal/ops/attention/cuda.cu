#include "vicinal/ops/attention/sweep.hpp"
#include "vicinal/ops/reduce/along_rows.cuh"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 128;
constexpr int lane_columns = 8;

/// For bodies that `#pragma unroll` leaves rolled, which would put their arrays in memory.
template <int Count, class Body>
__device__ __forceinline__ void unrolled(const Body& body) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(body);
    body(Count - 1);
  }
}

/// How a head is dealt to lanes.
struct HeadShape {
  int lanes;
  int slices;    ///< more than one only for a head that a warp cannot hold
  bool aligned;  ///< every head starts on 16 bytes, in every matrix
};

/// A lane's eight neighbouring columns of a head.
class HeadColumns {
 public:
  static constexpr int count = lane_columns;

  /// Floats, or in the first four words narrow values.
  using Raw = Pack<count>;

  __device__ HeadColumns(LanePlace place, bool aligned) : vector_(place), aligned_(aligned) {
    existing_ = static_cast<int>(min(place.width - index(0), Index{count}));
  }

  __device__ Index index(int i) const { return vector_.index(i); }
  __device__ int existing() const { return existing_; }

  __device__ Raw fetch(ConstAnyRow row) const {
    Raw raw{};
    if (existing_ <= 0) return raw;
    if (row.dtype == DType::float32) {
      if (aligned_) return vector_.load(row.floats());
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (i < existing_) raw[i] = row.floats()[index(i)];
      }
      return raw;
    }
    const std::uint16_t* halves = row.halves() + index(0);
    if (aligned_) {
      const float4 four = *reinterpret_cast<const float4*>(halves);
      return {four.x, four.y, four.z, four.w};
    }
    const auto half = [&](int i) { return i < existing_ ? std::uint32_t{halves[i]} : 0; };
#pragma unroll
    for (int i = 0; i < count; i += 2) raw[i / 2] = __uint_as_float(half(i) | half(i + 1) << 16);
    return raw;
  }

  __device__ static Pack<count> widened(const Raw& raw, DType dtype) {
    if (dtype == DType::float32) return raw;
    const auto word = [&](int i) { return __float_as_uint(raw[i]); };
    return Halves<count>{{word(0), word(1), word(2), word(3)}}.widened(dtype);
  }

  __device__ Pack<count> load(const float* row) const {
    return fetch({reinterpret_cast<const std::byte*>(row), DType::float32});
  }

  __device__ void store(AnyRow row, const Pack<count>& pack) const {
    if (aligned_) return vector_.store(row, pack);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if (i < existing_) row.set(index(i), pack[i]);
    }
  }
  __device__ void store(float* row, const Pack<count>& pack) const {
    store({reinterpret_cast<std::byte*>(row), DType::float32}, pack);
  }

 private:
  VectorColumns<count> vector_;
  bool aligned_;
  int existing_;
};

/// For a head that is wider than a warp holds: this lane's terms of the pair and of the overlap,
/// over the columns of the other slices, which it reads again from memory.
template <class Folder>
__device__ __noinline__ float2 sum_other_slices(const Sweep& sweep, Index head, NodeId source,
                                                NodeId target) {
  const Folder folder(sweep.form.slope);
  float2 sums{};
  for (Index place = threadIdx.x % warp_size; place < sweep.span; place += warp_size) {
    if (place / (Index{warp_size} * lane_columns) == blockIdx.y) continue;
    const Index c = head * sweep.span + place;
    const float value = sweep.values.row(source)[c];
    if (!Folder::is_forward) sums.y += value * sweep.gradient.row(target)[c];
    if (!Folder::has_queries) continue;
    sums.x += folder.pair_term(
        {value, sweep.queries.row(target)[c], 0, Folder::has_scalars ? 0 : sweep.vector.data[c]});
  }
  return sums;
}

/// One lane's way through a chunk, with a batch of rows in flight. A test for repeats at run time
/// would make GAT a seventh slower on every graph.
template <class Folder, bool HasRepeats>
class LaneFolder {
 public:
  __device__ LaneFolder(const Sweep& sweep, HeadShape shape, Index head, NodeId row,
                        HeadColumns columns)
      : sweep_(sweep),
        shape_(shape),
        head_(head),
        columns_(columns),
        key_(sweep.mask_key(head)),
        folder_(sweep.form.slope),
        own_(widened(fetch(!Folder::gathers_targets, row))) {
    if (!Folder::has_scalars) vector_ = columns.load(sweep.vector.data);
  }

  /// All lanes of the warp must call this together.
  __device__ SweepPart<HeadColumns> fold(const NodeId* indices, const std::int32_t* repeats,
                                         int remaining) {
    std::array<NodeId, batch> nodes = read_nodes(indices, remaining);
    while (__any_sync(whole_warp, remaining > 0)) {
      std::array<End, batch> ends{};
      unrolled<batch>([&](int e) {
        if (e < remaining) ends[e] = fetch(Folder::gathers_targets, nodes[e]);
        if (HasRepeats && e < remaining) ends[e].repeat = __ldg(repeats + e);
      });
      indices += batch;
      if (HasRepeats) repeats += batch;
      nodes = read_nodes(indices, remaining - batch);
      __syncwarp();  // keeps the compiler from sinking the loads down to their uses
      unrolled<batch>([&](int e) { take(widened(ends[e]), e < remaining); });
      remaining -= batch;
    }
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) folder_.close(part_.first[i], part_.second[i]);
    return part_;
  }

 private:
  static constexpr int batch = Folder::gathers_targets && Folder::has_queries ? 2 : 4;

  /// What is read at one end of an edge. That of the other end stays zero, and takes no registers.
  struct End {
    NodeId node = 0;
    HeadColumns::Raw value{};
    float scalar = 0;
    HeadColumns::Raw query{};
    HeadColumns::Raw gradient{};
    TargetFacts facts{};
    std::int32_t repeat = 0;
  };

  __device__ static std::array<NodeId, batch> read_nodes(const NodeId* indices, int remaining) {
    std::array<NodeId, batch> nodes{};
#pragma unroll
    for (int e = 0; e < batch; ++e) nodes[e] = e < remaining ? __ldg(indices + e) : 0;
    return nodes;
  }

  __device__ End fetch(bool as_target, NodeId node) const {
    End end{node};
    if (!as_target) {
      end.value = columns_.fetch(sweep_.values.row(node));
      end.scalar = Folder::source_scalar(sweep_, node, head_);
      return end;
    }
    if (Folder::has_queries) end.query = columns_.fetch(sweep_.queries.row(node));
    if (!Folder::is_forward) end.gradient = columns_.fetch(sweep_.gradient.row(node));
    end.facts = Folder::target_facts(sweep_, node, head_);
    return end;
  }

  __device__ End widened(End end) const {
    const DType dtype = sweep_.values.dtype;
    end.value = HeadColumns::widened(end.value, dtype);
    end.query = HeadColumns::widened(end.query, dtype);
    end.gradient = HeadColumns::widened(end.gradient, dtype);
    return end;
  }

  __device__ void take(const End& other, bool exists) {
    const End& source = Folder::gathers_targets ? own_ : other;
    const End& target = Folder::gathers_targets ? other : own_;
    const auto at = [&](int i) {
      return EdgeColumn{source.value[i], target.query[i], target.gradient[i], vector_[i]};
    };
    EdgeFacts edge{.source_scalar = source.scalar, .target = target.facts};
    if (Folder::has_queries || !Folder::is_forward) {
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) {
        if (Folder::has_queries && i < columns_.existing()) edge.pair += folder_.pair_term(at(i));
        if (i < columns_.existing()) edge.overlap += target.gradient[i] * source.value[i];
      }
      if (shape_.slices > 1 && exists) {
        const float2 others = sum_other_slices<Folder>(sweep_, head_, source.node, target.node);
        edge.pair += others.x;
        edge.overlap += others.y;
      }
      if (Folder::has_queries) edge.pair = sum_over_lanes(edge.pair, shape_.lanes);
      if (!Folder::is_forward) edge.overlap = sum_over_lanes(edge.overlap, shape_.lanes);
    }
    if (!exists) return;
    edge.mask = sweep_.mask(key_, source.node, target.node, other.repeat);
    folder_.take(edge);
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) folder_.add(part_.first[i], part_.second[i], at(i));
  }

  const Sweep& sweep_;
  HeadShape shape_;
  Index head_;
  HeadColumns columns_;
  RandomKey key_;
  Folder folder_;
  End own_;
  Pack<lane_columns> vector_{};
  SweepPart<HeadColumns> part_;
};

// A group of lanes, eight columns to each, takes one head of one chunk, so a head of eight needs no
// shuffles at all. A chunk's heads lie side by side in the warp and read each row together. Groups
// past the last chunk stay for the shuffles.
template <class Folder, bool HasRepeats>
__global__ __launch_bounds__(block_threads,
                             4) void sweep_chunks(const __grid_constant__ Sweep sweep,
                                                  const __grid_constant__ Walk walk,
                                                  const HeadShape shape) {
  const Index group = (Index{blockIdx.x} * block_threads + threadIdx.x) / shape.lanes;
  const Index position = group / sweep.form.heads;
  const Index head = group - position * sweep.form.heads;
  const bool has_chunk = position < walk.chunk_count;
  const Chunk chunk = walk.chunks[has_chunk ? position : 0];
  const HeadColumns columns(
      {head * sweep.span + Index{blockIdx.y} * warp_size * lane_columns,
       static_cast<int>(threadIdx.x) % shape.lanes, shape.lanes, (head + 1) * sweep.span},
      shape.aligned);
  auto part =
      LaneFolder<Folder, HasRepeats>(sweep, shape, head, chunk.row, columns)
          .fold(walk.indices + chunk.first(), HasRepeats ? sweep.repeats + chunk.first() : nullptr,
                has_chunk ? chunk.length() : 0);
  if (has_chunk && columns.existing() > 0) part.finish_chunk(sweep, walk, chunk, head, columns);
}

// A thread to each column of each split row.
__global__ void join_chunks(const __grid_constant__ Sweep sweep, const Walk walk) {
  const Index position = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (position >= walk.split_row_count * sweep.width()) return;
  finish_split_column(sweep, walk, walk.split_rows[position / sweep.width()],
                      position % sweep.width());
}

HeadShape shape_of(const Sweep& sweep) {
  const bool heads_align =
      sweep.form.heads == 1 || sweep.span * size_of(sweep.values.dtype) % 16 == 0;
  return {.lanes = lanes_for(sweep.span, 1, lane_columns),
          .slices = static_cast<int>(ceil_div(sweep.span, Index{warp_size} * lane_columns)),
          .aligned = heads_align && sweep.values.aligned && sweep.queries.aligned &&
                     sweep.gradient.aligned && sweep.first.aligned && sweep.vector.aligned};
}

}  // namespace

void run(Context& context, const Sweep& sweep, const Walk& walk) {
  const HeadShape shape = shape_of(sweep);
  const dim3 grid(blocks_for(walk.chunk_count * sweep.form.heads * shape.lanes, block_threads),
                  shape.slices);
  with_folder(sweep, [&]<class Folder>(const Folder&) {
    const auto kernel =
        sweep.repeats == nullptr ? sweep_chunks<Folder, false> : sweep_chunks<Folder, true>;
    kernel<<<grid, block_threads, 0, stream(context)>>>(sweep, walk, shape);
  });
  check_launch("attention");
  if (walk.split_row_count == 0) return;
  const unsigned blocks = blocks_for(walk.split_row_count * sweep.width(), block_threads);
  join_chunks<<<blocks, block_threads, 0, stream(context)>>>(sweep, walk);
  check_launch("joining attention's chunks");
}

void run(Context& context, const FindFacts& op) {
  const Index heads = op.log_sums.columns;
  sum_along_rows(context, op, {op.facts.rows, heads, op.products.input.columns / heads});
}

}  // namespace vicinal::cuda
