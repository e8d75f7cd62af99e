#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <vector>

#include "vicinal/comm/timeout.hpp"

namespace vicinal {

/// Where thread ranks meet, and learn that one of them has failed.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size) : states_(size, State::working) {}

  /// Waits for all ranks. After a failure it throws, but only once no rank is at work: one that is
  /// may be reading what this one would free.
  void meet(int rank);
  /// The rank's last call.
  void leave(int rank, const std::exception_ptr& failure);

  /// For the thread that started the ranks: returns when all have left, and meanwhile reports any
  /// that keep the others waiting.
  void supervise(const Timeout& timeout);
  /// The first failure, if there was one. It names its rank unless all ranks met it.
  void rethrow() const;

 private:
  enum class State : std::uint8_t { working, waiting, left };
  using Clock = std::chrono::steady_clock;

  std::vector<int> ranks_that_are(State state) const;
  void stop_working(int rank, State state);

  std::mutex mutex_;
  std::condition_variable released_;
  std::condition_variable ended_;
  std::vector<State> states_;
  std::uint64_t meetings_ = 0;
  Clock::time_point waiting_since_;
  bool broken_ = false;
  std::exception_ptr failure_;
  std::vector<int> failed_;
};

}  // namespace vicinal
