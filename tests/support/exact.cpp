#include "tests/support/exact.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"

namespace vicinal::test::exact {
namespace {

/// A value, and its derivatives by two arguments.
using Rule = std::array<double, 3>;

Value filled(Value shape, const std::function<Real(Index, Index, Index)>& element) {
  shape.all.clear();
  for (Index i = 0; i < shape.rows * shape.heads * shape.channels; ++i) {
    shape.all.push_back(element(i / shape.channels / shape.heads, i / shape.channels % shape.heads,
                                i % shape.channels));
  }
  return shape;
}

Value combined(const Value& a, const Value& b, const std::function<Rule(double, double)>& rule) {
  const Value shape{a.tape, a.rows == 1 ? b.rows : a.rows, std::max(a.heads, b.heads),
                    std::max(a.channels, b.channels)};
  return filled(shape, [&](Index row, Index head, Index channel) {
    const Real x = a.at(row, head, channel);
    const Real y = b.at(row, head, channel);
    const auto [value, by_x, by_y] = rule(x.value, y.value);
    return a.tape->add(value, x, by_x, y, by_y);
  });
}

Value mapped(const Value& input, const std::function<Rule(double)>& rule) {
  return combined(input, input, [&](double x, double /*same*/) { return rule(x); });
}

Value gathered(const std::vector<NodeId>& ends, const Value& rows) {
  return filled(
      {rows.tape, std::ssize(ends), rows.heads, rows.channels},
      [&](Index edge, Index head, Index channel) { return rows.at(ends[edge], head, channel); });
}

/// `join` is given one column of a target's messages.
Value reduced(const EdgeList& graph, const Value& messages,
              const std::function<Real(const std::vector<Real>&)>& join) {
  return filled({graph.tape, graph.nodes, messages.heads, messages.channels},
                [&](Index node, Index head, Index channel) {
                  const auto own = std::ranges::equal_range(graph.targets, node);
                  std::vector<Real> terms;
                  for (auto edge = own.begin(); edge != own.end(); ++edge) {
                    terms.push_back(messages.at(edge - graph.targets.begin(), head, channel));
                  }
                  return terms.empty() ? Real() : join(terms);
                });
}

Real sum_of(Tape& tape, const std::vector<Real>& terms, double factor) {
  Real sum;
  for (const Real term : terms) {
    sum = tape.add(sum.value + factor * term.value, sum, 1, term, factor);
  }
  return sum;
}

}  // namespace

Real Tape::add(double value, Real a, double by_a, Real b, double by_b) {
  entries_.push_back({a.place, b.place, by_a, by_b});
  return {value, static_cast<int>(entries_.size()) - 1};
}

std::vector<double> Tape::gradients(const std::vector<Real>& outputs, const Tensor& seeds) const {
  std::vector<double> sums(entries_.size());
  for (std::size_t i = 0; const Real output : outputs) {
    sums[output.place] += seeds.data<float>()[i++];
  }
  for (std::size_t place = entries_.size() - 1; place > 0; --place) {
    sums[entries_[place].a] += entries_[place].by_a * sums[place];
    sums[entries_[place].b] += entries_[place].by_b * sums[place];
  }
  return sums;
}

Value Value::of(Tape& tape, const Tensor& matrix, Index heads) {
  Value value{&tape, matrix.rows(), heads, matrix.columns() / heads};
  for (const float element : values_of(matrix)) value.all.push_back(tape.add(element));
  return value;
}

Real Value::at(Index row, Index head, Index channel) const {
  return all[(row % rows * heads + head % heads) * channels + channel % channels];
}

Tensor Value::values() const {
  Tensor matrix = blank(rows, heads * channels);
  std::ranges::transform(all, matrix.data<float>(),
                         [](Real each) { return static_cast<float>(each.value); });
  return matrix;
}

Tensor Value::gradient(const std::vector<double>& of_tape) const {
  Tensor matrix = blank(rows, heads * channels);
  std::ranges::transform(all, matrix.data<float>(),
                         [&](Real each) { return static_cast<float>(of_tape[each.place]); });
  return matrix;
}

EdgeList::EdgeList(Tape& its_tape, const Graph& graph)
    : tape(&its_tape),
      nodes(graph.nodes()),
      sources(values_of<NodeId>(graph.incoming().indices)),
      targets(values_of<NodeId>(entry_rows(graph.incoming()))),
      weights(entry_values(graph.incoming()).reshape({graph.edges(), 1})) {}

Value at_source(const EdgeList& graph, const Value& rows) {
  return gathered(graph.sources, rows);
}

Value at_target(const EdgeList& graph, const Value& rows) {
  return gathered(graph.targets, rows);
}

Value edge_weight(const EdgeList& graph) {
  return Value::of(*graph.tape, graph.weights, 1);
}

Value segment_sum(const EdgeList& graph, const Value& messages) {
  return reduced(graph, messages, [&](const auto& terms) { return sum_of(*graph.tape, terms, 1); });
}

Value segment_mean(const EdgeList& graph, const Value& messages) {
  return reduced(graph, messages, [&](const auto& terms) {
    return sum_of(*graph.tape, terms, 1 / static_cast<double>(terms.size()));
  });
}

Value segment_max(const EdgeList& graph, const Value& messages) {
  return reduced(graph, messages, [&](std::vector<Real> terms) {
    const double most = std::ranges::max(terms, {}, &Real::value).value;
    std::erase_if(terms, [&](Real term) { return term.value != most; });
    return sum_of(*graph.tape, terms, 1 / static_cast<double>(terms.size()));
  });
}

Value segment_min(const EdgeList& graph, const Value& messages) {
  return segment_max(graph, messages * -1) * -1;
}

Value segment_softmax(const EdgeList& graph, const Value& logits) {
  const Value powers = exp(logits - at_target(graph, segment_max(graph, logits)));
  return powers / at_target(graph, segment_sum(graph, powers));
}

Value matmul(const Value& left, const Value& right) {
  return filled({left.tape, left.rows, 1, right.channels},
                [&](Index row, Index /*head*/, Index column) {
                  Real sum;
                  for (Index k = 0; k < left.channels; ++k) {
                    const Real a = left.at(row, 0, k);
                    const Real b = right.at(k, 0, column);
                    const Real term = left.tape->add(a.value * b.value, a, b.value, b, a.value);
                    sum = left.tape->add(sum.value + term.value, sum, 1, term, 1);
                  }
                  return sum;
                });
}

Value split_heads(Value input, Index heads) {
  input.channels = input.heads * input.channels / heads;
  input.heads = heads;
  return input;
}

Value dot(const Value& left, const Value& right) {
  const Value terms = left * right;
  return filled(
      {terms.tape, terms.rows, terms.heads, 1}, [&](Index row, Index head, Index /*channel*/) {
        const auto first = terms.all.begin() + (row * terms.heads + head) * terms.channels;
        return sum_of(*terms.tape, {first, first + terms.channels}, 1);
      });
}

Value operator+(const Value& a, const Value& b) {
  return combined(a, b, [](double x, double y) { return Rule{x + y, 1, 1}; });
}

Value operator-(const Value& a, const Value& b) {
  return a + b * -1;
}

Value operator*(const Value& a, const Value& b) {
  return combined(a, b, [](double x, double y) { return Rule{x * y, y, x}; });
}

Value operator/(const Value& a, const Value& b) {
  return combined(a, b, [](double x, double y) { return Rule{x / y, 1 / y, -x / y / y}; });
}

Value operator+(const Value& a, float b) {
  return mapped(a, [&](double x) { return Rule{x + b, 1}; });
}

Value operator*(const Value& a, float b) {
  return mapped(a, [&](double x) { return Rule{x * b, b}; });
}

Value maximum(const Value& a, const Value& b) {
  return combined(a, b, [](double x, double y) {
    return x == y ? Rule{x, 0.5, 0.5} : x > y ? Rule{x, 1, 0} : Rule{y, 0, 1};
  });
}

Value exp(const Value& input) {
  return mapped(input, [](double x) { return Rule{std::exp(x), std::exp(x)}; });
}

Value log(const Value& input) {
  return mapped(input, [](double x) { return Rule{std::log(x), 1 / x}; });
}

Value sqrt(const Value& input) {
  return mapped(input, [](double x) { return Rule{std::sqrt(x), 0.5 / std::sqrt(x)}; });
}

Value tanh(const Value& input) {
  return mapped(input,
                [](double x) { return Rule{std::tanh(x), 1 - std::tanh(x) * std::tanh(x)}; });
}

Value sigmoid(const Value& input) {
  return tanh(input * 0.5F) * 0.5F + 0.5F;
}

Value relu(const Value& input) {
  return leaky_relu(input, 0);
}

Value leaky_relu(const Value& input, float slope) {
  return mapped(input, [&](double x) { return x > 0 ? Rule{x, 1} : Rule{slope * x, slope}; });
}

Value elu(const Value& input) {
  return mapped(input,
                [](double x) { return x > 0 ? Rule{x, 1} : Rule{std::expm1(x), std::exp(x)}; });
}

}  // namespace vicinal::test::exact
