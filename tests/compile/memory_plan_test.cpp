#include "vicinal/compile/memory_plan.hpp"

#include <gtest/gtest.h>

#include "vicinal/core/random.hpp"

namespace vicinal::test {
namespace {

TEST(MemoryPlan, AChainNeedsTwoBuffers) {
  EXPECT_EQ(plan_memory({{1024, 0, 1}, {1024, 1, 2}, {1024, 2, 3}, {1024, 3, 4}}).bytes, 2048);
}

TEST(MemoryPlan, BuffersThatLiveTogetherNeverOverlap) {
  for (int seed = 0; seed < 100; ++seed) {
    std::vector<Lifetime> buffers;
    for (int i = 0; i < 30; ++i) {
      const RandomKey key = RandomKey(seed)[i];
      const Index first = key[0].below(20);
      buffers.push_back({key[1].below(3000), first, first + key[2].below(6)});
    }
    const MemoryPlan plan = plan_memory(buffers);
    const auto end = [&](std::size_t i) { return plan.offsets[i] + buffers[i].bytes; };
    for (std::size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % MemoryPlan::alignment, 0);
      ASSERT_LE(end(a), plan.bytes);
      for (std::size_t b = 0; b < a; ++b) {
        ASSERT_TRUE(buffers[a].last < buffers[b].first || buffers[b].last < buffers[a].first ||
                    end(a) <= plan.offsets[b] || end(b) <= plan.offsets[a])
            << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace vicinal::test
