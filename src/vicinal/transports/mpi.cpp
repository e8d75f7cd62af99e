// Messages between processes, and memory that those on one machine share.
#include <algorithm>
#include <array>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <mpi.h>

#include "vicinal/comm/modules.hpp"
#include "vicinal/comm/staged_window.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/stopwatch.hpp"

namespace vicinal {
namespace {

void check(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error(fmt::format("MPI failed ({}): {}", action, text.data()));
}

/// Freeing is collective, so a rank that is failing leaves all to the end of the job.
bool is_failing() {
  return std::uncaught_exceptions() > 0;
}

class SharedWindow final : public StagedWindow {
 public:
  SharedWindow(Communicator& communicator, Timeout timeout)
      : StagedWindow(communicator), timeout_(std::move(timeout)) {}

 private:
  std::shared_ptr<std::byte> allocate(Index bytes, PeerRows& peers) override {
    require_host_bytes(bytes * communicator().size());
    const Watchdog watchdog(timeout_, "allocating shared memory");
    MPI_Win window = MPI_WIN_NULL;
    void* mine = nullptr;
    check(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                                  static_cast<void*>(&mine), &window),
          "sharing memory; --exchange pipelined needs none");
    for (int peer = 0; peer < communicator().size(); ++peer) {
      MPI_Aint size = 0;
      int unit = 0;
      check(MPI_Win_shared_query(window, peer, &size, &unit,
                                 static_cast<void*>(&peers.bases.at(peer))),
            "finding shared memory");
    }
    return {static_cast<std::byte*>(mine), [window, timeout = timeout_](std::byte*) mutable {
              const Watchdog freeing(timeout, "freeing shared memory");
              if (!is_failing()) MPI_Win_free(&window);
            }};
  }

  Timeout timeout_;
};

class MpiCluster final : public Cluster {
 public:
  explicit MpiCluster(Timeout timeout) : timeout_(std::move(timeout)) {
    const Watchdog watchdog(timeout_, "waiting for all ranks to start MPI");
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "starting");
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "starting");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine),
          "finding the ranks on this machine");
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_size_);
    MPI_Comm_free(&machine);
  }

  ~MpiCluster() override {
    if (is_failing()) return;
    // The others wait here while rank 0 writes the results, however long that takes.
    std::optional<Watchdog> watchdog;
    if (rank_ == 0) watchdog.emplace(timeout_, "waiting for all ranks to end MPI");
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }
  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

  // Any peer may be gone, so nothing is checked, and the wait is short.
  bool echoes_first(std::uint64_t fault) override {
    constexpr int tag = 1;
    constexpr double seconds = 3;
    first_fault_ = fault;
    for (int peer = 1; rank_ == 0 && peer < size_; ++peer) {
      MPI_Isend(&first_fault_, 1, MPI_UINT64_T, peer, tag, MPI_COMM_WORLD, &told_.emplace_back());
    }
    int done = 0;
    if (rank_ != 0) {
      MPI_Irecv(&first_fault_, 1, MPI_UINT64_T, 0, tag, MPI_COMM_WORLD, &told_.emplace_back());
    }
    for (const Stopwatch waited; done == 0 && waited.seconds() < seconds;) {
      MPI_Testall(static_cast<int>(told_.size()), told_.data(), &done, MPI_STATUSES_IGNORE);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return rank_ != 0 && done != 0 && first_fault_ == fault;
  }

  std::unique_ptr<Window> make_shared_window(Communicator& communicator) override {
    return std::make_unique<SharedWindow>(communicator, timeout_);
  }

  Work post(const Messages& messages) override {
    Pending pending;
    const auto start = [&](const Message& message, auto function) {
      constexpr Index longest = Index{1} << 30;  // MPI counts in int
      for (Index done = 0; done < message.bytes; done += longest) {
        pending.peers.push_back(message.peer);
        check(
            function(message.data + done, static_cast<int>(std::min(longest, message.bytes - done)),
                     MPI_BYTE, message.peer, 0, MPI_COMM_WORLD, &pending.requests.emplace_back()),
            "posting a message");
      }
    };
    for (const Message& message : messages.receives) start(message, MPI_Irecv);
    for (const Message& message : messages.sends) start(message, MPI_Isend);
    return [this, pending]() mutable { wait(pending); };
  }

 private:
  struct Pending {
    std::vector<MPI_Request> requests;
    std::vector<int> peers;
  };

  void wait(Pending& pending) const {
    double waited = 0;
    for (Stopwatch turn;; std::this_thread::yield()) {
      std::vector<int> silent;
      for (std::size_t i = 0; i < pending.peers.size(); ++i) {
        int done = 0;
        if (MPI_Test(&pending.requests[i], &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
          timeout_.give_up(fmt::format("the connection to rank {} has failed", pending.peers[i]));
        }
        if (done == 0) silent.push_back(pending.peers[i]);
      }
      if (silent.empty()) return;
      // A long turn means that this process was itself stopped, which is no fault of the others.
      waited += std::min(std::exchange(turn, {}).seconds(), 0.5);
      if (waited < timeout_.seconds) continue;
      std::ranges::sort(silent);
      silent.erase(std::unique(silent.begin(), silent.end()), silent.end());
      timeout_.give_up(timeout_.silence_of(silent));
    }
  }

  Timeout timeout_;
  int rank_ = 0;
  int size_ = 0;
  int local_rank_ = 0;
  int local_size_ = 0;
  std::uint64_t first_fault_ = 0;
  std::vector<MPI_Request> told_;
};

std::unique_ptr<Cluster> open(const Timeout& timeout) {
  return std::make_unique<MpiCluster>(timeout);
}

}  // namespace
}  // namespace vicinal

extern "C" const vicinal::OpenMpi vicinal_open = vicinal::open;
