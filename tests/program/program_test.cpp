#include "vicinal/program/program.hpp"

#include <functional>
#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/ops/aggregate/sparse_product.hpp"
#include "vicinal/program/gradients.hpp"
#include "vicinal/program/operations.hpp"

namespace vicinal::test {
namespace {

using Names = std::vector<std::string>;
using Function = std::function<Value(const std::vector<Value>&)>;

Names names_of(const Program& program) {
  Names names;
  for (const Program::Step& step : program.steps()) names.push_back(step.name);
  return names;
}

double dot(const Tensor& a, const Tensor& b) {
  const auto values = a.span<const float>();
  return std::inner_product(values.begin(), values.end(), b.data<float>(), 0.0);
}

class Programs : public OnDevice {
 protected:
  static constexpr Index nodes = 12;

  std::shared_ptr<const AggregatePlan> plan_of(Reduce reduce) {
    const Graph graph = random_graph({.nodes = nodes, .edges = 40, .weighted = true}, 1);
    return std::make_shared<AggregatePlan>(context(), graph, AggregateOptions{.reduce = reduce});
  }

  Value random_input(OpGraph& graph, Index rows, Index columns) {
    return graph.input(upload(random_matrix(rows, columns, graph.value_count())));
  }

  /// Compares each input's gradient with central differences along a random direction.
  void expect_gradients(const std::vector<Shape>& shapes, const Function& function) {
    OpGraph graph(context());
    std::vector<Value> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(random_input(graph, shape[0], shape[1]));
    const Value output = function(inputs);
    const Tensor seed = random_matrix(output.rows(), output.columns(), 100);
    const Program backward(graph, gradients(output, graph.input(upload(seed)), inputs));
    const Program forward(graph, {output});
    backward.run();

    for (Index i = 0; i < std::ssize(inputs); ++i) {
      const Tensor& input = inputs[i].info().tensor;
      const Tensor start = download(input);
      const Tensor direction = random_matrix(start.rows(), start.columns(), 200 + i);
      const auto moved_by = [&](float distance) {
        const Tensor moved = blank(start.rows(), start.columns());
        for (Index k = 0; k < moved.size(); ++k) {
          moved.data<float>()[k] = start.data<float>()[k] + distance * direction.data<float>()[k];
        }
        context().copy(input, moved);
        forward.run();
        return dot(download(forward.result(0)), seed);
      };
      constexpr float step = 0x1p-11F;
      const double slope = (moved_by(step) - moved_by(-step)) / (2 * step);
      context().copy(input, start);
      EXPECT_NEAR(dot(download(backward.result(i)), direction), slope, 0.01 * (1 + std::abs(slope)))
          << "input " << i;
    }
  }
};

TEST_P(Programs, ProductsHaveGradientsInEveryOrientation) {
  for (const bool left : {false, true}) {
    for (const bool right : {false, true}) {
      expect_gradients({left ? Shape{4, 3} : Shape{3, 4}, right ? Shape{5, 4} : Shape{4, 5}},
                       [&](const auto& in) { return matmul(in[0], in[1], {left, right}); });
    }
  }
}

TEST_P(Programs, ALayerHasGradientsUnderEveryReduction) {
  const Tensor step = upload(Tensor::of(std::vector<Index>{1}));
  const Dropout mask{.rate = 0.25, .key = RandomKey(1), .step = step.data<Index>()};
  for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::max, Reduce::min, Reduce::gcn}) {
    for (const Index width : {2, 6}) {
      expect_gradients({{nodes, 4}, {4, width}, {1, width}}, [&](const auto& in) {
        return dropout(relu(add_bias(aggregate(plan_of(reduce), matmul(in[0], in[1])), in[2])),
                       mask);
      });
    }
  }
}

TEST_P(Programs, BroadcastsAndSumsHaveGradients) {
  for (const Shape& other : {Shape{5, 6}, {1, 6}, {5, 2}, {1, 2}, {1, 1}}) {
    expect_gradients({{5, 6}, other},
                     [](const auto& in) { return elu(add(in[0], in[1], 0.5, -2)); });
    expect_gradients({{5, 6}, other}, [](const auto& in) { return multiply(in[0], in[1]); });
    expect_gradients({{5, 6}, other}, [](const auto& in) { return row_sum(in[0], in[1], 3, 0.5); });
    expect_gradients({{5, 6}, other}, [](const auto& in) { return column_sum(in[0], in[1], 2); });
  }
  expect_gradients({{5, 6}},
                   [](const auto& in) { return inverse_root(row_sum(in[0], in[0]), 0.1F); });
}

TEST_P(Programs, EdgeOpsHaveGradients) {
  const auto plan = std::make_shared<const EdgePlan>(
      GraphShare(context(), random_graph({.nodes = nodes, .edges = 40}, 1)));
  expect_gradients({{nodes, 3}, {nodes, 3}},
                   [&](const auto& in) { return edge_dot(plan, in[0], in[1]); });
  expect_gradients({{1, 40}}, [&](const auto& in) { return edge_softmax(plan, in[0]); });
  expect_gradients({{nodes, 3}, {1, 40}},
                   [&](const auto& in) { return edge_sum(plan, in[0], in[1]); });
}

TEST_P(Programs, AConstantIsAggregatedOnceForAllPrograms) {
  const auto plan = plan_of(Reduce::gcn);
  const Tensor features = upload(random_matrix(nodes, 8, 1));
  const Tensor weight = upload(random_matrix(8, 3, 2));
  const auto constant = std::make_shared<Constant>(Constant{features});
  const auto two_hops = [&](const auto& input) {
    OpGraph graph(context());
    return Program(
        graph, {aggregate(plan, aggregate(plan, matmul(graph.input(input), graph.input(weight))))});
  };
  const Program plain = two_hops(features);
  const Program first = two_hops(constant);
  const Index allocations = context().memory().allocations;
  const Program second = two_hops(constant);
  EXPECT_EQ(context().memory().allocations, allocations + 1);
  EXPECT_EQ(names_of(second), Names{"matmul [12, 3]"});
  plain.run();
  second.run();
  EXPECT_TRUE(close(download(second.result(0)), download(plain.result(0))));
}

TEST_P(Programs, AWeightsGradientIsNeverNarrow) {
  OpGraph graph(context());
  const Value x = graph.input(upload(convert(matrix_of({{60000}, {60000}, {1}}), DType::float16)));
  const Value weight = graph.input(upload(matrix_of({{1}})));
  const Value ones = graph.input(upload(convert(matrix_of({{1}, {1}, {1}}), DType::float16)));
  const Program program(graph, gradients(matmul(x, weight), ones, {weight}));
  program.run();
  EXPECT_EQ(values_of(download(program.result(0))), std::vector<float>{120'001});
}

TEST_P(Programs, AValueUsedTwiceGetsBothGradients) {
  expect_gradients({{5, 3}, {3, 3}}, [](const auto& in) {
    const Value hidden = relu(matmul(in[0], in[1]));
    return add(hidden, matmul(hidden, in[1]));
  });
}

TEST_P(Programs, ASparseInputCarriesItsDropoutIntoTheGradient) {
  const Tensor step = upload(Tensor::of(std::vector<Index>{1}));
  const auto sparse = std::make_shared<const SparseMatrix>(
      context(), random_graph({.nodes = 9, .edges = 30, .weighted = true}, 2).incoming());
  expect_gradients({{9, 4}}, [&](const auto& in) {
    return matmul(dropout(in[0].graph().input(sparse), {0.5, RandomKey(1), step.data<Index>()}),
                  in[0]);
  });
}

TEST_P(Programs, AggregationMovesToTheNarrowerSide) {
  OpGraph graph(context());
  const Value x = random_input(graph, nodes, 8);
  const Value widen = random_input(graph, 8, 20);
  const Value narrow = random_input(graph, 8, 3);
  const auto sum = plan_of(Reduce::sum);
  EXPECT_EQ(names_of({graph, {aggregate(sum, matmul(x, widen))}}),
            (Names{"aggregate [12, 8]", "matmul [12, 20]"}));
  EXPECT_EQ(names_of({graph, {matmul(aggregate(sum, x), narrow)}}),
            (Names{"matmul [12, 3]", "aggregate [12, 3]"}));
  EXPECT_EQ(names_of({graph, {aggregate(plan_of(Reduce::max), matmul(x, widen))}}),
            (Names{"matmul [12, 20]", "aggregate [12, 20]"}));
}

TEST_P(Programs, OnlyTheGradientsAskedForAreComputed) {
  OpGraph graph(context());
  const Value weight = random_input(graph, 8, 20);
  const Value y = aggregate(plan_of(Reduce::gcn), matmul(random_input(graph, nodes, 8), weight));
  EXPECT_EQ(names_of({graph, gradients(y, random_input(graph, nodes, 20), {weight})}),
            (Names{"aggregate [12, 8]", "matmul [8, 20]"}));
}

TEST_P(Programs, AFinishIsFusedUnlessTheValueBeforeItIsNeeded) {
  OpGraph graph(context());
  const Value sums = aggregate(plan_of(Reduce::sum), random_input(graph, nodes, 5));
  const Value finished = relu(add_bias(sums, random_input(graph, 1, 5)));
  const Program fused(graph, {finished});
  const Program apart(graph, {finished, sums});
  EXPECT_EQ(names_of(fused), Names{"aggregate + bias + relu [12, 5]"});
  EXPECT_EQ(apart.steps().size(), 2);
  fused.run();
  apart.run();
  EXPECT_TRUE(close(download(fused.result(0)), download(apart.result(0))));
  EXPECT_FALSE(close(download(apart.result(1)), download(apart.result(0))));
}

TEST_P(Programs, FusionDoesNotCarryAnOpPastAnUpdateOfItsInput) {
  OpGraph graph(context());
  const Value weight = graph.input(upload(matrix_of({{2}})));
  const Value square = matmul(weight, weight);
  adam_update(weight, weight, graph.input(upload(Tensor::of(std::vector<Index>{1}))), {.rate = 1});
  const Program program(graph, {relu(square)});
  program.run();
  EXPECT_EQ(values_of(download(program.result(0))), std::vector<float>{4});
}

TEST_P(Programs, ADeepChainLivesInTwoBuffers) {
  OpGraph graph(context());
  const auto plan = plan_of(Reduce::mean);
  Value x = random_input(graph, nodes, 64);
  for (int layer = 0; layer < 10; ++layer) x = aggregate(plan, add(x, x));
  const Program program(graph, {x});
  EXPECT_EQ(program.arena().bytes, 2 * x.info().layout.bytes() + plan->forward_workspace_bytes(64));
}

TEST_P(Programs, MistakesNameTheOpAndTheShapes) {
  OpGraph graph(context());
  const Value a = random_input(graph, 2, 3);
  const Value b = random_input(graph, 4, 5);
  EXPECT_TRUE(refuses([&] { matmul(a, b); }, "matmul: the right factor is float32 [4, 5]"));
  EXPECT_TRUE(refuses([&] { add_bias(a, b); }, "must be float32 [1, 3]"));
  EXPECT_TRUE(refuses([&] { gradients(relu(a), a, {b}); }, "does not depend"));
}

VICINAL_ON_CPU_AND_GPU(Programs);

}  // namespace
}  // namespace vicinal::test
