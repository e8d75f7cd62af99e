#include "vicinal/gnn/pieces.hpp"

#include <algorithm>
#include <set>

#include "vicinal/core/recycler.hpp"
#include "vicinal/gnn/carrying.hpp"
#include "vicinal/gnn/reach.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/kernels/topology/listed.hpp"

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
Index edges_in_piece(const Communicator& rank, const nn::Network& network) {
  const std::span widths =
      std::span(network.model.widths).subspan(network.features.is_factor() ? 1 : 0);
  const Index bytes = 16 * std::ranges::max(widths) * Index{sizeof(float)};
  return std::clamp<Index>(rank.context().available_bytes(rank.layout().sharers) / bytes, 64,
                           1 << 21);
}

}  // namespace

bool lacks_room_for_all(const GraphShard& graph, const Architecture& model, Precision precision) {
  const Index widest = *std::max_element(model.widths.begin() + 1, model.widths.end());
  Communicator& ranks = graph.communicator();
  return ranks.max(scratch_bytes(2 * graph.nodes(), widest, storage_of(precision)) -
                   graph.context().available_bytes(ranks.layout().sharers)) > 0;
}

Pieces::Pieces(const Model& model, const std::shared_ptr<StoredView>& stored, Precision precision,
               std::vector<NodeId> items, bool gives_embeddings)
    : view_(stored->view()),
      network_(model, stored,
               {.precision = precision, .coverage = ir::Coverage::piece, .takes_table_rows = true}),
      items_(std::move(items)),
      nodes_(network_.network().graph.targets()) {
  const nn::Network::Outputs outputs = network_.network().forward();
  wanted_ = gives_embeddings ? outputs.embeddings : outputs.logits;
  hops_ = ir::hops_behind({wanted_}, nodes_);
  stages_.resize(hops_[wanted_.id()] + (wanted_.rows() == nodes_ ? 1 : 2));
  stages_.back().outputs = {wanted_};
  for (auto number = static_cast<int>(stages_.size()) - 1; number >= 0; --number) {
    find_cuts(number);
    compile(number);
  }
  network_.read_whole_graph();
  stored->cache_features();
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
    if (value.rows() == nodes_ && hops < number && (hops > 0 || is_at_source)) {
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
      number == 0 || is_head(number)
          ? stage.outputs
          : stage.pruning.emplace(network.function, nodes_, 1, true)(stage.outputs, stage.given);
  stage.program.emplace(outputs, stage.given);
  stage.reads_features =
      std::ranges::any_of(ir::nodes_behind(outputs, stage.given), [&](const ir::Node* node) {
        return node->outputs.front() == network.features ||
               node->outputs.front() == network.pairs.features;
      });
}

Tensor Pieces::stored_rows(ir::Value value, const Tensor& nodes) const {
  const std::vector<NodeId>& all = stages_[hops_[value.id()]].items;
  return take_rows(stored_.at(value.id()),
                   Tensor::of(places_among(all, nodes.span<const NodeId>())));
}

std::vector<NodeId> Pieces::ends_of(const std::vector<NodeId>& edges) const {
  const ListedEdges& all = listed_of(view_.whole());
  std::vector<NodeId> ends = take_items(all.sources, edges);
  std::ranges::copy(take_items(all.targets, edges), std::back_inserter(ends));
  return ends;
}

Bindings Pieces::bind_head(const std::vector<NodeId>& edges) {
  const nn::Network& network = network_.network();
  Bindings bindings = network_.blank();
  Context& context = bindings.context();
  const Index count = std::ssize(edges);
  std::vector<NodeId> rows = all_up_to(count);
  for (const ir::GraphRef picker : network.to_items) {
    bindings.bind(picker, local_topology(context, rows, 2 * count, all_up_to(count), count));
    for (NodeId& row : rows) row += static_cast<NodeId>(count);
  }
  view_.bind_head_features(network, edges, bindings);
  return bindings;
}

void Pieces::run_program(const Stage& stage, Bindings& bindings, const Tensor& nodes, Index first) {
  if (!stage.program) return;
  Context& context = bindings.context();
  for (const ir::Value value : stage.given) {
    bindings.bind(value, context.to_device(stored_rows(value, nodes)));
  }
  const Executable once(*stage.program, bindings, {.captures = false, .folds = false});
  once.run();
  for (Index i = 0; const ir::Value output : stage.outputs) {
    const Tensor& rows = once.result(i++);
    context.copy(stored_.at(output.id()).slice(0, first, rows.rows()), rows);
  }
}

void Pieces::run_piece(int number, Index first, Index end) {
  const Stage& stage = stages_[number];
  const std::vector items(stage.items.begin() + first, stage.items.begin() + end);
  if (is_head(number)) {
    Bindings bindings = bind_head(items);
    return run_program(stage, bindings, Tensor::of(ends_of(items)), first);
  }
  Context& context = view_.data.graph.context();
  const auto recording = std::make_shared<Recording>(context);
  BoundSample piece = network_.bind(recording, {recording->upload(Tensor::of(items))},
                                    std::vector(std::min(number, 1), all_neighbors),
                                    stage.pruning ? &*stage.pruning : nullptr,
                                    stage.reads_features ? FeatureUse::any : FeatureUse::none);
  piece.take_table_rows();
  run_program(stage, piece.bindings(), context.download(piece.sample().nodes), first);
}

Index Pieces::reach_from(std::span<const NodeId> items) {
  Index bytes = 0;
  stages_.back().items.assign(items.begin(), items.end());
  for (auto number = static_cast<int>(stages_.size()) - 1; number >= 0; --number) {
    const Stage& stage = stages_[number];
    for (const ir::Value output : stage.outputs) {
      bytes += std::ssize(stage.items) * output.width() * size_of(output.dtype());
    }
    if (number == 0) break;
    stages_[number - 1].items =
        is_head(number) ? distinct_nodes(ends_of(stage.items))
                        : with_sources(view_.data.graph.whole().incoming(), stage.items);
  }
  return bytes;
}

Tensor Pieces::run(Index host_bytes) {
  std::vector<Tensor> groups;
  std::span<const NodeId> rest = items_;
  for (std::size_t size = rest.size(); groups.empty() || !rest.empty();) {
    size = std::min(size, rest.size());
    if (reach_from(rest.first(size)) > host_bytes && size > 1) {
      size = (size + 1) / 2;
      continue;
    }
    groups.push_back(run_stages());
    rest = rest.subspan(size);
  }
  return join_rows(groups);
}

Tensor Pieces::run_stages() {
  Context& context = view_.data.graph.context();
  const CsrView graph = view_of(view_.data.graph.whole().incoming());
  const Index most = edges_in_piece(view_.data.graph.communicator(), network_.network());
  const Recycler recycler(context);
  for (int number = 0; number < std::ssize(stages_); ++number) {
    const Stage& stage = stages_[number];
    const Index count = stage.program ? std::ssize(stage.items) : 0;
    for (const ir::Value output : stage.outputs) {
      stored_[output.id()] = Tensor::host(output.dtype(), {count, output.width()});
    }
    for (Index first = 0, end = 0; first < count; first = end) {
      for (Index edges = 0; end < count && edges < most; ++end) {
        edges += 1 + (is_head(number) ? 1 : number > 0 ? graph.length(stage.items[end]) : 0);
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
