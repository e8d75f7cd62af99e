#include "cli/signals.hpp"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <mutex>
#include <string>

#include <fmt/format.h>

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

/// Empty if the address lies in no file. A line is START-END, four more fields, and the path.
std::string file_mapped_at(const void* address) {
  std::ifstream maps("/proc/self/maps");
  const auto wanted = reinterpret_cast<std::uintptr_t>(address);
  for (std::string line; std::getline(maps, line);) {
    std::size_t dash = 0;
    const bool holds_it = std::stoull(line, &dash, 16) <= wanted &&
                          wanted < std::stoull(line.substr(dash + 1), nullptr, 16);
    if (holds_it && line.find('/') != std::string::npos) return line.substr(line.find('/'));
  }
  return {};
}

/// A read raises it, so the thread holds no lock of the allocator's. Others may follow it here.
void on_lost_page(int number, siginfo_t* fault, void* /*context*/) {
  static std::mutex first;
  const std::scoped_lock lock(first);
  const std::string path = file_mapped_at(fault->si_addr);
  if (path.empty()) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  fmt::print(stderr,
             "vicinal: {}: it shrank, or could not be read, while it was in use; leave it as it is "
             "until the command ends\n",
             path);
  std::_Exit(1);
}

}  // namespace

void explain_lost_pages() {
  struct sigaction action{};
  action.sa_sigaction = on_lost_page;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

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
