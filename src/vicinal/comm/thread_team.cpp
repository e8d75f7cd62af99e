#include "vicinal/comm/thread_team.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

std::vector<int> ThreadTeam::ranks_that_are(State state) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(states_); ++rank) {
    if (states_[rank] == state) ranks.push_back(rank);
  }
  return ranks;
}

void ThreadTeam::stop_working(int rank, State state) {
  const auto working = std::ranges::count(states_, State::working);
  if (working == std::ssize(states_)) waiting_since_ = Clock::now();
  states_[rank] = state;
  if (working > 1) return;

  const std::vector<int> gone = ranks_that_are(State::left);
  if (!failure_ && !gone.empty() && gone.size() < states_.size()) {
    failure_ = std::make_exception_ptr(
        Error(fmt::format("rank {} ended while others were waiting for it", gone.front())));
  }
  broken_ = failure_ != nullptr;
  std::ranges::replace(states_, State::waiting, State::working);
  ++meetings_;
  released_.notify_all();
  if (gone.size() == states_.size()) ended_.notify_all();
}

void ThreadTeam::meet(int rank) {
  std::unique_lock lock(mutex_);
  const std::uint64_t meeting = meetings_;
  stop_working(rank, State::waiting);
  released_.wait(lock, [&] { return meetings_ != meeting; });
  if (broken_) throw Error("another rank has failed");
}

void ThreadTeam::leave(int rank, const std::exception_ptr& failure) {
  const std::scoped_lock lock(mutex_);
  if (failure && !broken_) {
    if (!failure_) failure_ = failure;
    failed_.push_back(rank);
  }
  stop_working(rank, State::left);
}

void ThreadTeam::supervise(const Timeout& timeout) {
  const std::chrono::duration<double> limit(timeout.seconds);
  std::unique_lock lock(mutex_);
  bool reported = false;
  while (ranks_that_are(State::left).size() < states_.size()) {
    ended_.wait_for(lock, std::min(limit / 10, decltype(limit)(1)));
    const std::vector<int> late = ranks_that_are(State::working);
    if (reported || late.empty() || late.size() == states_.size() ||
        Clock::now() - waiting_since_ < limit) {
      continue;
    }
    reported = true;
    const std::string message = timeout.silence_of(late);
    if (!failure_) failure_ = std::make_exception_ptr(Error(message));
    lock.unlock();
    if (timeout.on_stuck) timeout.on_stuck(message);
    lock.lock();
  }
}

void ThreadTeam::rethrow() const {
  if (!failure_) return;
  if (failed_.empty() || failed_.size() == states_.size()) std::rethrow_exception(failure_);
  const auto named = [&](const Error& error) {
    return fmt::format("rank {}: {}", failed_.front(), error.what());
  };
  try {
    std::rethrow_exception(failure_);
  } catch (const InputError& error) {
    throw InputError(named(error));
  } catch (const MemoryError& error) {
    throw MemoryError(named(error));
  } catch (const Error& error) {
    throw Error(named(error));
  }
}

}  // namespace vicinal
