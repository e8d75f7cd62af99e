// Thread ranks. Processes are tested through the command, in tests/cli.
#include <atomic>
#include <future>

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"

namespace vicinal::test {
namespace {

using Jobs = OnRanks;

TEST_P(Jobs, EveryRankHearsFromAllInOrder) {
  on_ranks(3, [](const SharedCommunicator& ranks) {
    EXPECT_EQ(ranks->all_gather(std::vector{ranks->rank(), 7}), (std::vector{0, 7, 1, 7, 2, 7}));
    EXPECT_EQ(ranks->broadcast(ranks->rank() + 5), 5);
    EXPECT_EQ(ranks->sum(ranks->rank()), 3);
    EXPECT_EQ(ranks->max(ranks->rank()), 2);
    EXPECT_EQ(ranks->min(ranks->rank() + 1), 1);
  });
}

TEST_P(Jobs, AllReduceSumsInTheOrderOfTheRanks) {
  for (const Index count : {1, 5, 1000}) {
    const Tensor expected = blank(1, count);
    for (int rank = 0; rank < 8; ++rank) {
      const std::vector<float> term = values_of(random_matrix(1, count, rank));
      for (Index i = 0; i < count; ++i) expected.data<float>()[i] += term[i];
    }
    on_ranks(8, [&](const SharedCommunicator& ranks) {
      const Tensor values = ranks->context().to_device(random_matrix(1, count, ranks->rank()));
      ranks->all_reduce(values);
      EXPECT_TRUE(same_bits(ranks->context().download(values), expected));
    });
  }
}

TEST_P(Jobs, MessagesReachTheDeviceOfTheNextRank) {
  on_ranks(3, [](const SharedCommunicator& ranks) {
    Context& context = ranks->context();
    const int before = (ranks->rank() + 2) % 3;
    const Tensor mine = context.to_device(random_matrix(1, 64, ranks->rank()));
    const Tensor theirs = context.zeros(DType::float32, {1, 64});
    ranks->post({.sends = {{(ranks->rank() + 1) % 3, mine.storage().data.get(), 256}},
                 .receives = {{before, theirs.storage().data.get(), 256}}})();
    ranks->settle();
    EXPECT_TRUE(same_bits(context.download(theirs), random_matrix(1, 64, before)));
  });
}

TEST_P(Jobs, ARankThatFailsEndsTheJobAndIsNamed) {
  const auto failing_on = [&](int first, int last) {
    return [=, this] {
      on_ranks(4, [=](const SharedCommunicator& ranks) {
        ranks->barrier();
        if (ranks->rank() >= first && ranks->rank() <= last) throw InputError("bad");
        for (;;) ranks->barrier();
      });
    };
  };
  EXPECT_TRUE(refuses(failing_on(2, 2), "rank 2: bad"));
  EXPECT_TRUE(refuses(failing_on(0, 3), "bad"));
  EXPECT_FALSE(refuses(failing_on(0, 3), "rank"));
}

TEST_P(Jobs, ARankThatLeavesEarlyIsNamed) {
  const auto body = [](const SharedCommunicator& ranks) {
    if (ranks->rank() != 1) ranks->barrier();
  };
  EXPECT_TRUE(refuses<Error>([&] { on_ranks(3, body); }, "rank 1 ended"));
}

VICINAL_ON_CPU_AND_GPU(Jobs);

TEST(Timeout, ARankThatHangsIsNamedWhileItStillHangs) {
  std::promise<std::string> told;
  const std::shared_future<std::string> message = told.get_future();
  const Job job(
      {.ranks = 3, .timeout = {1, [&](const std::string& text) { told.set_value(text); }}});
  const auto body = [&](const SharedCommunicator& ranks) {
    if (ranks->rank() == 1) message.wait_for(std::chrono::seconds(60));
    ranks->barrier();
  };
  EXPECT_TRUE(refuses<Error>([&] { job.run(body); }, "rank 1 did not answer within 1 s"));
  EXPECT_EQ(message.wait_for(std::chrono::seconds(0)), std::future_status::ready);
}

TEST(Timeout, AWatchdogSpeaksOnlyIfItsTimeRunsOut) {
  std::promise<std::string> told;
  const auto tell = [&](const std::string& text) { told.set_value(text); };
  {
    const Watchdog quiet({60, tell}, "the quick thing");
  }
  const Watchdog loud({0.01, tell}, "the slow thing");
  auto message = told.get_future();
  ASSERT_EQ(message.wait_for(std::chrono::seconds(60)), std::future_status::ready);
  EXPECT_TRUE(message.get().starts_with("the slow thing took over"));
}

TEST(Watchdogs, SayNothingWhenTheyEndAsTheyStartToWait) {
  std::atomic<int> alarms = 0;
  const Timeout timeout{600, [&](const std::string& /*message*/) { ++alarms; }};
  for (int i = 0; i < 20'000; ++i) {
    const Watchdog watchdog(timeout, "a quick thing");
    const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(5 * i);
    while (std::chrono::steady_clock::now() < end) {
    }
  }
  EXPECT_EQ(alarms, 0);
}

}  // namespace
}  // namespace vicinal::test
