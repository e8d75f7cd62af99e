#include "vicinal/comm/timeout.hpp"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

std::string Timeout::silence_of(const std::vector<int>& ranks) const {
  return fmt::format(
      "rank{} {} did not answer within {:g} s; if the job is only slow, raise --timeout",
      ranks.size() == 1 ? "" : "s", fmt::join(ranks, ", "), seconds);
}

void Timeout::give_up(const std::string& message) const {
  if (on_stuck) on_stuck(message);
  throw Error(message);
}

Watchdog::Watchdog(const Timeout& timeout, std::string_view action)
    : timer_([timeout, what = std::string(action)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        // libstdc++ may answer false to a stop that comes as the wait begins.
        std::condition_variable_any().wait_for(
            lock, stop, std::chrono::duration<double>(timeout.seconds), [] { return false; });
        if (stop.stop_requested() || !timeout.on_stuck) return;
        timeout.on_stuck(
            fmt::format("{} took over {:g} s; if the job is only slow, raise --timeout", what,
                        timeout.seconds));
      }) {}

}  // namespace vicinal
