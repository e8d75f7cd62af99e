// One-sided reads between GPUs: by pointer where NVSHMEM can map every peer, and else by its gets.
#include <algorithm>
#include <array>
#include <bit>
#include <exception>
#include <utility>

#include <fcntl.h>
#include <nvshmem.h>
#include <nvshmemx.h>
#include <sys/file.h>
#include <unistd.h>

#include "vicinal/comm/fetch.hpp"
#include "vicinal/comm/modules.hpp"
#include "vicinal/comm/process_window.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/kernels/spmm/direct.cuh"

namespace vicinal {
namespace {

/// See cuda::PointerReader for what a reader does.
struct GetReader {
  /// A network card cannot write to shared memory.
  static constexpr bool lands_on_chip = false;

  template <Granularity Scope>
  __device__ static void start(float* to, const PeerRows& peers, RemoteRow from, Index column,
                               int floats) {
    const float* source =
        peers.bases[min(from.owner, PeerRows::most_ranks - 1)] + from.row * peers.stride + column;
    const std::size_t bytes = floats * sizeof(float);
    if (Scope == Granularity::thread) nvshmem_getmem_nbi(to, source, bytes, from.owner);
    if (Scope == Granularity::warp) nvshmemx_getmem_nbi_warp(to, source, bytes, from.owner);
    if (Scope == Granularity::block) nvshmemx_getmem_nbi_block(to, source, bytes, from.owner);
  }

  __device__ static void finish() { nvshmem_quiet(); }
  /// Past L1, which may hold what landed here before.
  __device__ static float4 read(const float4* landed) { return __ldcg(landed); }
};

constexpr int get_warps = 8;

// A warp (threadIdx.y) to a row at a time.
__global__ __launch_bounds__(get_warps* cuda::warp_size) void get_rows(
    const __grid_constant__ RowFetch op) {
  const auto floats = static_cast<int>(round_up(op.output.columns, 4));
  for (Index i = Index{blockIdx.x} * get_warps + threadIdx.y; i < op.output.rows;
       i += Index{gridDim.x} * get_warps) {
    GetReader::start<Granularity::warp>(op.output.row(i), op.peers, op.rows[i], 0, floats);
  }
  GetReader::finish();
}

void get(Context& context, const RowFetch& op) {
  const Index threads = cuda::fetch_blocks(context, op.link) * cuda::fetch_threads;
  const unsigned blocks =
      cuda::blocks_for(std::min(threads / cuda::warp_size, op.output.rows), get_warps);
  get_rows<<<blocks, dim3(cuda::warp_size, get_warps), 0, cuda::stream(context)>>>(op);
  cuda::check_launch("getting rows");
}

constexpr Getters gets{cuda::launch_direct<GetReader>};

/// Ranks that share a GPU meet in a segment of shared memory whose name is the same in every job.
/// It is made at the start and removed at the end, and so jobs take turns at those.
class SegmentLock {
 public:
  explicit SegmentLock(bool is_needed)
      : folder_(is_needed ? ::open("/dev/shm", O_RDONLY | O_CLOEXEC) : -1) {
    if (folder_ >= 0) flock(folder_, LOCK_EX);
  }
  SegmentLock(const SegmentLock&) = delete;
  SegmentLock& operator=(const SegmentLock&) = delete;
  ~SegmentLock() {
    if (folder_ >= 0) ::close(folder_);
  }

 private:
  int folder_;
};

class NvshmemWindow final : public ProcessWindow {
 public:
  NvshmemWindow(Communicator& communicator, Timeout timeout, NvshmemOptions options)
      : ProcessWindow(communicator),
        timeout_(std::move(timeout)),
        takes_turns_(options.sharers > 1 && communicator.rank() == 0) {
    // Without virtual memory its heap cannot grow, and would be of 1 GiB.
    const Index room = communicator.min(communicator.context().available_bytes(options.sharers));
    setenv("NVSHMEM_SYMMETRIC_SIZE", std::to_string(room / 3 * 2).c_str(), 0);
    const Index free = communicator.context().backend().free_bytes();
    start();
    const auto trial = allocate_symmetric(1);
    const bool is_fixed = free - communicator.context().backend().free_bytes() > room / 2;
    bool mapped = !options.only_gets && communicator.size() <= PeerRows::most_ranks;
    for (int peer = 0; peer < communicator.size(); ++peer) {
      mapped = mapped && nvshmem_ptr(trial.get(), peer) != nullptr;
    }
    by_pointer_ = communicator.min(mapped ? 1 : 0) == 1;
    if (options.must_grow && is_fixed) throw Error("its heap cannot grow on this machine");
  }

  ~NvshmemWindow() override {
    release();
    if (std::uncaught_exceptions() > 0) return;  // the others may never come to take their leave
    const Watchdog watchdog(timeout_, "ending NVSHMEM");
    const SegmentLock lock(takes_turns_);
    nvshmem_finalize();
  }

  void fetch(Context& context, const RowFetch& op) override {
    by_pointer_ ? run(context, op) : get(context, op);
  }
  const Getters* getters() const override { return by_pointer_ ? nullptr : &gets; }

 private:
  static void require(int status) {
    if (status != 0) throw Error("NVSHMEM did not start");
  }

  void start() {
    const Watchdog watchdog(timeout_, "starting NVSHMEM");
    const SegmentLock lock(takes_turns_);
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    if (communicator().rank() == 0) require(nvshmemx_get_uniqueid(&id));
    // As bytes, since nvcc 13.0 crashes on a vector of this struct.
    const auto bytes = std::bit_cast<std::array<char, sizeof(id)>>(id);
    id = std::bit_cast<nvshmemx_uniqueid_t>(communicator().broadcast(bytes));
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    require(nvshmemx_set_attr_uniqueid_args(communicator().rank(), communicator().size(), &id,
                                            &attributes));
    require(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes));
    // It may put a failure off until the first allocation.
    require(nvshmemx_init_status() < NVSHMEM_STATUS_IS_INITIALIZED ? 1 : 0);
    communicator().barrier();
  }

  std::shared_ptr<std::byte> allocate_symmetric(Index bytes) {
    const Watchdog watchdog(timeout_, "allocating NVSHMEM's memory");
    void* memory = nvshmem_align(256, bytes);
    if (memory == nullptr) refuse_gpu_bytes(bytes, communicator().context().available_bytes());
    return {static_cast<std::byte*>(memory), [this](std::byte* data) {
              const Watchdog freeing(timeout_, "freeing NVSHMEM's memory");
              if (std::uncaught_exceptions() == 0) nvshmem_free(data);
            }};
  }

  std::shared_ptr<std::byte> allocate(Index bytes, PeerRows& peers) override {
    auto memory = allocate_symmetric(bytes);
    peers.bases.fill(reinterpret_cast<const float*>(memory.get()));
    for (int peer = 0; by_pointer_ && peer < communicator().size(); ++peer) {
      peers.bases.at(peer) = static_cast<const float*>(nvshmem_ptr(memory.get(), peer));
    }
    return memory;
  }

  Timeout timeout_;
  bool takes_turns_;
  bool by_pointer_ = false;
};

std::unique_ptr<Window> open(Communicator& communicator, const Timeout& timeout,
                             NvshmemOptions options) {
  return std::make_unique<NvshmemWindow>(communicator, timeout, options);
}

}  // namespace
}  // namespace vicinal

extern "C" const vicinal::OpenNvshmem vicinal_open = vicinal::open;
