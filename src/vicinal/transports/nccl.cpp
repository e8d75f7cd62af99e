// Messages and sums between GPUs.
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <nccl.h>

#include "vicinal/comm/modules.hpp"
#include "vicinal/core/cuda.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/stopwatch.hpp"

namespace vicinal {
namespace {

void check(ncclResult_t status, const char* action) {
  if (status == ncclSuccess) return;
  throw Error(fmt::format("NCCL failed ({}): {}; NCCL_DEBUG=WARN says more", action,
                          ncclGetErrorString(status)));
}

class NcclChannel final : public Channel {
 public:
  NcclChannel(Communicator& communicator, Timeout timeout)
      : communicator_(&communicator), timeout_(std::move(timeout)) {
    ncclUniqueId id{};
    if (communicator.rank() == 0) check(ncclGetUniqueId(&id), "starting");
    id = communicator.broadcast(id);
    const Watchdog watchdog(timeout_, "starting NCCL");
    check(ncclCommInitRank(&nccl_, communicator.size(), id, communicator.rank()), "starting");
  }

  ~NcclChannel() override {
    // After a failure, the others may never come to take their leave.
    if (nccl_ == nullptr || std::uncaught_exceptions() > 0) return;
    const Watchdog watchdog(timeout_, "ending NCCL");
    ncclCommDestroy(nccl_);
  }

  void post(const Messages& messages) override {
    launch([&](cudaStream_t stream) {
      check(ncclGroupStart(), "posting");
      for (const Message& to : messages.sends) {
        check(ncclSend(to.data, to.bytes, ncclInt8, to.peer, nccl_, stream), "sending");
      }
      for (const Message& from : messages.receives) {
        check(ncclRecv(from.data, from.bytes, ncclInt8, from.peer, nccl_, stream), "receiving");
      }
      check(ncclGroupEnd(), "posting");
    });
  }

  void all_reduce(float* values, Index count) override {
    launch([&](cudaStream_t stream) {
      check(ncclAllReduce(values, values, count, ncclFloat, ncclSum, nccl_, stream), "summing");
    });
  }

  void settle() override {
    round_.reset();
    // A round that fails may still end, so its status is asked for after it too.
    for (const Stopwatch waiting;; std::this_thread::yield()) {
      const bool is_idle = communicator_->context().backend().is_idle();
      ncclResult_t status = ncclSuccess;
      check(ncclCommGetAsyncError(nccl_, &status), "waiting");
      if (status != ncclSuccess) {
        give_up(fmt::format("NCCL failed ({}: {})", ncclGetErrorString(status),
                            ncclGetLastError(nccl_)));
      }
      if (is_idle) return;
      if (waiting.seconds() <= timeout_.seconds) continue;
      communicator_->barrier();  // which names the rank that has gone, if one has
      give_up(fmt::format("NCCL did not finish within {:g} s", timeout_.seconds));
    }
  }

 private:
  /// Its kernels would spin for ever, and keep the process from ending.
  [[noreturn]] void give_up(const std::string& cause) {
    {
      const Watchdog watchdog(timeout_, cause + ", and ending it");
      ncclCommAbort(std::exchange(nccl_, nullptr));
    }
    timeout_.give_up(cause + "; NCCL_DEBUG=WARN says more");
  }

  /// NCCL connects two ranks at their first message, and waits on the host until both are there.
  void launch(const auto& enqueue) {
    if (!round_) {
      communicator_->barrier();
      round_.emplace(timeout_, "connecting the ranks with NCCL");
    }
    enqueue(cuda::stream(communicator_->context()));
  }

  Communicator* communicator_;
  Timeout timeout_;
  ncclComm_t nccl_ = nullptr;
  std::optional<Watchdog> round_;  ///< from a round's first call until it is settled
};

std::unique_ptr<Channel> open(Communicator& communicator, const Timeout& timeout) {
  return std::make_unique<NcclChannel>(communicator, timeout);
}

}  // namespace
}  // namespace vicinal

extern "C" const vicinal::OpenNccl vicinal_open = vicinal::open;
