// Sizes at which 32-bit arithmetic wraps. Inputs are pages of zeros that take no memory until they
// are written, with a few values at both ends.
#include <algorithm>
#include <cstdlib>
#include <string>

#include <sys/mman.h>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/aggregator.hpp"

namespace vicinal::test {
namespace {

Tensor untouched_zeros(DType dtype, const Shape& shape) {
  const Layout layout = Layout::contiguous(dtype, shape);
  const Index bytes = layout.bytes();
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw MemoryError("there is no address space for the zeros");
  const auto release = [bytes](std::byte* data) { munmap(data, bytes); };
  return {{{static_cast<std::byte*>(pages), release}, bytes, Device::cpu()}, layout};
}

class Large : public OnDevice {
 protected:
  /// Only a machine that is known beforehand to be small skips: a MemoryError is a failure.
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    // Each test writes one array of under 9 GB. A GPU also holds the input.
    const Index needed = (context().on_gpu() ? 20 : 10) * Index{1'000'000'000};
    const Index free = context().available_bytes();
    if (free >= needed) return;
    const std::string obstacle =
        "this needs " + format_bytes(needed) + ", but only " + format_bytes(free) + " is free";
    if (std::getenv(context().on_gpu() ? "VICINAL_REQUIRE_GPU" : "VICINAL_REQUIRE_ALL")) {
      FAIL() << obstacle;
    }
    GTEST_SKIP() << obstacle;
  }

  Tensor sum(const Graph& graph, const Tensor& features) {
    Aggregator aggregator({context(), graph}, Reduce::sum);
    const Tensor input = context().to_device(features);
    Tensor output = context().empty(features.layout());
    const Executable sums = aggregator.bind(input, output);
    sums.run();
    context().synchronize();
    return output;
  }
};

TEST_P(Large, MoreThanTwoToThe31Values) {
  constexpr NodeId nodes = 8'643'286;
  constexpr Index width = 256;
  const Tensor features = untouched_zeros(DType::float32, {nodes, width});
  const Tensor rows = random_matrix(2, width, 1);
  std::copy_n(rows.matrix().row(0), width, features.matrix().row(1));
  std::copy_n(rows.matrix().row(1), width, features.matrix().row(nodes - 1));

  const Tensor output = sum(graph_of(nodes, {1, nodes - 1}, {nodes - 1, 0}), features);
  EXPECT_TRUE(same_bits(download(output.slice(0, nodes - 1, 1)), rows.slice(0, 0, 1)));
  EXPECT_TRUE(same_bits(download(output.slice(0, 0, 1)), rows.slice(0, 1, 1)));
  EXPECT_TRUE(same_bits(download(output.slice(0, 1, 300'000)), blank(300'000, width)));
}

TEST_P(Large, MoreThanTwoToThe31Edges) {
  constexpr Index nodes = 2050;
  constexpr Index degree = Index{1} << 20;
  const Tensor offsets = Tensor::host(DType::int64, {nodes + 1});
  for (Index node = 0; node <= nodes; ++node) offsets.data<Index>()[node] = node * degree;
  // Every edge comes from node 0, but for each row's last, which comes from the node itself.
  const Tensor indices = untouched_zeros(DType::int32, {nodes * degree});
  const Tensor features = blank(nodes, 1);
  const Tensor expected = blank(nodes, 1);
  for (NodeId node = 0; node < nodes; ++node) {
    indices.data<NodeId>()[(node + 1) * degree - 1] = node;
    features.data<float>()[node] = static_cast<float>(node + 1);
    expected.data<float>()[node] = static_cast<float>(degree + node);
  }
  const Graph graph(Csr{.rows = nodes, .columns = nodes, .offsets = offsets, .indices = indices});
  EXPECT_TRUE(same_bits(download(sum(graph, features)), expected));
}

VICINAL_ON_CPU_AND_GPU(Large);

}  // namespace
}  // namespace vicinal::test
