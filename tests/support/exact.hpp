// The IR's ops again, as their definitions read: in float64, with every message stored, and with a
// tape of scalars for the gradients. It shares no code with the library.
#pragma once

#include <functional>
#include <vector>

#include "vicinal/graph/graph.hpp"

namespace vicinal::test::exact {

/// A number on a tape.
struct Real {
  double value = 0;
  int place = 0;
};

class Tape {
 public:
  Real add(double value, Real a = {}, double by_a = 0, Real b = {}, double by_b = 0);
  /// Of the sum of these times their seeds, at every place.
  std::vector<double> gradients(const std::vector<Real>& outputs, const Tensor& seeds) const;

 private:
  struct Entry {
    int a;
    int b;
    double by_a;
    double by_b;
  };

  std::vector<Entry> entries_{1};
};

/// An axis of size 1 broadcasts.
struct Value {
  Tape* tape;
  Index rows;
  Index heads;
  Index channels;
  std::vector<Real> all = {};

  static Value of(Tape& tape, const Tensor& matrix, Index heads);
  Real at(Index row, Index head, Index channel) const;
  Tensor values() const;
  Tensor gradient(const std::vector<double>& of_tape) const;
};

struct EdgeList {
  EdgeList(Tape& its_tape, const Graph& graph);

  Tape* tape;
  Index nodes;
  std::vector<NodeId> sources;
  std::vector<NodeId> targets;
  Tensor weights;
};

Value at_source(const EdgeList& graph, const Value& rows);
Value at_target(const EdgeList& graph, const Value& rows);
Value edge_weight(const EdgeList& graph);
Value segment_sum(const EdgeList& graph, const Value& messages);
Value segment_mean(const EdgeList& graph, const Value& messages);
Value segment_max(const EdgeList& graph, const Value& messages);
Value segment_min(const EdgeList& graph, const Value& messages);
Value segment_softmax(const EdgeList& graph, const Value& logits);

Value matmul(const Value& left, const Value& right);
Value split_heads(Value input, Index heads);
Value dot(const Value& left, const Value& right);

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator+(const Value& a, float b);
Value operator*(const Value& a, float b);
Value maximum(const Value& a, const Value& b);
Value exp(const Value& input);
Value log(const Value& input);
Value sqrt(const Value& input);
Value tanh(const Value& input);
Value sigmoid(const Value& input);
Value relu(const Value& input);
Value leaky_relu(const Value& input, float slope);
Value elu(const Value& input);

}  // namespace vicinal::test::exact
