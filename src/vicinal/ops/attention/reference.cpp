// Attention as its definition reads: a softmax over each node's list of edges, in float64.
#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "vicinal/ops/attention/sweep.hpp"

namespace vicinal::reference {
namespace {

/// One node's in-edges in one head.
class Inbox {
 public:
  struct Edge {
    NodeId source;
    double pair = 0;
    double coefficient = 0;
    double mask = 1;
  };

  Inbox(const Graph& graph, const Attention& op, NodeId target, Index head)
      : op_(op), target_(target), head_(head), span_(op.output.columns / op.form.heads) {
    const CsrView in = view_of(graph.incoming());
    edges.push_back({target});
    for (Index e = in.offsets[target]; e < in.offsets[target + 1]; ++e) {
      if (in.indices[e] != target) edges.push_back({in.indices[e]});
    }
    const Sweep masks{.form = op.form};
    std::map<NodeId, std::int32_t> seen;
    double top = -HUGE_VAL;
    for (Edge& edge : edges) {
      edge.mask = masks.mask(masks.mask_key(head), edge.source, target, seen[edge.source]++);
      edge.coefficient = score(edge);
      top = std::max(top, edge.coefficient);
    }
    double total = 0;
    for (const Edge& edge : edges) total += std::exp(edge.coefficient - top);
    log_sum = top + std::log(total);
    for (Edge& edge : edges) edge.coefficient = std::exp(edge.coefficient - log_sum);
  }

  Index first() const { return head_ * span_; }
  Index end() const { return first() + span_; }
  double leak(double x) const { return x > 0 ? 1 : op_.form.slope; }
  double value(const Edge& edge, Index c) const { return op_.inputs.values.row(edge.source)[c]; }
  double query(Index c) const { return op_.inputs.queries.row(target_)[c]; }
  double u(const Edge& edge) const { return op_.inputs.source_scalars.row(edge.source)[head_]; }
  double t() const { return op_.inputs.target_scalars.row(target_)[head_]; }

  std::vector<Edge> edges;
  double log_sum = 0;

 private:
  double score(Edge& edge) const {
    if (op_.form.scoring == Scoring::additive) return leak(u(edge) + t()) * (u(edge) + t());
    const bool is_dot = op_.form.scoring == Scoring::dot;
    for (Index c = first(); c < end(); ++c) {
      const double sum = value(edge, c) + query(c);
      edge.pair += is_dot ? value(edge, c) * query(c) : op_.inputs.vector.data[c] * leak(sum) * sum;
    }
    return is_dot ? edge.pair * u(edge) * t() : edge.pair;
  }

  const Attention& op_;
  NodeId target_;
  Index head_;
  Index span_;
};

class Sums {
 public:
  explicit Sums(AnyMatrix matrix) : matrix_(matrix), sums_(matrix.rows * matrix.columns) {}

  double& at(Index row, Index column) { return sums_[row * matrix_.columns + column]; }

  void write() const {
    for (Index i = 0; i < std::ssize(sums_); ++i) {
      matrix_.row(i / matrix_.columns).set(i % matrix_.columns, static_cast<float>(sums_[i]));
    }
  }

 private:
  AnyMatrix matrix_;
  std::vector<double> sums_;
};

struct Gradients {
  Sums values;
  Sums queries;
  Sums source_scalars;
  Sums target_scalars;
  Sums vector;
};

/// Carries the gradient of one edge's score to what the score was made of.
void add_score_gradient(const Attention& op, const Inbox& inbox, const Inbox::Edge& edge,
                        NodeId target, Index head, double slope, Gradients& to) {
  const Scoring scoring = op.form.scoring;
  if (reads_scalars(scoring)) {
    const bool is_dot = scoring == Scoring::dot;
    const double leak = inbox.leak(inbox.u(edge) + inbox.t());
    to.source_scalars.at(edge.source, head) += slope * (is_dot ? edge.pair * inbox.t() : leak);
    to.target_scalars.at(target, head) += slope * (is_dot ? edge.pair * inbox.u(edge) : leak);
  }
  for (Index c = inbox.first(); reads_queries(scoring) && c < inbox.end(); ++c) {
    if (scoring == Scoring::dot) {
      to.values.at(edge.source, c) += slope * inbox.u(edge) * inbox.t() * inbox.query(c);
      to.queries.at(target, c) += slope * inbox.u(edge) * inbox.t() * inbox.value(edge, c);
      continue;
    }
    const double sum = inbox.value(edge, c) + inbox.query(c);
    to.values.at(edge.source, c) += slope * op.inputs.vector.data[c] * inbox.leak(sum);
    to.queries.at(target, c) += slope * op.inputs.vector.data[c] * inbox.leak(sum);
    to.vector.at(0, c) += slope * inbox.leak(sum) * sum;
  }
}

}  // namespace

void run(const Graph& graph, const Attention& op) {
  for (NodeId target = 0; target < graph.nodes(); ++target) {
    for (Index head = 0; head < op.form.heads; ++head) {
      const Inbox inbox(graph, op, target, head);
      op.log_sums.row(target)[head] = static_cast<float>(inbox.log_sum);
      for (Index c = inbox.first(); c < inbox.end(); ++c) {
        double total = 0;
        for (const auto& edge : inbox.edges) {
          total += edge.mask * edge.coefficient * inbox.value(edge, c);
        }
        op.output.row(target).set(c, static_cast<float>(total));
      }
    }
  }
}

void run(const Graph& graph, const AttentionGradient& op) {
  const auto& wanted = op.gradients;
  Gradients sums{Sums(wanted.values), Sums(wanted.queries), Sums(wanted.source_scalars),
                 Sums(wanted.target_scalars), Sums(wanted.vector)};
  for (NodeId target = 0; target < graph.nodes(); ++target) {
    const ConstAnyRow gradient = op.output_gradient.row(target);
    for (Index head = 0; head < op.forward.form.heads; ++head) {
      const Inbox inbox(graph, op.forward, target, head);
      std::vector<double> slopes;  // at the coefficients
      double mean = 0;
      for (const Inbox::Edge& edge : inbox.edges) {
        double& slope = slopes.emplace_back(0);
        for (Index c = inbox.first(); c < inbox.end(); ++c) {
          slope += edge.mask * gradient[c] * inbox.value(edge, c);
          sums.values.at(edge.source, c) += edge.mask * edge.coefficient * gradient[c];
        }
        mean += edge.coefficient * slope;
      }
      for (std::size_t e = 0; e < slopes.size(); ++e) {
        const Inbox::Edge& edge = inbox.edges[e];
        add_score_gradient(op.forward, inbox, edge, target, head,
                           edge.coefficient * (slopes[e] - mean), sums);
      }
    }
  }
  for (const Sums* each :
       {&sums.values, &sums.queries, &sums.source_scalars, &sums.target_scalars, &sums.vector}) {
    each->write();
  }
}

}  // namespace vicinal::reference
