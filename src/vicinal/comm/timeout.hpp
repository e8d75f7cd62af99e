// No wait for another rank is endless.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace vicinal {

struct Timeout {
  double seconds = 600;
  /// Told why the job cannot go on, perhaps on another thread. A thread or a GPU that is stuck
  /// cannot be stopped, so a program should end its process here.
  std::function<void(const std::string& message)> on_stuck = {};

  /// "rank 2 did not answer within ...".
  std::string silence_of(const std::vector<int>& ranks) const;
  /// Tells `on_stuck`, and throws an Error if that returns.
  [[noreturn]] void give_up(const std::string& message) const;
};

/// Tells `on_stuck` if it lives past the time-out. For library calls that have none of their own.
class Watchdog {
 public:
  Watchdog(const Timeout& timeout, std::string_view action);

 private:
  std::jthread timer_;
};

}  // namespace vicinal
