#include <algorithm>
#include <cmath>
#include <vector>

#include "vicinal/ops/edges/edges.hpp"

namespace vicinal::reference {
namespace {

/// Calls `body(edge, source, target)`.
void each_edge(const Graph& graph, const auto& body) {
  const CsrView in = view_of(graph.incoming());
  for (Index target = 0; target < graph.nodes(); ++target) {
    for (Index e = in.offsets[target]; e < in.offsets[target + 1]; ++e) {
      body(e, in.indices[e], target);
    }
  }
}

}  // namespace

void run(const Graph& graph, const EdgeDot& op) {
  each_edge(graph, [&](Index e, Index source, Index target) {
    double total = 0;
    for (Index c = 0; c < op.sources.columns; ++c) {
      total += double{op.sources.row(source)[c]} * op.targets.row(target)[c];
    }
    op.output[e] = static_cast<float>(total);
  });
}

void run(const Graph& graph, const EdgeSoftmax& op) {
  std::vector<double> tops(graph.nodes(), -HUGE_VAL);
  std::vector<double> totals(graph.nodes());
  const auto term = [&](Index e, Index target) {
    return op.gradient == nullptr ? std::exp(op.input[e] - tops[target])
                                  : double{op.input[e]} * op.gradient[e];
  };
  each_edge(graph, [&](Index e, Index, Index target) {
    tops[target] = std::max<double>(tops[target], op.input[e]);
  });
  each_edge(graph, [&](Index e, Index, Index target) { totals[target] += term(e, target); });
  each_edge(graph, [&](Index e, Index, Index target) {
    op.output[e] =
        static_cast<float>(op.gradient == nullptr ? term(e, target) / totals[target]
                                                  : term(e, target) - op.input[e] * totals[target]);
  });
}

void run(const Graph& graph, const EdgeSum& op) {
  for (Index c = 0; c < op.input.columns; ++c) {
    std::vector<double> totals(graph.nodes());
    each_edge(graph, [&](Index e, Index from, Index to) {
      if (op.reversed) std::swap(from, to);
      totals[to] += double{op.weights[e]} * op.input.row(from)[c];
    });
    for (Index node = 0; node < graph.nodes(); ++node) {
      op.output.row(node).set(c, static_cast<float>(totals[node]));
    }
  }
}

}  // namespace vicinal::reference
