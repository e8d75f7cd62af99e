#include "vicinal/gnn/pieces.hpp"

#include <algorithm>
#include <set>

#include "vicinal/graph/rows.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal {
namespace {

void add_once(std::vector<ir::Value>& values, ir::Value value) {
  if (std::ranges::count(values, value) == 0) values.push_back(value);
}

bool reads_sources(const ir::Node& node) {
  const auto* gather = node.as<ir::Gather>();
  return node.as<ir::Spmm>() != nullptr || (gather != nullptr && gather->end == End::source);
}

/// Each may bring a node of its own, for which some widest rows are held at once.
Index edges_in_piece(const Context& context, const std::vector<Index>& widths) {
  const Index bytes = 16 * std::ranges::max(widths) * Index{sizeof(float)};
  return std::clamp<Index>(context.available_bytes() / bytes, 64, 1 << 21);
}

}  // namespace

Pieces::Pieces(const Model& model, const ViewShard& view, Precision precision,
               std::vector<NodeId> nodes, bool gives_embeddings)
    : view_(view),
      network_(model, view, {.precision = precision, .coverage = ir::Coverage::piece}),
      samplers_{network_.sampler({}), network_.sampler({all_neighbors})} {
  const nn::Network::Outputs outputs = network_.network().forward();
  wanted_ = gives_embeddings ? outputs.embeddings : outputs.logits;
  hops_ = ir::hops_behind({wanted_}, wanted_.rows());
  stages_.resize(hops_[wanted_.id()] + 1);
  stages_.back().nodes = std::move(nodes);
  stages_.back().outputs = {wanted_};
  for (int number = hops_[wanted_.id()]; number >= 0; --number) {
    if (number > 0) {
      stages_[number - 1].nodes =
          with_sources(view.data.graph.incoming().matrix, stages_[number].nodes);
    }
    find_cuts(number);
    compile(number);
  }
}

/// Rows of an earlier hop are given. Those of none are too if neighbours read them, and are
/// otherwise computed again from the features.
void Pieces::find_cuts(int number) {
  Stage& stage = stages_[number];
  std::set<std::pair<Index, bool>> seen;
  const std::function<void(ir::Value, bool)> visit = [&](ir::Value value, bool is_at_source) {
    value = storage_of(value);
    const ir::Node& node = value.producer();
    if (value.is_constant() || node.as<ir::Input>() != nullptr ||
        !seen.emplace(value.id(), is_at_source).second) {
      return;
    }
    if (node.as<ir::SumRows>() != nullptr && node.inputs.front().rows().symbol >= 0) {
      throw InputError("this model sums over all nodes, and so cannot run on some of them");
    }
    const int hops = hops_[value.id()];
    if (value.rows() == wanted_.rows() && hops < number && (hops > 0 || is_at_source)) {
      add_once(stage.given, value);
      return add_once(stages_[hops].outputs, value);
    }
    for (const ir::Value input : node.inputs) visit(input, reads_sources(node));
  };
  for (const ir::Value output : stage.outputs) visit(output, false);
}

void Pieces::compile(int number) {
  Stage& stage = stages_[number];
  if (stage.outputs.empty()) return;
  nn::Network& network = network_.network();
  const std::vector<ir::Value> outputs =
      number == 0
          ? stage.outputs
          : stage.pruning.emplace(network.function, wanted_.rows(), 1)(stage.outputs, stage.given);
  stage.program.emplace(outputs, stage.given);
  stage.reads_features =
      std::ranges::any_of(ir::nodes_behind(outputs, stage.given), [&](const ir::Node* node) {
        return node->outputs.front() == network.features ||
               node->outputs.front() == network.pairs.features;
      });
}

Tensor Pieces::stored_rows(ir::Value value, const std::vector<NodeId>& nodes) const {
  const std::vector<NodeId>& all = stages_[hops_[value.id()]].nodes;
  std::vector<NodeId> rows(nodes.size());
  parallel_for(std::ssize(rows), 1 << 12, [&](Index i) {
    rows[i] = static_cast<NodeId>(std::ranges::lower_bound(all, nodes[i]) - all.begin());
  });
  return take_rows(stored_.at(value.id()), Tensor::of(rows));
}

void Pieces::run_piece(int number, Index first, Index end) {
  const Stage& stage = stages_[number];
  if (!stage.program) return;
  Context& context = view_.data.graph.context();
  const Sample sample =
      samplers_.at(std::min(number, 1))(std::span(stage.nodes).subspan(first, end - first), {});
  const Subgraph piece = network_.subgraph_of(sample, stage.reads_features);
  Bindings bindings = network_.bind(piece, stage.pruning ? &*stage.pruning : nullptr);
  for (const ir::Value value : stage.given) {
    bindings.bind(value, context.to_device(stored_rows(value, piece.nodes)));
  }
  const Executable once(*stage.program, bindings, {.captures = false});
  once.run();
  for (Index i = 0; const ir::Value output : stage.outputs) {
    context.copy(stored_.at(output.id()).slice(0, first, end - first), once.result(i++));
  }
}

Tensor Pieces::run() {
  const CsrView graph = view_of(view_.data.graph.incoming().matrix);
  const Index most = edges_in_piece(view_.data.graph.context(), network_.network().model.widths);
  for (int number = 0; number < std::ssize(stages_); ++number) {
    const Stage& stage = stages_[number];
    const Index count = std::ssize(stage.nodes);
    for (const ir::Value output : stage.outputs) {
      stored_[output.id()] = Tensor::host(output.dtype(), {count, output.width()});
    }
    for (Index first = 0, end = 0; first < count; first = end) {
      for (Index edges = 0; end < count && edges < most; ++end) {
        edges += 1 + (number > 0 ? graph.length(stage.nodes[end]) : 0);
      }
      run_piece(number, first, end);
    }
    for (const ir::Value value : stage.given) {
      const auto reads_it = [&](const Stage& later) {
        return std::ranges::count(later.given, value) > 0;
      };
      if (std::none_of(stages_.begin() + number + 1, stages_.end(), reads_it)) {
        stored_.erase(value.id());
      }
    }
  }
  return stored_.extract(wanted_.id()).mapped();
}

}  // namespace vicinal
