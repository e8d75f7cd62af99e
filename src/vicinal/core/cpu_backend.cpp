#include <cstring>
#include <fstream>

#include <unistd.h>

#include "vicinal/core/backend.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/core/stopwatch.hpp"

namespace vicinal {
namespace {

constexpr Index block_bytes = Index{1} << 21;

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const auto colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

Index l2_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  return Index{1} << 20;
}

class CpuBackend final : public Backend {
 public:
  DeviceInfo info() const override {
    static const DeviceInfo known{.name = processor_name(), .cache_bytes = l2_bytes()};
    return known;
  }

  std::shared_ptr<std::byte> allocate(Index bytes) override { return allocate_host(bytes); }

  void copy(const RowCopy& copy) override {
    if (copy.rows == 1) {
      return parallel_blocks(copy.bytes, block_bytes, [&](Index begin, Index end) {
        std::memcpy(copy.to + begin, copy.from + begin, end - begin);
      });
    }
    if (copy.bytes == 0) return;
    parallel_for(copy.rows, ceil_div(block_bytes, copy.bytes), [&](Index row) {
      std::memcpy(copy.to + row * copy.to_stride, copy.from + row * copy.from_stride, copy.bytes);
    });
  }

  void fill(std::byte* data, Index bytes, std::byte value) override {
    parallel_blocks(bytes, block_bytes, [&](Index begin, Index end) {
      std::memset(data + begin, static_cast<int>(value), end - begin);
    });
  }

  void synchronize() override {}

  Index free_bytes() const override { return available_host_bytes(); }

  Work record(const std::vector<GraphNode>& nodes) override {
    return [nodes] {
      for (const GraphNode& node : nodes) node.work();
    };
  }

  double time_ms(const Work& work) override {
    const Stopwatch watch;
    work();
    return watch.milliseconds();
  }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() {
  return std::make_unique<CpuBackend>();
}

}  // namespace vicinal
