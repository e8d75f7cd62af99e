#include "vicinal/halo/exchange.hpp"

#include <algorithm>

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/halo/partition.hpp"

namespace vicinal::test {
namespace {

using Exchanges = OnRanks;

/// Rank r has 10 r rows, and needs a random third of everyone else's.
std::vector<RemoteRow> random_halo(const Communicator& ranks) {
  std::vector<RemoteRow> needed;
  for (int step = 1; step < ranks.size(); ++step) {
    const int owner = (ranks.rank() + step) % ranks.size();
    for (NodeId row = 0; row < 10 * owner; ++row) {
      if (RandomKey(ranks.rank())[owner][row].below(3) == 0) needed.push_back({owner, row});
    }
  }
  return needed;
}

TEST_P(Exchanges, EachNeededRowArrivesOnceInItsPiece) {
  constexpr Index width = 13;
  on_ranks(4, [&](const SharedCommunicator& ranks) {
    Context& context = ranks->context();
    const auto rows_of_rank = [](int rank) { return random_matrix(Index{10} * rank, width, rank); };
    const auto halo =
        std::make_shared<const HaloPlan>(ranks, 10 * ranks->rank(), random_halo(*ranks));
    const Tensor mine = context.to_device(rows_of_rank(ranks->rank()));
    const Tensor expected = blank(halo->rows(), width);
    for (Index i = 0; const RemoteRow from : halo->needed()) {
      std::copy_n(rows_of_rank(from.owner).matrix().row(from.row), width,
                  expected.matrix().row(i++));
    }

    for (const ExchangeOptions options :
         {ExchangeOptions{1, false}, {5, false}, {1, true}, {5, true}, {64, true}}) {
      const Exchange exchange(halo, options);
      const Storage workspace = context.allocate(exchange.workspace_bytes(width));
      const Tensor arrived = context.zeros(DType::float32, expected.shape());
      Index next = 0;
      const auto keep = [&](Index /*piece*/, ConstMatrix rows) {
        const Index offset = reinterpret_cast<const std::byte*>(rows.data) - workspace.data.get();
        const Tensor piece(workspace.from(offset),
                           {DType::float32, {rows.rows, width}, {rows.stride, 1}});
        context.queue_copy(arrived.slice(0, next, rows.rows), piece);
        next += rows.rows;
      };
      exchange.run(mine.matrix(), workspace, {.use = keep});
      EXPECT_TRUE(same_bits(context.download(arrived), expected)) << options.pieces << " pieces";
    }
  });
}

VICINAL_ON_CPU_AND_GPU(Exchanges);

TEST(Partition, AnOrderMustHoldEachItemOnce) {
  const Partition partition(Tensor::of(std::vector<NodeId>{2, 0, 1}), {0, 1, 1, 3});
  EXPECT_EQ(values_of<NodeId>(partition.items_of(2)), (std::vector<NodeId>{0, 1}));
  EXPECT_EQ(partition.size(1), 0);
  EXPECT_EQ(partition.places()[2], 0);
  EXPECT_TRUE(refuses([] { Partition(Tensor::of(std::vector<NodeId>{1, 1}), {0, 2}); }, "once"));
}

}  // namespace
}  // namespace vicinal::test
