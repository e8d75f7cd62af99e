#include "vicinal/kernels/topology/topology.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/parts.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"
#include "vicinal/kernels/topology/loops.hpp"

namespace vicinal {
namespace {

InputError unsorted_rows() {
  return InputError("values on edges need a graph whose rows are sorted; convert it again");
}

/// Ids that no other rank's rows have.
Tensor distinct_ids(Communicator& communicator, Index rows) {
  const std::vector<Index> counts = communicator.all_gather(std::vector{rows});
  std::vector<NodeId> ids(rows);
  std::iota(ids.begin(), ids.end(),
            std::accumulate(counts.begin(), counts.begin() + communicator.rank(), Index{0}));
  return Tensor::of(ids);
}

const ShardEdges& edges_of(const Adjacency& adjacency) {
  return dynamic_cast<const ShardAdjacency&>(adjacency).edges();
}

const ListAdjacency& as_list(const Adjacency& adjacency) {
  if (const auto* list = dynamic_cast<const ListAdjacency*>(&adjacency)) return *list;
  throw InputError("this needs a topology that was made from a list of edges");
}

}  // namespace

Topology::Topology(SharedCommunicator communicator, Index sources, Index targets)
    : communicator_(std::move(communicator)), sources_(sources), targets_(targets) {}

Topology::Topology(const GraphShard& graph, const TopologyOptions& options)
    : Topology(graph.shared_communicator(), graph.nodes(), graph.nodes()) {
  validate(options.tuning);
  shard_ = graph;
  node_ids_ = graph.ids();
  options_ = options;
  edges_ = entries_ = graph.incoming().matrix.entries();
}

Topology::Topology(Context& context, const EdgeList& edges)
    : Topology(std::make_shared<Communicator>(context), edges.source_count, edges.target_count) {
  for (std::size_t end = 0; SortedEdges& side : sort_edges(context, edges)) {
    const Tensor ids = side.numbers;
    edges_ = side.count;
    entries_ = ids.size();
    sides_.at(end++) = {std::make_shared<const ListAdjacency>(context, std::move(side)), ids};
  }
}

Topology::Topology(const std::shared_ptr<const HaloPlan>& halo, const EdgeList& edges,
                   const TopologyOptions& options)
    : Topology(halo->shared_communicator(), halo->own_rows(), edges.target_count) {
  validate(options.tuning);
  options_ = options;
  node_ids_ = distinct_ids(*communicator_, sources_);
  const NumberedEdges incoming = by_target(edges, halo);
  edges_ = incoming.id_count;
  entries_ = incoming.edges.matrix.entries();
  sides_.front() = host_side(incoming);
}

Topology::Topology(const PaddedEdges& edges)
    : Topology(std::make_shared<Communicator>(edges.recording->context()), edges.list.source_count,
               edges.list.target_count) {
  padded_ = edges;
  edges_ = entries_ = edges.list.sources.size() + edges.loops();
}

const GraphShard& Topology::shard() const {
  if (!shard_) throw InputError("this needs a topology that was made from a shard");
  return *shard_;
}

std::shared_ptr<const Topology> Topology::with_self_loops() const {
  if (padded_) {
    PaddedEdges looped = *padded_;
    looped.list.renews_loops = true;
    return std::make_shared<const Topology>(looped);
  }
  const std::scoped_lock lock(mutex_);
  if (auto known = looped_.lock()) return known;
  const auto looped = std::make_shared<Topology>(shard(), options_);
  const MissingLoops missing = missing_loops(shard().incoming().matrix);
  looped->adds_loops_ = true;
  looped->edges_ = looped->entries_ = entries_ + missing.count;
  if (communicator_->max(missing.weights ? 0 : 1) == 0) {
    looped->before_loops_ = shared_from_this();
    looped->added_loops_ = context().to_device(missing.weights);
  }
  looped_ = looped;
  return looped;
}

std::shared_ptr<const Topology> Topology::block(const std::vector<NodeId>& targets,
                                                const std::vector<NodeId>* sources) const {
  Csr matrix = take_rows(shard().incoming().matrix, Tensor::of(targets));
  if (adds_loops_) matrix = with_one_self_loop(matrix, targets);
  const ShardEdges edges = with_sources_among({matrix, shard().incoming().halo}, sources);
  const Index own_sources = sources == nullptr ? sources_ : std::ssize(*sources);
  const std::shared_ptr<Topology> block(new Topology(communicator_, own_sources, matrix.rows));
  block->is_block_ = true;
  block->options_ = options_;
  // Both would take its rows and its columns for the same nodes.
  block->options_.tuning.order = VisitOrder::as_given;
  block->options_.tuning.blocks = Blocks::never;
  block->edges_ = block->entries_ = matrix.entries();
  block->sides_.front() = {
      std::make_shared<const ShardAdjacency>(context(), edges, Tensor(), block->options_),
      Tensor()};
  return block;
}

Topology::Side Topology::transposed_block() const {
  const ShardEdges edges = transposed(edges_of(by(End::target)));
  return {std::make_shared<const ShardAdjacency>(context(), edges, Tensor(), options_)};
}

Tensor Topology::degrees(bool is_weighted) const {
  if (!before_loops_) return by(End::target).degrees(is_weighted, {});
  return before_loops_->by(End::target).degrees(is_weighted, context().download(added_loops_));
}

std::shared_ptr<const Topology> Topology::tuned(Blocks blocks) const {
  const std::shared_ptr<Topology> tuned(new Topology(communicator_, sources_, targets_));
  tuned->tuned_with_ = blocks;
  tuned->edges_ = edges_;
  tuned->entries_ = entries_;
  tuned->sides_.front() = {as_list(by(End::target)).tuned(blocks), edge_ids(End::target)};
  return tuned;
}

const SortedEdges& Topology::sorted(End end) const {
  return as_list(by(end)).sorted();
}

const Adjacency& Topology::by(End end) const {
  const std::scoped_lock lock(mutex_);
  Side& side = sides_[number_of(end)];
  if (!side.adjacency) {
    side = shard_      ? side_of_shard(end)
           : padded_   ? padded_side(end)
           : is_block_ ? transposed_block()
           : node_ids_ ? host_side(outgoing_edges())
                       : transposed_list();
  }
  return *side.adjacency;
}

Topology::Side Topology::side_of_shard(End end) const {
  if (end == End::source && shard().symmetric()) {
    by(End::target);
    return {sides_.front().adjacency};
  }
  ShardEdges edges = end == End::target ? shard().incoming() : shard().outgoing();
  if (adds_loops_) edges.matrix = with_one_self_loop(edges.matrix);
  return {std::make_shared<const ShardAdjacency>(context(), std::move(edges), node_ids_, options_),
          end == End::target ? std::optional(Tensor()) : std::nullopt};
}

Topology::Side Topology::padded_side(End end) const {
  const auto side = std::make_shared<const PaddedAdjacency>(padded_.value_or(PaddedEdges()), end);
  return {side, side->edge_ids()};
}

Topology::Side Topology::host_side(const NumberedEdges& edges) const {
  return {std::make_shared<const ShardAdjacency>(context(), edges.edges, node_ids_, options_),
          context().to_device(edges.ids)};
}

NumberedEdges Topology::outgoing_edges() const {
  const Tensor ids = edge_ids(End::target);
  NumberedEdges outgoing =
      by_source({edges_of(by(End::target)), ids ? context().download(ids) : ids, edges_});
  leaving_ = outgoing.leaving;
  return outgoing;
}

/// A tuned list that is symmetric shares all but its ids.
Topology::Side Topology::transposed_list() const {
  const SortedEdges& own = sorted(End::target);
  SortedEdges other = transpose(context(), own);
  const Tensor ids = other.numbers;
  const auto same = [&](const Tensor& a, const Tensor& b) {
    return fingerprint(context(), a) == fingerprint(context(), b);
  };
  if (tuned_with_ && sources_ == targets_ && same(own.offsets, other.offsets) &&
      same(own.matrix.indices, other.matrix.indices)) {
    return {sides_.front().adjacency, ids};
  }
  const auto quick = std::make_shared<const ListAdjacency>(context(), std::move(other));
  return {tuned_with_ ? quick->tuned(*tuned_with_) : quick, ids};
}

Tensor Topology::edge_ids(End end) const {
  const std::scoped_lock lock(mutex_);
  const Adjacency& side = by(end);
  std::optional<Tensor>& known = sides_[number_of(end)].edge_ids;
  if (known) return *known;
  const NumberedEdges outgoing = outgoing_edges();
  if (!std::ranges::equal(outgoing.edges.matrix.indices.span<const NodeId>(),
                          edges_of(side).matrix.indices.span<const NodeId>())) {
    throw unsorted_rows();
  }
  return known.emplace(context().to_device(outgoing.ids));
}

Index Topology::edge_id_count(End end) const {
  edge_ids(end);
  return edges() + (end == End::source && leaving_ ? leaving_->rows() : 0);
}

Tensor Topology::take_edges(const Features& whole, End end) const {
  if (whole.rows() != shard().whole().edges() || adds_loops_) {
    throw InputError("the edge features need a row for each edge of the graph");
  }
  if (!node_ids_) return whole.dense();
  const auto& [matrix, halo] = shard().incoming();
  const Tensor nodes = halo ? halo->extend(node_ids_) : node_ids_;
  const Csr by_id = shard().rows_of_whole();
  const Tensor entries = Tensor::host(DType::int32, {edges()});
  const CsrView own = view_of(matrix);
  parallel_attempts(matrix.rows, 1024, [&, rows = view_of(by_id)](Index begin, Index last) {
    for (Index row = begin; row < last; ++row) {
      const Index ahead = shard().whole().offsets()[shard().id_of(row)] - rows.offsets[row];
      for (Index e = own.offsets[row], repeat = 0; e < own.offsets[row + 1]; ++e) {
        repeat = e > own.offsets[row] && own.indices[e - 1] == own.indices[e] ? repeat + 1 : 0;
        const Index source = nodes.data<NodeId>()[own.indices[e]];
        const EntryRange same = entries_in(rows, row, {source, source + 1});
        if (repeat >= same.size()) throw unsorted_rows();
        entries.data<NodeId>()[e] = static_cast<NodeId>(ahead + same.first + repeat);
      }
    }
  });
  const Tensor taken = take_rows(whole, entries).dense();
  edge_ids(end);
  return end == End::source && leaving_ ? leaving_->extend(taken) : taken;
}

Tensor Topology::with_leaving_edges(const Tensor& rows) const {
  const std::scoped_lock lock(mutex_);
  const Index count = edge_id_count(End::source);
  if (!leaving_) return rows;
  if (!leaving_exchange_) leaving_exchange_.emplace(leaving_, ExchangeOptions{.by_messages = true});
  const Tensor padded = context().empty(Layout::padded(rows.dtype(), {edges(), rows.columns()}));
  Tensor all = context().empty(Layout::contiguous(rows.dtype(), {count, rows.columns()}));
  run(context(), Pointwise{.input = rows.view(), .output = padded.view()});
  run(context(), Pointwise{.input = rows.view(), .output = rows_of(all.view(), 0, edges())});
  const ConstMatrix words = exchanged_words(padded.view());
  const auto append = [&](Index /*piece*/, ConstMatrix fetched) {
    run(context(),
        Pointwise{.input = ConstAnyMatrix::in_words(fetched, rows.columns(), rows.dtype()),
                  .output = rows_of(all.view(), edges(), count - edges())});
  };
  leaving_exchange_->run(words,
                         context().allocate(leaving_exchange_->workspace_bytes(words.columns)),
                         {.use = append});
  return all;
}

const SpmmPlan& Topology::in_use() const {
  const auto looped = looped_.lock();
  return looped && looped->has(End::target) ? looped->in_use() : by(End::target).in_use();
}

}  // namespace vicinal
