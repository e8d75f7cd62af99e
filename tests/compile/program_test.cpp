// Gradients, rewrites, fusion and the memory plan, as a program's steps and results show them.
#include <array>
#include <functional>
#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "tests/support/workbench.hpp"
#include "vicinal/ir/gradients.hpp"
#include "vicinal/ir/training.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/spmm/sparse_product.hpp"
#include "vicinal/nn/operators.hpp"

namespace vicinal::test {
namespace {

using ir::Type;
using ir::Value;
using nn::aggregate;
using Names = std::vector<std::string>;

double inner_product(const Tensor& a, const Tensor& b) {
  const auto values = a.span<const float>();
  return std::inner_product(values.begin(), values.end(), b.data<float>(), 0.0);
}

class Programs : public OnDevice {
 protected:
  static constexpr Index nodes = 12;
  static constexpr Index edges = 40;
  static constexpr DropoutRate quarter{0.25};

  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    bench = std::make_unique<Workbench>(
        GraphShard(context(), random_graph({.nodes = nodes, .edges = edges}, 1)));
    graph = bench->graph;
  }

  Value random(const Type& type) {
    const Index rows = type.rows == graph.edges()     ? edges
                       : type.rows == graph.targets() ? nodes
                                                      : type.rows.count;
    return bench->input(random_matrix(rows, type.width(), bench->function.value_count()), type);
  }
  Value matrix(Index rows, Index columns) {
    return random(Type::matrix(ir::Rows::fixed(rows), columns));
  }
  Value rows(Index width) { return random(Type::matrix(graph.targets(), width)); }

  Names steps_of(const std::vector<Value>& outputs) {
    const Executable program = bench->compile(outputs);
    Names names;
    for (const Executable::Step& step : program.steps()) names.push_back(step.name);
    return names;
  }

  /// Compares each input's gradient with finite differences along a random direction.
  void expect_gradients(Value output, const std::vector<Value>& inputs) {
    const Value seed = random(output.type());
    const Tensor weights = download(bench->bindings.tensor(seed));
    const std::vector<Tensor> found = bench->run(gradients(output, seed, inputs));
    const Executable forward = bench->compile({output});
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor input = bench->bindings.tensor(inputs[i]);
      const Tensor start = blank(input.rows(), input.columns());
      context().copy(start, input);
      const Tensor direction = random_matrix(start.rows(), start.columns(), 200 + i);
      const auto moved_by = [&](float distance) {
        const Tensor moved = blank(start.rows(), start.columns());
        for (Index k = 0; k < moved.size(); ++k) {
          moved.data<float>()[k] = start.data<float>()[k] + distance * direction.data<float>()[k];
        }
        context().copy(input, moved);
        forward.run();
        return inner_product(download(forward.result(0)), weights);
      };
      constexpr float step = 0x1p-10F;
      const double ahead = moved_by(step);
      const double behind = moved_by(-step);
      const double here = moved_by(0);
      const double slope = inner_product(found[i], direction);
      // A ReLU may turn on one side.
      const double error = std::min({std::abs((ahead - behind) / (2 * step) - slope),
                                     std::abs((ahead - here) / step - slope),
                                     std::abs((here - behind) / step - slope)});
      EXPECT_LT(error, 0.01 * (1 + std::abs(slope))) << "input " << i;
    }
  }

  std::unique_ptr<Workbench> bench;
  ir::GraphRef graph;
};

TEST_P(Programs, ASpareArenaThatIsTooSmallIsFreedBeforeALargerOneIsTaken) {
  constexpr Index megabyte = 1 << 20;
  ir::Function function;
  Bindings bindings(GraphShard(context(), graph_of(1, {}, {})).shared_communicator());
  const Value rows = bindings.input(function, context().zeros(DType::float32, {8192, 256}));
  const ir::Program program({relu(rows)});
  const Index before = context().memory().bytes;
  const Executable larger(program, bindings, {.spare = context().allocate(7 * megabyte)});
  EXPECT_GE(larger.arena().bytes, 8 * megabyte);
  EXPECT_LT(context().memory().peak_bytes - before, 9 * megabyte);
}

TEST_P(Programs, ProductsHaveGradientsInEveryOrientation) {
  for (const bool left : {false, true}) {
    for (const bool right : {false, true}) {
      const Value a = left ? matrix(4, 3) : matrix(3, 4);
      const Value b = right ? matrix(5, 4) : matrix(4, 5);
      expect_gradients(matmul(a, b, {left, right}), {a, b});
    }
  }
}

TEST_P(Programs, ALayerHasGradientsUnderEveryReduction) {
  for (const Reduce reduce : reductions) {
    for (const Index width : {2, 6}) {
      SCOPED_TRACE(testing::Message() << name_of(reduce) << " at width " << width);
      const std::vector in{rows(4), matrix(4, width), matrix(1, width)};
      expect_gradients(
          dropout(relu(aggregate(graph, matmul(in[0], in[1]), reduce) + in[2]), quarter), in);
    }
  }
}

TEST_P(Programs, BroadcastsAndSumsHaveGradients) {
  const Value x = random({DType::float32, graph.targets(), 2, 3});
  for (const Type& type : {x.type(), Type::matrix({}, 6), Type::per_head(graph.targets(), 2),
                           Type::per_head({}, 2), Type::scalar(graph.targets()), Type::scalar()}) {
    const Value other = random(type);
    expect_gradients(elu(x * 0.5F - other) + sum_channels(x * other) * sum_rows(x * other),
                     {x, other});
  }
  expect_gradients(inverse_root(dot(x, x) + 0.1F), {x});
}

TEST_P(Programs, ValuesOnEdgesMayBeInputsAndResults) {
  const Value x = rows(3);
  const Value y = rows(3);
  const Value scalars = random(Type::scalar(graph.edges()));
  const Value wide = random(Type::matrix(graph.edges(), 3));
  expect_gradients(dot(at_source(graph, x), at_target(graph, y)), {x, y});
  expect_gradients(segment_softmax(graph, scalars), {scalars});
  expect_gradients(segment_sum(graph, tanh(at_source(graph, x) + wide)), {x, wide});
}

TEST_P(Programs, DropoutOnEdgesDrawsTheSameMaskInBothDirections) {
  const Value x = random({DType::float32, graph.targets(), 2, 3});
  const Value source = at_source(graph, x);
  const Value weights = dropout(segment_softmax(graph, dot(source, at_target(graph, x))), quarter);
  expect_gradients(segment_sum(graph, weights * dropout(source, {0.5, RandomKey(2)})), {x});
}

TEST_P(Programs, AnAttentionsTermOfTheTargetNeedsNoPassOfItsOwn) {
  const Type per_head = Type::per_head(graph.targets(), 2);
  const std::vector in{random({DType::float32, graph.targets(), 2, 3}), random(per_head),
                       random(per_head)};
  const Value output = nn::additive_attention(graph, in[0], in[1], in[2], 0.2F, quarter);
  expect_gradients(output, in);
  Names passes = steps_of(gradients(output, random(output.type()), in));
  std::erase_if(passes, [](const std::string& name) {
    return !name.starts_with("attention") && !name.starts_with("messages");
  });
  EXPECT_EQ(passes, (Names{"attention [12, 6]", "messages to sources [12, 6]"}));
}

TEST_P(Programs, AConstantIsAggregatedOnceForAllPrograms) {
  const Tensor features = random_matrix(nodes, 8, 1);
  const Value weight = matrix(8, 3);
  const auto two_hops = [&](Value x) {
    return aggregate(graph, aggregate(graph, matmul(x, weight), Reduce::gcn), Reduce::gcn);
  };
  const Value plain = two_hops(bench->on_nodes(features));
  const Value folded =
      two_hops(bench->input(features, Type::matrix(graph.targets(), 8), ir::InputKind::constant));
  EXPECT_TRUE(close(bench->run({folded}).front(), bench->run({plain}).front()));
  const Index allocations = context().memory().allocations;
  EXPECT_EQ(steps_of({folded}), Names{"matmul [12, 3]"});
  EXPECT_EQ(context().memory().allocations, allocations + 1);
}

TEST_P(Programs, AWeightsGradientIsAlwaysFloat32) {
  const Value x = bench->fixed(convert(matrix_of({{60000}, {60000}, {1}}), DType::float16));
  const Value weight = bench->fixed(matrix_of({{1}}));
  const Value ones = bench->fixed(convert(matrix_of({{1}, {1}, {1}}), DType::float16));
  EXPECT_EQ(values_of(bench->run(gradients(matmul(x, weight), ones, {weight})).front()),
            std::vector<float>{120'001});
}

TEST_P(Programs, AValueUsedTwiceGetsBothGradients) {
  const std::vector in{matrix(5, 3), matrix(3, 3)};
  const Value hidden = relu(matmul(in[0], in[1]));
  expect_gradients(hidden + matmul(hidden, in[1]), in);
}

TEST_P(Programs, ASparseInputCarriesItsDropoutIntoTheGradient) {
  const Value sparse =
      bench->function.input(Type::matrix(graph.targets(), nodes), ir::InputKind::factor);
  bench->bindings.bind(
      sparse,
      std::make_shared<const SparseMatrix>(
          context(), random_graph({.nodes = nodes, .edges = 30, .weighted = true}, 2).incoming()));
  const Value weight = matrix(nodes, 4);
  expect_gradients(matmul(dropout(sparse, quarter), weight), {weight});
  EXPECT_TRUE(refuses([&] { steps_of({tanh(sparse)}); }, "can only be dropped out and multiplied"));
}

TEST_P(Programs, AggregationMovesToTheNarrowerSide) {
  const Value x = rows(8);
  const Value wider = matmul(x, matrix(8, 20));
  EXPECT_EQ(steps_of({aggregate(graph, wider, Reduce::sum)}),
            (Names{"aggregate [12, 8]", "matmul [12, 20]"}));
  EXPECT_EQ(steps_of({matmul(aggregate(graph, x, Reduce::sum), matrix(8, 3))}),
            (Names{"matmul [12, 3]", "aggregate [12, 3]"}));
  EXPECT_EQ(steps_of({aggregate(graph, wider, Reduce::max)}),
            (Names{"matmul [12, 20]", "aggregate [12, 20]"}));
}

TEST_P(Programs, WhatDependsOnOneEndRunsOnNodesAndTheSumIsAnSpmm) {
  const Value messages = tanh(matmul(at_source(graph, rows(8)), matrix(8, 5)));
  EXPECT_EQ(steps_of({segment_mean(graph, messages)}),
            (Names{"matmul [12, 5]", "tanh [12, 5]", "aggregate [12, 5]"}));
}

TEST_P(Programs, OnlyTheGradientsAskedForAreComputed) {
  const Value weight = matrix(8, 20);
  const Value y = aggregate(graph, matmul(rows(8), weight), Reduce::gcn);
  EXPECT_EQ(steps_of(gradients(y, rows(20), {weight})),
            (Names{"aggregate [12, 8]", "matmul [8, 20]"}));
}

TEST_P(Programs, AnEpilogueIsFusedUnlessTheValueBeforeItIsNeeded) {
  const Value sums = aggregate(graph, rows(5), Reduce::sum);
  const Value finished = relu(sums + matrix(1, 5));
  EXPECT_EQ(steps_of({finished}), Names{"aggregate + bias + relu [12, 5]"});
  EXPECT_EQ(steps_of({finished, sums}).size(), 2);
  const std::vector<Tensor> apart = bench->run({finished, sums});
  EXPECT_TRUE(close(bench->run({finished}).front(), apart[0]));
  EXPECT_FALSE(close(apart[1], apart[0]));
}

TEST_P(Programs, AChainOfElementwiseOpsIsOneKernelThatKeepsWhatLaterStepsRead) {
  // A warp cannot hold the wider row.
  for (const Index width : {6, 300}) {
    const Value x = rows(width);
    const Value centred = x - sum_channels(x) * (1 / static_cast<float>(width));
    const Value scale = inverse_root(dot(centred, centred));
    const std::vector all{centred, scale, tanh(centred * scale)};
    EXPECT_EQ(steps_of(all).size(), 1);
    const std::vector<Tensor> together = bench->run(all);
    for (std::size_t i = 0; i < all.size(); ++i) {
      EXPECT_TRUE(close(together[i], bench->run({all[i]}).front())) << width << ", result " << i;
    }
  }
}

TEST_P(Programs, AValueThatAnEarlierKernelReadsHasAStepOfItsOwn) {
  const Value y = tanh(rows(4));
  const Value product = matmul(y, matrix(4, 4));
  EXPECT_EQ(steps_of({y * product}), (Names{"tanh [12, 4]", "matmul [12, 4]", "multiply [12, 4]"}));
}

TEST_P(Programs, FusionDoesNotCarryAnOpPastAnUpdateOfItsInput) {
  const Value weight = bench->fixed(matrix_of({{2}}));
  const Value square = matmul(weight, weight);
  const Value product = weight * weight;
  const Value update = assign(weight, bench->fixed(matrix_of({{7}})));
  const Executable program = bench->compile({relu(square), product + weight, update});
  program.run();
  EXPECT_EQ(values_of(download(program.result(0))), std::vector<float>{4});
  EXPECT_EQ(values_of(download(program.result(1))), std::vector<float>{11});
}

TEST_P(Programs, ADeepChainLivesInTwoBuffers) {
  Value x = rows(64);
  for (int layer = 0; layer < 10; ++layer) x = aggregate(graph, tanh(x), Reduce::mean);
  const Index bytes = bench->compile({x}).arena().bytes;
  EXPECT_EQ(bytes, 2 * scratch_bytes(nodes, 64) + bench->topology->in_use().workspace_bytes({64}));
}

TEST_P(Programs, WhatCannotBeCompiledIsNamedWhenItIsBuilt) {
  const Value x = rows(3);
  const Value both = at_source(graph, x) * at_target(graph, x);
  EXPECT_TRUE(refuses([&] { matmul(x, matrix(4, 5)); },
                      "matmul needs matrices of floats whose inner sizes agree, but was given "
                      "float32 [nodes, 3] and float32 [4, 5]"));
  EXPECT_TRUE(refuses([&] { x + at_source(graph, x); }, "add needs"));
  EXPECT_TRUE(
      refuses([&] { segment_sum(graph, x); }, "segment_sum needs floats on the graph's edges"));
  EXPECT_TRUE(refuses([&] { matmul(both, matrix(3, 3)); }, "not the result of multiply"));
  EXPECT_TRUE(refuses([&] { steps_of({relu(ir::concat({x, x}))}); }, "concat needs a matmul"));
  const Value other = at_source(graph, rows(5)) * at_target(graph, rows(5));
  EXPECT_TRUE(
      refuses([&] { steps_of({segment_sum(graph, both * sum_channels(other))}); }, "one width"));
}

VICINAL_ON_CPU_AND_GPU(Programs);

}  // namespace
}  // namespace vicinal::test
