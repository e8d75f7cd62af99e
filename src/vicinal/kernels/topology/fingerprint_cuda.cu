#include <algorithm>
#include <array>
#include <optional>

#include <cub/block/block_reduce.cuh>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"

namespace vicinal::cuda {

struct HashStream {
  Owned<cudaStream_t, cudaStreamDestroy> stream;
  Signal start;
  Signal end;
  Tensor terms;  ///< pinned, so that the kernel's one launch brings them to the host
};

namespace {

constexpr int hash_threads = 128;
constexpr int pairs_in_flight = 8;
constexpr Index tile_pairs = Index{hash_threads} * pairs_in_flight;
constexpr Index tile_bytes = 16 * tile_pairs;
/// Fewer bytes take about ten microseconds, which a second stream does not win back.
constexpr Index least_aside_bytes = Index{1} << 25;

/// Two words, in loads of a Piece. They are marked as streaming, so that they push no other
/// kernel's rows out of L2.
template <class Piece>
__device__ ulonglong2 load_pair(const std::byte* from) {
  std::array<Piece, 16 / sizeof(Piece)> pieces{};
#pragma unroll
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    pieces[i] = __ldcs(reinterpret_cast<const Piece*>(from) + i);
  }
  ulonglong2 pair;
  memcpy(&pair, &pieces, sizeof(pair));
  return pair;
}

// A block strides over tiles, a pair of words to a thread at a time, and writes its sum. Pieces are
// as wide as the address allows: a matrix's columns are often the second row of an edge_index.
template <class Piece>
__global__ __launch_bounds__(hash_threads, 8) void sum_hashes(const HashedWords words,
                                                              Index* terms) {
  const Index tiles = sizeof(Piece) > 1 ? words.bytes / tile_bytes : 0;
  std::uint64_t sum = 0;
  for (Index tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const Index first = tile * tile_pairs + threadIdx.x;
    std::array<ulonglong2, pairs_in_flight> pairs{};
#pragma unroll
    for (Index i = 0; i < pairs_in_flight; ++i) {
      pairs[i] = load_pair<Piece>(words.data + 16 * (first + i * hash_threads));
    }
    __syncwarp();  // keeps the compiler from sinking the loads down to their uses
#pragma unroll
    for (Index i = 0; i < pairs_in_flight; ++i) {
      const Index place = 2 * (first + i * hash_threads);
      sum += HashedWords::hash(place, pairs[i].x) + HashedWords::hash(place + 1, pairs[i].y);
    }
  }
  for (Index i = 2 * tiles * tile_pairs + Index{blockIdx.x} * hash_threads + threadIdx.x;
       i < words.count(); i += Index{gridDim.x} * hash_threads) {
    sum += HashedWords::hash(i, words[i]);
  }
  using Reduce = cub::BlockReduce<std::uint64_t, hash_threads>;
  __shared__ Reduce::TempStorage room;
  sum = Reduce(room).Sum(sum) + (blockIdx.x == 0 ? words.salt : 0);
  if (threadIdx.x == 0) terms[blockIdx.x] = static_cast<Index>(sum);
}

void launch_hashes(cudaStream_t stream, HashedWords words, Index* terms, Index count) {
  const auto address = reinterpret_cast<std::uintptr_t>(words.data);
  const auto kernel = address % 16 == 0  ? sum_hashes<uint4>
                      : address % 8 == 0 ? sum_hashes<uint2>
                      : address % 4 == 0 ? sum_hashes<unsigned>
                                         : sum_hashes<unsigned char>;
  kernel<<<static_cast<unsigned>(count), hash_threads, 0, stream>>>(words, terms);
  check_launch("taking a fingerprint");
}

/// Four on each processor keep the memory busy. Fewer take longer, and hold up the kernel beside
/// them no less.
Index most_blocks(const Context& context) {
  return Index{4} * context.info().processors;
}

cudaEvent_t event_of(const Signal& signal) {
  return static_cast<cudaEvent_t>(signal.get());
}

std::shared_ptr<HashStream> make_hash_stream(Context& context) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "reading the streams' priorities");
  return std::make_shared<HashStream>(HashStream{
      create<decltype(HashStream::stream)>("creating a stream", cudaStreamCreateWithPriority,
                                           cudaStreamNonBlocking, highest),
      context.backend().make_signal(), context.backend().make_signal(),
      context.pinned(Layout::contiguous(DType::int64, {most_blocks(context)}))});
}

/// Holds a stream, and the tensor that its kernel reads.
class Hashing {
 public:
  Hashing(std::shared_ptr<HashStream> side, Tensor tensor, Index blocks)
      : side_(std::move(side)), tensor_(std::move(tensor)), blocks_(blocks) {}
  Hashing(const Hashing&) = delete;
  Hashing& operator=(const Hashing&) = delete;
  ~Hashing() {
    if (!value_) cudaEventSynchronize(event_of(side_->end));
  }

  std::uint64_t wait() {
    if (value_) return *value_;
    check(cudaEventSynchronize(event_of(side_->end)), "running queued work");
    return value_.emplace(sum_of_terms(side_->terms.span<const Index>().first(blocks_)));
  }

 private:
  std::shared_ptr<HashStream> side_;
  Tensor tensor_;
  Index blocks_;
  std::optional<std::uint64_t> value_;
};

}  // namespace

Index hash_blocks(const Context& context, Index bytes) {
  return std::clamp<Index>(bytes / tile_bytes, 1, most_blocks(context));
}

void write_terms(Context& context, HashedWords words, Index* terms, Index count) {
  launch_hashes(stream(context), words, terms, count);
}

PendingFingerprint start_hashing(Context& context, const Tensor& tensor, HashedWords words,
                                 std::vector<std::shared_ptr<HashStream>>& streams) {
  const auto free = std::ranges::find(streams, 1, &std::shared_ptr<HashStream>::use_count);
  const auto side = free != streams.end() ? *free : streams.emplace_back(make_hash_stream(context));
  cudaStream_t queue = stream(context);
  if (words.bytes >= least_aside_bytes) {
    queue = side->stream.get();
    context.backend().raise(side->start);
    check(cudaStreamWaitEvent(queue, event_of(side->start)), "awaiting an event");
  }
  const Index blocks = hash_blocks(context, words.bytes);
  launch_hashes(queue, words, side->terms.data<Index>(), blocks);
  check(cudaEventRecord(event_of(side->end), queue), "recording an event");
  return [hashing = std::make_shared<Hashing>(side, tensor, blocks)] { return hashing->wait(); };
}

}  // namespace vicinal::cuda
