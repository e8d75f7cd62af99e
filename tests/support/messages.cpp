#include "tests/support/messages.hpp"

#include <array>

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/ir/gradients.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal::test {
namespace {

constexpr Index edge_features = 5;

/// Each choice follows from its place in the tree, so the order of evaluation changes nothing.
template <class Inputs>
class Grammar {
 public:
  using Value = decltype(Inputs::x);

  Grammar(const Inputs& in, bool is_smooth) : in_(in), is_smooth_(is_smooth) {}

  Value reduction(RandomKey key) const {
    const auto& graph = in_.graph;
    const Value messages = wide(key[1], 3);
    switch (key.below(is_smooth_ ? 5 : 7)) {
      case 0:
        return segment_sum(graph, messages);
      case 1:
        return segment_mean(graph, messages) + segment_sum(graph, wide(key[2], 1));
      case 2:
        return segment_sum(graph, segment_softmax(graph, wide(key[2], 1)) * messages);
      case 3:
        return segment_sum(graph, segment_softmax(graph, narrow(key[2], 2)) * messages);
      case 4:
        return segment_sum(graph, tanh(segment_softmax(graph, narrow(key[2], 1))) * messages);
      case 5:
        return segment_max(graph, messages);
      default:
        return segment_min(graph, messages) * segment_sum(graph, narrow(key[2], 1));
    }
  }

 private:
  Value wide(RandomKey key, int depth) const {
    const auto next = [&](int which) { return wide(key[which], depth - 1); };
    switch (key.below(depth == 0 ? 4 : is_smooth_ ? 14 : 17)) {
      case 0:
        return at_source(in_.graph, in_.x);
      case 1:
        return at_source(in_.graph, in_.y);
      case 2:
        return at_target(in_.graph, in_.y);
      case 3:
        return split_heads(matmul(in_.edge_features, in_.matrix), in_.sizes.heads);
      case 4:
        return next(1) + next(2);
      case 5:
        return next(1) - next(2);
      case 6:
        return next(1) * next(2);
      case 7:
        return next(1) * narrow(key[2], depth - 1);
      case 8:
        return next(1) * edge_weight(in_.graph);
      case 9:
        return next(1) + in_.vector;
      case 10:
        return sigmoid(next(1) + next(2));
      case 11:
        return elu(next(1) * in_.vector);
      case 12:
        return next(1) / (exp(tanh(next(2))) + 1);
      case 13:
        return log(sqrt(next(1) * next(1) + 1));
      case 14:
        return relu(next(1) + at_source(in_.graph, in_.x) * 0.7F);
      case 15:
        return leaky_relu(next(1), 0.2F);
      default:
        return maximum(next(1), next(2));
    }
  }

  Value narrow(RandomKey key, int depth) const {
    const auto next = [&](int which) { return narrow(key[which], depth - 1); };
    switch (key.below(depth == 0 ? 2 : 6)) {
      case 0:
        return at_source(in_.graph, in_.s);
      case 1:
        return at_target(in_.graph, in_.t);
      case 2:
        return tanh(next(1) + next(2));
      case 3:
        return next(1) * next(2);
      default:
        return dot(wide(key[1], depth - 1), wide(key[2], depth - 1)) * in_.norm();
    }
  }

  const Inputs& in_;
  bool is_smooth_;
};

/// In the order of `Given`, and then the gradient at the output.
std::array<Tensor, 8> random_inputs(const Graph& graph, const MessageCase& test) {
  const Index width = test.heads * test.channels;
  std::uint64_t seed = 0;
  const auto drawn = [&](Index rows, Index columns, float size = 1) {
    const Tensor matrix = random_matrix(rows, columns, ++seed);
    for (float& value : matrix.span<float>()) value *= size;
    return rounded(matrix, test.dtype);
  };
  const Index nodes = graph.nodes();
  return {drawn(nodes, width),
          drawn(nodes, width),
          drawn(nodes, test.heads, test.size),
          drawn(nodes, test.heads),
          drawn(1, width),
          drawn(edge_features, width, 0.4F),
          drawn(graph.edges(), edge_features),
          drawn(nodes, width)};
}

}  // namespace

MessageFunction random_message_function(std::uint64_t seed, bool is_smooth) {
  return MessageFunction([=]<class Inputs>(const Inputs& in) {
    return Grammar<Inputs>(in, is_smooth).reduction(RandomKey(seed));
  });
}

std::vector<ir::Value> build(Workbench& bench, const MessageCase& test,
                             const MessageFunction& function) {
  using ir::Type;
  const std::array host = random_inputs(bench.shard.whole(), test);
  const ir::Rows nodes = bench.graph.targets();
  const Type wide{test.dtype, nodes, test.heads, test.channels};
  const OnIr in{bench.graph,
                test,
                bench.input(host[0], wide),
                bench.input(host[1], wide),
                bench.input(host[2], Type::per_head(nodes, test.heads)),
                bench.input(host[3], Type::per_head(nodes, test.heads)),
                bench.input(host[4], {DType::float32, {}, test.heads, test.channels}),
                bench.fixed(host[5]),
                bench.input(host[6], Type::matrix(bench.graph.edges(), edge_features, test.dtype),
                            ir::InputKind::constant)};
  const ir::Value output = function.on_ir(in);
  std::vector<ir::Value> results =
      gradients(output, bench.input(host[7], output.type()), in.differentiable());
  for (ir::Value& result : results) result = result.rows() == nodes ? result : sum_ranks(result);
  results.insert(results.begin(), output);
  return results;
}

void expect_messages(const GraphShard& shard, const MessageCase& test,
                     const MessageFunction& function) {
  SCOPED_TRACE(testing::Message() << test.heads << " heads of " << test.channels << ", "
                                  << name_of(test.dtype) << ", " << shard.communicator().size()
                                  << " ranks");
  Workbench bench(shard, {test.tuning});
  const std::vector<ir::Value> outputs = build(bench, test, function);
  std::vector<Tensor> results = bench.run(outputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (outputs[i].rows().symbol >= 0) {
      results[i] = shard.collect(convert(results[i], DType::float32));
    }
  }
  if (shard.communicator().rank() != 0) return;

  const std::array host = random_inputs(shard.whole(), test);
  exact::Tape tape;
  const exact::EdgeList graph(tape, shard.whole());
  const auto leaf = [&](int i) {
    return exact::Value::of(tape, host.at(i), i < 5 ? test.heads : 1);
  };
  const OnReference in{graph, test, leaf(0), leaf(1), leaf(2), leaf(3), leaf(4), leaf(5), leaf(6)};
  const exact::Value output = function.on_reference(in);
  const std::vector<double> of_tape = tape.gradients(output.all, host[7]);
  // What was hoisted to the nodes is rounded too, and a logit's gradient is a difference of two
  // terms as large as a head's dot products.
  const double tolerance = 6 * test.size * tolerance_of(test.dtype);
  EXPECT_TRUE(close(results[0], output.values(), tolerance, 1));
  for (std::size_t i = 1; const exact::Value& input : in.differentiable()) {
    const float terms =
        static_cast<float>(test.channels * (input.rows == graph.nodes ? 1 : graph.nodes));
    EXPECT_TRUE(close(results[i], input.gradient(of_tape), tolerance, std::sqrt(terms)))
        << "gradient " << i;
    ++i;
  }
}

}  // namespace vicinal::test
