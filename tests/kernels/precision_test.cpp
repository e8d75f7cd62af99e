// 16-bit values are summed in float32 and rounded once.
#include "vicinal/kernels/precision.hpp"

#include <array>

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"
#include "tests/support/workbench.hpp"
#include "vicinal/kernels/adam/adam.hpp"
#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal::test {
namespace {

constexpr std::array half_types{DType::bfloat16, DType::float16};

using In16Bits = OnRanks;

TEST_P(In16Bits, EveryWidthAndReductionMatchesTheReference) {
  const Graph graph = random_graph({.nodes = 50, .edges = 500}, 1);
  for (int turn = 0; const Index width : {1, 3, 8, 9, 31, 32, 41, 64, 100, 128, 256, 602}) {
    for (const Reduce reduce : reductions) {
      expect_aggregation({context(), graph},
                         {reduce, {.chunk_length = 40}, width, half_types.at(turn++ % 2)});
    }
  }
}

TEST_P(In16Bits, EveryStrategyExchangesItsRows) {
  const Graph graph = random_graph({.nodes = 70, .edges = 900}, 2);
  on_shards(graph, 3, [&](const GraphShard& shard) {
    int turn = 0;
    for (const Strategy strategy : {Strategy::direct, Strategy::pipelined, Strategy::bulk}) {
      for (const Index width : {1, 21, 150}) {
        for (const Reduce reduce : {Reduce::gcn, Reduce::mean, Reduce::max}) {
          expect_aggregation(shard, {reduce,
                                     {.chunk_length = 24, .strategy = strategy, .pieces = 3},
                                     width,
                                     half_types.at(turn++ % 2)});
        }
      }
    }
  });
}

TEST_P(In16Bits, AHubOfThirteenThousandDoesNotStall) {
  std::vector<NodeId> sources(13'056);
  for (std::size_t e = 0; e < sources.size(); ++e) sources[e] = static_cast<NodeId>(e % 40);
  const Graph graph = graph_of(40, sources, std::vector<NodeId>(sources.size(), 0));
  const Tensor ones = blank(40, 1);
  std::ranges::fill(ones.span<float>(), 1.0F);
  on_shards(graph, 2, [&](const GraphShard& shard) {
    Context& here = shard.context();
    for (const DType dtype : half_types) {
      for (const auto& [reduce, wanted] : {std::pair{Reduce::sum, 13'056}, {Reduce::mean, 1}}) {
        const Tensor input = here.to_device(convert(shard.take(ones), dtype));
        const Tensor output =
            aggregate_both_ways(shard, {reduce, {.strategy = Strategy::pipelined, .pieces = 7}},
                                input, input)
                .output;
        const Tensor sums = shard.collect(convert(output, DType::float32));
        EXPECT_TRUE(!sums || values_of(sums).front() == static_cast<float>(wanted));
      }
    }
  });
}

TEST_P(In16Bits, ProductsMatchInEveryOrientation) {
  for (int turn = 0; const MatmulSize size :
                     {MatmulSize{1, 1, 1}, {37, 7, 19}, {600, 130, 200}, {21, 47, 5000}}) {
    for (const Transposes transposes : {Transposes{}, {true}, {false, true}, {true, true}}) {
      const DType dtype = half_types.at(turn++ / 3 % 2);
      const auto factor = [&](Index rows, Index columns, bool transposed) {
        return convert(
            random_matrix(transposed ? columns : rows, transposed ? rows : columns, rows + turn),
            dtype);
      };
      const std::array host{factor(size.rows, size.depth, transposes.left),
                            factor(size.depth, size.columns, transposes.right),
                            random_matrix(1, size.columns, 3), blank(size.rows, size.columns)};
      const DType result = transposes.left ? DType::float32 : dtype;
      const std::array here{upload(host[0]), upload(host[1]), upload(host[2]),
                            context().zeros(result, host[3].shape())};
      const auto product = [&](const std::array<Tensor, 4>& at) {
        return Matmul{
            at[0].view(), at[1].view(), at[3].view(), transposes, {.bias = at[2].matrix()}};
      };
      reference::run(product(host));
      plan(context(), product(here), context().allocate(matmul_workspace_bytes(context(), size)))();
      EXPECT_TRUE(close(download(here[3]), host[3], 2 * tolerance_of(result))) << turn;
    }
  }
}

TEST_P(In16Bits, ClassesAreCountedAndScoredWithoutWidening) {
  constexpr Index rows = 70;
  for (const Index classes : {1, 7, 47, 200}) {
    std::vector<std::int32_t> labels(rows);
    std::vector<Part> split(rows);
    for (Index row = 0; row < rows; ++row) {
      labels[row] = static_cast<std::int32_t>(row % classes);
      split[row] = row % 3 == 0 ? Part::valid : Part::train;
    }
    const std::array host{rounded(random_matrix(rows, classes, 1), DType::bfloat16),
                          Tensor::of(labels), Tensor::of(split),
                          Tensor::of(std::vector<float>(rows))};
    const std::array here{upload(convert(host[0], DType::bfloat16)), upload(host[1]),
                          upload(host[2]), upload(host[3])};
    const auto loss = [](const std::array<Tensor, 4>& at) {
      return CrossEntropy{at[0].view(), at[1].data<std::int32_t>(), at[2].data<Part>(),
                          0.1F,         at[3].data<float>(),        at[0].view()};
    };
    const auto counted = [](const std::array<Tensor, 4>& at, const Tensor& counts) {
      return CountCorrect{at[0].view(), at[1].data<std::int32_t>(), at[2].data<Part>(),
                          counts.data<Index>()};
    };
    const Tensor expected = Tensor::of(std::vector<Index>(part_count));
    const Tensor counts = context().zeros(DType::int64, {part_count});
    reference::run(counted(host, expected));
    run(context(), counted(here, counts));
    EXPECT_EQ(values_of<Index>(download(counts)), values_of<Index>(expected)) << classes;

    reference::run(loss(host));
    run(context(), loss(here));
    EXPECT_TRUE(close(download(here[0]), host[0], tolerance_of(DType::bfloat16))) << classes;
    EXPECT_TRUE(close(download(here[3]), host[3])) << classes;

    CrossEntropy mixed = loss(here);
    mixed.gradient.dtype = DType::float16;
    EXPECT_TRUE(refuses([&] { run(context(), mixed); }, "or both bfloat16"));
  }
}

TEST_P(In16Bits, TheLossScaleHalvesOnOverflowAndDoublesWhenCalm) {
  const Tensor state = upload(matrix_of({{8, 0, 0, 0}}));
  const Tensor steps = context().zeros(DType::int64, {1});
  const std::array moments{upload(blank(1, 1)), upload(blank(1, 1)), upload(blank(1, 1))};
  const auto step = [&](float sum) {
    const Tensor gradient = upload(matrix_of({{sum}}));
    auto* scale = reinterpret_cast<LossScale*>(state.data<float>());
    run(context(), Increment{steps.data<Index>(), scale, gradient.data<float>()});
    run(context(), std::vector{AdamUpdate{{.weight_decay = 0, .beta1 = 0},
                                          steps.data<Index>(),
                                          gradient.matrix(),
                                          moments[0].matrix(),
                                          moments[1].matrix(),
                                          moments[2].matrix(),
                                          scale}});
    return std::pair(values_of(download(state)).front(), values_of(download(moments[1])).front());
  };
  EXPECT_EQ(step(INFINITY), std::pair(4.0F, 0.0F));
  EXPECT_EQ(step(NAN), std::pair(2.0F, 0.0F));
  for (int calm = 1; calm < 200; ++calm) ASSERT_EQ(step(6), std::pair(2.0F, 3.0F));
  EXPECT_EQ(step(6), std::pair(4.0F, 3.0F));
  EXPECT_EQ(values_of<Index>(download(steps)).front(), 200);
}

TEST_P(In16Bits, LargeFeaturesAreRoundedOnTheirWayToTheDevice) {
  constexpr Index rows = 700'001;
  const Tensor features = Tensor::host(DType::float32, {rows, 100});
  for (Index i = 0; float& value : features.span<float>()) value = static_cast<float>(i++ % 2039);
  const Tensor back = download(to_device_as(context(), features, DType::float16));
  EXPECT_TRUE(same_bits(convert(back, DType::float32), features));
  features.matrix().row(rows - 1)[99] = -65520;
  EXPECT_TRUE(refuses([&] { to_device_as(context(), features, DType::float16); },
                      "-65520 is too large for float16"));
}

VICINAL_ON_EVERY_TARGET(In16Bits);

}  // namespace
}  // namespace vicinal::test
