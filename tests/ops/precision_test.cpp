// Narrow values are summed in float32 and rounded once.
#include "vicinal/ops/precision.hpp"

#include <array>

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/ops/adam/adam.hpp"
#include "vicinal/ops/aggregate/aggregate.hpp"
#include "vicinal/ops/loss/loss.hpp"
#include "vicinal/ops/matmul/matmul.hpp"

namespace vicinal::test {
namespace {

constexpr std::array narrow_types{DType::bfloat16, DType::float16};

class Narrowly : public OnRanks {
 protected:
  static void expect_reference(const GraphShare& share, const Graph& graph,
                               const AggregateOptions& options, DType dtype) {
    SCOPED_TRACE(testing::Message()
                 << name_of(options.reduce) << ", " << name_of(options.tuning.strategy)
                 << ", width " << options.width << ", " << name_of(dtype));
    Context& context = share.context();
    const Index width = options.width;
    const Tensor input = rounded(random_matrix(graph.nodes(), width, 1), dtype);
    const Tensor gradient = rounded(random_matrix(graph.nodes(), width, 2), dtype);
    const std::array here{context.to_device(convert(share.take(input), dtype)),
                          context.to_device(convert(share.take(gradient), dtype)),
                          context.zeros(dtype, {share.nodes(), width}),
                          context.zeros(dtype, {share.nodes(), width})};
    const AggregatePlan plan(share, options);
    const Storage workspace = context.allocate(std::max(
        plan.forward_workspace_bytes(width, dtype), plan.backward_workspace_bytes(width, dtype)));
    plan.forward({here[0].view(), here[2].view()}, workspace);
    plan.backward({here[1].view(), here[3].view(), here[0].view(), here[2].view()}, workspace);

    const Tensor expected = blank(graph.nodes(), width);
    reference::run(graph, options.reduce, Aggregate{input.view(), expected.view()});
    EXPECT_TRUE(close(context.download(here[2]), share.take(expected), tolerance_of(dtype)));
    reference::run(graph, options.reduce,
                   AggregateGradient{gradient.view(), expected.view(), input.view()});
    EXPECT_TRUE(close(context.download(here[3]), share.take(expected), tolerance_of(dtype)));
  }
};

TEST_P(Narrowly, EveryWidthAndReductionMatchesTheReference) {
  const Graph graph = random_graph({.nodes = 50, .edges = 500}, 1);
  for (int turn = 0; const Index width : {1, 3, 8, 9, 31, 32, 41, 64, 100, 128, 256, 602}) {
    for (const Reduce reduce : reductions) {
      expect_reference({context(), graph}, graph,
                       {.reduce = reduce, .tuning = {.chunk_length = 40}, .width = width},
                       narrow_types.at(turn++ % 2));
    }
  }
}

TEST_P(Narrowly, EveryStrategyExchangesNarrowRows) {
  const Graph graph = random_graph({.nodes = 70, .edges = 900}, 2);
  on_shares(graph, 3, [&](const GraphShare& share) {
    int turn = 0;
    for (const Strategy strategy : {Strategy::direct, Strategy::pipelined, Strategy::bulk}) {
      for (const Index width : {1, 21, 150}) {
        for (const Reduce reduce : {Reduce::gcn, Reduce::mean, Reduce::max}) {
          expect_reference(share, graph,
                           {.reduce = reduce,
                            .tuning = {.chunk_length = 24, .strategy = strategy, .pieces = 3},
                            .width = width},
                           narrow_types.at(turn++ % 2));
        }
      }
    }
  });
}

TEST_P(Narrowly, AHubOfThirteenThousandDoesNotStall) {
  std::vector<NodeId> sources(13'056);
  for (std::size_t e = 0; e < sources.size(); ++e) sources[e] = static_cast<NodeId>(e % 40);
  const Graph graph = graph_of(40, sources, std::vector<NodeId>(sources.size(), 0));
  const Tensor ones = blank(40, 1);
  std::ranges::fill(ones.span<float>(), 1.0F);
  on_shares(graph, 2, [&](const GraphShare& share) {
    Context& here = share.context();
    for (const DType dtype : narrow_types) {
      for (const auto& [reduce, wanted] : {std::pair{Reduce::sum, 13'056}, {Reduce::mean, 1}}) {
        const AggregatePlan plan(
            share, {.reduce = reduce, .tuning = {.strategy = Strategy::pipelined, .pieces = 7}});
        const Tensor input = here.to_device(convert(share.take(ones), dtype));
        const Tensor output = here.zeros(dtype, input.shape());
        plan.forward({input.view(), output.view()},
                     here.allocate(plan.forward_workspace_bytes(1, dtype)));
        const Tensor sums = share.collect(convert(here.download(output), DType::float32));
        EXPECT_TRUE(!sums || values_of(sums).front() == static_cast<float>(wanted));
      }
    }
  });
}

TEST_P(Narrowly, AStridedViewGivesTheBitsOfItsCopy) {
  const AggregatePlan plan(context(),
                           random_graph({.nodes = 90, .edges = 2000, .weighted = true}, 2));
  const Tensor input = convert(random_matrix(90, 22, 3), DType::bfloat16);
  const auto sums = [&](const Tensor& here) {
    const Tensor output = context().zeros(DType::bfloat16, {90, 22});
    plan.forward({here.view(), output.view()},
                 context().allocate(plan.forward_workspace_bytes(22, DType::bfloat16)));
    return download(output);
  };
  EXPECT_TRUE(same_bits(sums(upload_strided(input)), sums(upload(input))));
}

TEST_P(Narrowly, ProductsMatchInEveryOrientation) {
  for (int turn = 0; const MatmulSize size :
                     {MatmulSize{1, 1, 1}, {37, 7, 19}, {600, 130, 200}, {21, 47, 5000}}) {
    for (const Transposes transposes : {Transposes{}, {true}, {false, true}, {true, true}}) {
      const DType dtype = narrow_types.at(turn++ / 3 % 2);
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

TEST_P(Narrowly, ClassesAreCountedAndScoredWithoutWidening) {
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

TEST_P(Narrowly, TheLossScaleHalvesOnOverflowAndDoublesWhenCalm) {
  const Tensor state = upload(matrix_of({{8, 0, 0, 0}}));
  const Tensor steps = context().zeros(DType::int64, {1});
  const std::array moments{upload(blank(1, 1)), upload(blank(1, 1)), upload(blank(1, 1))};
  const auto step = [&](float sum) {
    const Tensor gradient = upload(matrix_of({{sum}}));
    auto* scale = reinterpret_cast<LossScale*>(state.data<float>());
    run(context(), Increment{steps.data<Index>(), scale, gradient.data<float>()});
    run(context(), AdamUpdate{{.weight_decay = 0, .beta1 = 0},
                              steps.data<Index>(),
                              gradient.matrix(),
                              moments[0].matrix(),
                              moments[1].matrix(),
                              moments[2].matrix(),
                              scale});
    return std::pair(values_of(download(state)).front(), values_of(download(moments[1])).front());
  };
  EXPECT_EQ(step(INFINITY), std::pair(4.0F, 0.0F));
  EXPECT_EQ(step(NAN), std::pair(2.0F, 0.0F));
  for (int calm = 1; calm < 200; ++calm) ASSERT_EQ(step(6), std::pair(2.0F, 3.0F));
  EXPECT_EQ(step(6), std::pair(4.0F, 3.0F));
  EXPECT_EQ(values_of<Index>(download(steps)).front(), 200);
}

VICINAL_ON_EVERY_TARGET(Narrowly);

}  // namespace
}  // namespace vicinal::test
