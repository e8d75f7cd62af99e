// Messages between processes, and memory that those on one machine share.
#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <numeric>
#include <optional>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <mpi.h>

#include "vicinal/comm/modules.hpp"
#include "vicinal/comm/process_window.hpp"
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

class SharedWindow final : public ProcessWindow {
 public:
  SharedWindow(Communicator& communicator, MPI_Comm world, Timeout timeout)
      : ProcessWindow(communicator), world_(world), timeout_(std::move(timeout)) {}

 private:
  std::shared_ptr<std::byte> allocate(Index bytes, PeerRows& peers) override {
    require_host_bytes(bytes * communicator().size());
    // Beyond its size, a page would end the process at its first use.
    std::error_code error;
    const auto room = std::filesystem::space("/dev/shm", error).available;
    const Index free =
        communicator().min(error ? std::numeric_limits<Index>::max() : static_cast<Index>(room));
    if (bytes * communicator().size() > free) {
      throw MemoryError(
          fmt::format("the ranks need {} of /dev/shm, which has {} free; give it more, as with "
                      "Docker's --shm-size, or use --exchange pipelined",
                      format_bytes(bytes * communicator().size()), format_bytes(free)));
    }
    const Watchdog watchdog(timeout_, "allocating shared memory");
    MPI_Win window = MPI_WIN_NULL;
    void* mine = nullptr;
    constexpr Index line = 64;  // MPI aligns to 8 bytes only
    check(MPI_Win_allocate_shared(bytes + line, 1, MPI_INFO_NULL, world_, static_cast<void*>(&mine),
                                  &window),
          "sharing memory; --exchange pipelined needs none");
    for (int peer = 0; peer < communicator().size(); ++peer) {
      MPI_Aint size = 0;
      int unit = 0;
      void* base = nullptr;
      check(MPI_Win_shared_query(window, peer, &size, &unit, static_cast<void*>(&base)),
            "finding shared memory");
      auto space = static_cast<std::size_t>(size);
      peers.bases.at(peer) = static_cast<float*>(std::align(line, bytes, base, space));
      if (peer == communicator().rank()) mine = base;
    }
    return {static_cast<std::byte*>(mine), [window, timeout = timeout_](std::byte*) mutable {
              const Watchdog freeing(timeout, "freeing shared memory");
              if (!is_failing()) MPI_Win_free(&window);
            }};
  }

  MPI_Comm world_;
  Timeout timeout_;
};

class MpiCluster final : public Cluster {
 public:
  explicit MpiCluster(Timeout timeout) : timeout_(std::move(timeout)) {
    const Watchdog watchdog(timeout_, "waiting for all ranks to start MPI");
    start_unless_started();
    // So that its messages never meet a caller's own.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &world_), "starting");
    check(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN), "starting");
    MPI_Comm_rank(world_, &rank_);
    MPI_Comm_size(world_, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(world_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine),
          "finding the ranks on this machine");
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_size_);
    MPI_Comm_free(&machine);
  }

  ~MpiCluster() override {
    if (is_failing() || !ends_mpi_) return;
    // The others wait here while rank 0 writes the results, however long that takes.
    std::optional<Watchdog> watchdog;
    if (rank_ == 0) watchdog.emplace(timeout_, "waiting for all ranks to end MPI");
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }
  void abort(int status) override { MPI_Abort(world_, status); }

  // Any peer may be gone, so nothing is checked, and the wait is short. The lowest rank that has
  // failed by then reports, and tells those that fail later that it has.
  bool reports_failure() override {
    constexpr double seconds = 2;
    tell_all(failed_tag);
    for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      for (int peer = 0; peer < size_; ++peer) {
        if (has_told(peer, reported_tag) || (peer < rank_ && has_told(peer, failed_tag))) {
          return false;
        }
      }
      if (waited.seconds() > (rank_ == 0 ? 0.05 : seconds)) break;
    }
    tell_all(reported_tag);
    return true;
  }

  std::unique_ptr<Window> make_shared_window(Communicator& communicator) override {
    return std::make_unique<SharedWindow>(communicator, world_, timeout_);
  }

  Work post(const Messages& messages) override {
    Pending pending;
    const auto start = [&](const Message& message, auto function) {
      constexpr Index longest = Index{1} << 30;  // MPI counts in int
      for (Index done = 0; done < message.bytes; done += longest) {
        pending.peers.push_back(message.peer);
        check(
            function(message.data + done, static_cast<int>(std::min(longest, message.bytes - done)),
                     MPI_BYTE, message.peer, 0, world_, &pending.requests.emplace_back()),
            "posting a message");
      }
    };
    for (const Message& message : messages.receives) start(message, MPI_Irecv);
    for (const Message& message : messages.sends) start(message, MPI_Isend);
    return [this, pending]() mutable { wait(pending); };
  }

 private:
  static constexpr int failed_tag = 1;
  static constexpr int reported_tag = 2;
  static constexpr int present_tag = 3;

  void start_unless_started() {
    int is_started = 0;
    int has_ended = 0;
    MPI_Initialized(&is_started);
    MPI_Finalized(&has_ended);
    if (has_ended != 0) {
      throw Error(
          "MPI has ended in this process, and cannot start again; keep one Job for all runs");
    }
    ends_mpi_ = is_started == 0;
    int level = 0;
    check(ends_mpi_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level)
                    : MPI_Query_thread(&level),
          "starting");
    if (level < MPI_THREAD_FUNNELED) {
      throw Error(
          "MPI was started for a single thread; start it with MPI_Init_thread and "
          "MPI_THREAD_FUNNELED");
    }
  }

  void tell_all(int tag) {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) MPI_Isend(nullptr, 0, MPI_BYTE, peer, tag, world_, &told_.emplace_back());
    }
  }

  bool has_told(int peer, int tag) const {
    int is_there = 0;
    MPI_Iprobe(peer, tag, world_, &is_there, MPI_STATUS_IGNORE);
    return is_there != 0;
  }

  struct Pending {
    std::vector<MPI_Request> requests;
    std::vector<int> peers;
  };

  void wait(Pending& pending) {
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
      if (waited > 0.1 && has_told(MPI_ANY_SOURCE, present_tag)) say_present();
      if (waited >= timeout_.seconds) timeout_.give_up(timeout_.silence_of(call_roll(silent)));
    }
  }

  void say_present() {
    if (!std::exchange(has_said_present_, true)) tell_all(present_tag);
  }

  /// A `silent` rank may itself be waiting for another, so this gives those that wait for none.
  std::vector<int> call_roll(const std::vector<int>& silent) {
    say_present();
    std::vector<int> absent(size_);
    std::iota(absent.begin(), absent.end(), 0);
    for (const Stopwatch waited; absent.size() > 1 && waited.seconds() < timeout_.seconds / 2;
         std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      std::erase_if(absent, [&](int peer) { return peer == rank_ || has_told(peer, present_tag); });
    }
    return absent.empty() ? std::vector{silent.front()} : absent;
  }

  Timeout timeout_;
  MPI_Comm world_ = MPI_COMM_NULL;
  bool ends_mpi_ = false;
  bool has_said_present_ = false;
  int rank_ = 0;
  int size_ = 0;
  int local_rank_ = 0;
  int local_size_ = 0;
  std::vector<MPI_Request> told_;
};

std::unique_ptr<Cluster> open(const Timeout& timeout) {
  return std::make_unique<MpiCluster>(timeout);
}

}  // namespace
}  // namespace vicinal

extern "C" const vicinal::OpenMpi vicinal_open = vicinal::open;
