#include "vicinal/core/host_memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>
#include <string_view>

#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

constexpr Index cache_line = 64;
constexpr Index huge_page = Index{2} << 20;
// Reading /proc for every small allocation would cost more than the allocation.
constexpr Index smallest_checked = Index{16} << 20;

/// The number after `key` in a file of words, or the file's first word if `key` is empty.
std::optional<Index> read_number(const char* path, std::string_view key = {}) {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  Index number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

[[noreturn]] void refuse(Index bytes, const std::string& limit) {
  throw MemoryError(
      fmt::format("the job needs another {} of host memory, but {}; use a smaller graph or model, "
                  "or a machine with more memory",
                  format_bytes(bytes), limit));
}

}  // namespace

std::string format_bytes(Index bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"kB", "MB", "GB"}) {
    amount /= 1000;
    if (amount < 1000) return fmt::format("{:.1f} {}", amount, unit);
  }
  return fmt::format("{:.1f} TB", amount / 1000);
}

Index host_capacity_bytes() {
  const Index all = read_number("/proc/meminfo", "MemTotal:").value_or(0) * 1024;
  return std::min(all, read_number("/sys/fs/cgroup/memory.max").value_or(all));
}

Index available_host_bytes() {
  Index available = std::numeric_limits<Index>::max();
  if (const auto kilobytes = read_number("/proc/meminfo", "MemAvailable:")) {
    available = (*kilobytes + read_number("/proc/meminfo", "SwapFree:").value_or(0)) * 1024;
  }
  if (const auto limit = read_number("/sys/fs/cgroup/memory.max")) {
    const Index used = read_number("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
    available = std::min(available, std::max<Index>(*limit - used, 0));
  }
  // Batch systems state a job's memory this way, and enforce it by other means.
  if (rlimit limit{}; getrlimit(RLIMIT_RSS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    available = static_cast<Index>(std::min<rlim_t>(available, limit.rlim_cur));
  }
  return available;
}

void require_host_bytes(Index bytes) {
  if (bytes < smallest_checked) return;
  const Index available = available_host_bytes();
  if (bytes > available) refuse(bytes, fmt::format("only {} is free", format_bytes(available)));
}

void refuse_gpu_bytes(Index bytes, Index free) {
  throw MemoryError(
      fmt::format("the job needs another {} of GPU memory, but only {} is free; spread it "
                  "over more GPUs with --ranks, or use a smaller model or --device cpu",
                  format_bytes(bytes), format_bytes(free)));
}

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::shared_ptr<std::byte> allocate_host(Index bytes) {
  require_host_bytes(bytes);
  const bool large = bytes >= 2 * huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? huge_page : cache_line, std::max<Index>(bytes, 1)) != 0) {
    refuse(bytes, "the system refused it");
  }
#ifdef MADV_HUGEPAGE
  // Gathering rows at random misses the TLB on nearly every row with small pages.
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); }};
}

std::shared_ptr<std::byte> allocate_pages(Index bytes, [[maybe_unused]] Pages pages) {
  constexpr Index least_mapped = Index{128} << 10;
  if (bytes < least_mapped) return allocate_host(bytes);
  require_host_bytes(bytes);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) refuse(bytes, "the system refused it");
#ifdef MADV_NOHUGEPAGE
  madvise(memory, bytes, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), [bytes](std::byte* data) { munmap(data, bytes); }};
}

}  // namespace vicinal
