// Aggregation as its definition reads: a list of messages, in float64.
#include "vicinal/kernels/topology/reference.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal::reference {
namespace {

struct Message {
  Index source;
  double factor;
};

/// The messages that reach each node.
using Inboxes = std::vector<std::vector<Message>>;

void apply_gcn_norm(Inboxes& inboxes) {
  std::vector<double> scales;
  for (Index node = 0; auto& inbox : inboxes) {
    Message loop{node, 1};
    for (const Message& message : inbox) loop = message.source == node ? message : loop;
    std::erase_if(inbox, [&](const Message& message) { return message.source == node; });
    inbox.push_back(loop);
    double degree = 0;
    for (const Message& message : inbox) degree += message.factor;
    scales.push_back(degree == 0 ? 0 : 1 / std::sqrt(degree));
    ++node;
  }
  for (Index node = 0; auto& inbox : inboxes) {
    for (Message& message : inbox) message.factor *= scales[node] * scales[message.source];
    ++node;
  }
}

Inboxes messages_of(const Graph& graph, Reduce reduce) {
  const CsrView in = view_of(graph.incoming());
  Inboxes inboxes(graph.nodes());
  for (Index node = 0; node < graph.nodes(); ++node) {
    const double divisor = reduce == Reduce::mean ? static_cast<double>(in.length(node)) : 1;
    for (Index e = in.offsets[node]; e < in.offsets[node + 1]; ++e) {
      inboxes[node].push_back({in.indices[e], in.value(e) / divisor});
    }
  }
  if (reduce == Reduce::gcn) apply_gcn_norm(inboxes);
  return inboxes;
}

double reduce_inbox(const std::vector<Message>& inbox, Reduce reduce, ConstAnyMatrix input,
                    Index column) {
  double total = 0;
  for (const Message& message : inbox) {
    const double value = message.factor * input.row(message.source)[column];
    if (is_linear(reduce)) {
      total += value;
    } else if (&message == inbox.data()) {
      total = value;
    } else {
      total = reduce == Reduce::max ? std::max(total, value) : std::min(total, value);
    }
  }
  return total;
}

}  // namespace

void run(const Graph& graph, Reduce reduce, const Aggregate& op) {
  const Inboxes inboxes = messages_of(graph, reduce);
  parallel_for(graph.nodes(), 256, [&](Index node) {
    for (Index column = 0; column < op.output.columns; ++column) {
      const double total = reduce_inbox(inboxes[node], reduce, op.input, column);
      op.output.row(node).set(column, static_cast<float>(finish(op.epilogue, node, column, total)));
    }
  });
}

void run(const Graph& graph, Reduce reduce, const AggregateGradient& op) {
  const Inboxes inboxes = messages_of(graph, reduce);
  for (Index column = 0; column < op.input_gradient.columns; ++column) {
    std::vector<double> totals(graph.nodes());
    for (Index node = 0; node < graph.nodes(); ++node) {
      std::vector<Message> takers = inboxes[node];
      double fraction = op.output_gradient.row(node)[column];
      if (!is_linear(reduce) && !takers.empty()) {
        // Messages tie if they are equal as the float32 values that a forward pass compares.
        const auto extreme = static_cast<float>(reduce_inbox(takers, reduce, op.input, column));
        std::erase_if(takers, [&](const Message& message) {
          return static_cast<float>(message.factor * op.input.row(message.source)[column]) !=
                 extreme;
        });
        fraction /= static_cast<double>(takers.size());
      }
      for (const Message& message : takers) totals[message.source] += message.factor * fraction;
    }
    for (Index node = 0; node < graph.nodes(); ++node) {
      op.input_gradient.row(node).set(
          column, static_cast<float>(finish(op.epilogue, node, column, totals[node])));
    }
  }
}

}  // namespace vicinal::reference
