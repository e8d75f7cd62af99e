#include "cli/signals.hpp"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace vicinal::cli {
namespace {

std::atomic<int> received = 0;
std::atomic<std::int64_t> first_ms = 0;

void on_signal(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const std::int64_t now_ms = 1000 * now.tv_sec + now.tv_nsec / 1'000'000;
  std::int64_t first = 0;
  if (first_ms.compare_exchange_strong(first, now_ms)) {
    received = number;
  } else if (now_ms - first > 1000) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void defer_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

const char* deferred_signal() {
  return received == 0 ? nullptr : received == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace vicinal::cli
