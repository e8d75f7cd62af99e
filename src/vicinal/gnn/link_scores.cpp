#include "vicinal/gnn/link_scores.hpp"

#include <algorithm>

#include "vicinal/kernels/links/links.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal {
namespace {

std::vector<Relation> relations_of(const Dataset& data) {
  return data.schema.relations.empty() ? std::vector<Relation>(1) : data.schema.relations;
}

QueryRows query_rows(const Embeddings& embeddings, const Tensor& nodes, const Tensor& relations,
                     Index first = 0) {
  return {embeddings.nodes.matrix(), embeddings.relations.matrix(), nodes.data<NodeId>() + first,
          relations.data<NodeId>() + first};
}

}  // namespace

Queries::Queries(const Dataset& data, const std::vector<NodeId>& edges, bool adds_reverses)
    : nodes_(std::max<Index>(data.graph.nodes(), 1)) {
  const std::vector<Relation> relations = relations_of(data);
  const std::vector<NodeId> starts = type_starts(data);
  for (NodeId number = 0; const Relation& relation : relations) {
    const std::pair targets{starts[relation.target_type],
                            starts[relation.target_type + 1] - starts[relation.target_type]};
    kinds_.push_back({targets, number, false});
    if (relation.source_type == relation.target_type) kinds_.push_back({targets, number, true});
    ++number;
  }
  std::ranges::stable_sort(kinds_, {}, &Kind::candidates);
  kinds_of_.assign(relations.size(), {-1, -1});
  for (Index number = 0; const Kind& kind : kinds_) {
    // In an undirected graph both ends ask the same.
    kinds_of_[kind.relation].at(kind.is_turned ? 1 : 0) =
        kind.is_turned && data.graph.symmetric() ? number - 1 : number;
    ++number;
  }
  add_answers(listed_of(data), edges, adds_reverses);
}

// One kind at a time, so that a node and its answer fit in one word.
void Queries::add_answers(const ListedEdges& listed, const std::vector<NodeId>& edges,
                          bool adds_reverses) {
  std::vector<std::vector<NodeId>> of_relations(kinds_of_.size());
  for (const NodeId e : edges) of_relations[listed.relation(e)].push_back(e);
  std::vector<std::uint64_t> pairs;
  for (Index kind = 0; kind < std::ssize(kinds_); ++kind) {
    const std::vector<NodeId>& own = of_relations[kinds_[kind].relation];
    const auto [ahead, back] = kinds_of_[kinds_[kind].relation];
    if (kind != ahead && kind != back) continue;
    pairs.clear();
    const bool goes_ahead = kind == ahead || adds_reverses;
    const bool goes_back = kind == back || adds_reverses;
    pairs.reserve(own.size() * (goes_ahead && goes_back ? 2 : 1));
    for (const NodeId e : own) {
      const std::uint64_t source = listed.sources[e];
      const std::uint64_t target = listed.targets[e];
      if (goes_ahead) pairs.push_back(source << 32 | target);
      if (goes_back) pairs.push_back(target << 32 | source);
    }
    std::ranges::sort(pairs);
    pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());
    for (const std::uint64_t pair : pairs) {
      const Index key = kind * nodes_ + static_cast<Index>(pair >> 32);
      if (keys_.empty() || keys_.back() != key) {
        keys_.push_back(key);
        offsets_.push_back(offsets_.back());
      }
      answers_.push_back(static_cast<NodeId>(pair & 0xffffffff));
      ++offsets_.back();
    }
  }
}

Queries Queries::known(const Dataset& data, const std::vector<NodeId>& edges) {
  return {data, edges, data.schema.relations.empty()};
}

std::span<const NodeId> Queries::answers_by_key(Index key) const {
  const auto found = std::ranges::lower_bound(keys_, key);
  return found == keys_.end() || *found != key ? std::span<const NodeId>()
                                               : answers(found - keys_.begin());
}

std::span<const NodeId> Queries::answers(const Queries& other, Index query) const {
  return answers_by_key(other.keys_[query]);
}

bool Queries::links(NodeId source, NodeId relation, NodeId target) const {
  return std::ranges::binary_search(answers_by_key(kinds_of_[relation][0] * nodes_ + source),
                                    target);
}

Queries Queries::without_any() const {
  Queries none;
  std::tie(none.nodes_, none.kinds_, none.kinds_of_) = std::tie(nodes_, kinds_, kinds_of_);
  return none;
}

Queries Queries::every(Index step) const {
  Queries some = without_any();
  for (Index query = 0; query < size(); query += step) {
    some.keys_.push_back(keys_[query]);
    std::ranges::copy(answers(query), std::back_inserter(some.answers_));
    some.offsets_.push_back(some.all_answers());
  }
  return some;
}

Queries Queries::for_top(const Dataset& data) const {
  const std::vector<Relation> relations = relations_of(data);
  const std::vector<NodeId> starts = type_starts(data);
  Queries asked = without_any();
  for (Index kind = 0; kind < std::ssize(kinds_); ++kind) {
    const Relation& own = relations[kinds_[kind].relation];
    if (kinds_[kind].is_turned || !own.is_predicted) continue;
    const bool is_alone = std::ranges::count_if(relations, [&](const Relation& other) {
                            return other.is_predicted && other.source_type == own.source_type &&
                                   other.target_type == own.target_type;
                          }) == 1;
    for (Index node = starts[own.source_type]; node < starts[own.source_type + 1]; ++node) {
      if (is_alone || !answers_by_key(kind * nodes_ + node).empty()) {
        asked.keys_.push_back(kind * nodes_ + node);
      }
    }
  }
  asked.offsets_.resize(asked.keys_.size() + 1);
  return asked;
}

std::function<Tensor()> plan_pair_scores(Context& context, const Embeddings& embeddings,
                                         const ListedEdges& pairs) {
  const auto placed = [&](const std::vector<NodeId>& list) {
    return context.to_device(Tensor::of(list));
  };
  return [&context, embeddings, sources = placed(pairs.sources), targets = placed(pairs.targets),
          relations =
              placed(pairs.relations.empty() ? std::vector<NodeId>(pairs.size()) : pairs.relations),
          scores = context.zeros(DType::float32, {pairs.size()})] {
    run(context, LinkOp(ScorePairs{scores.size(), query_rows(embeddings, sources, relations),
                                   targets.data<NodeId>(), scores.data<float>()}));
    return scores;
  };
}

Candidates::Candidates(Context& context, Embeddings embeddings, const Queries& queries,
                       const Queries& known, bool leaves_out_self)
    : context_(&context), embeddings_(std::move(embeddings)) {
  std::vector<NodeId> nodes(queries.size());
  std::vector<NodeId> relations(queries.size());
  for (Index query = 0; query < queries.size(); ++query) {
    nodes[query] = queries.node(query);
    relations[query] = queries.relation(query);
  }
  const auto placed = [&](const std::vector<NodeId>& list) {
    return context.to_device(Tensor::of(list));
  };
  nodes_ = placed(nodes);
  relations_ = placed(relations);
  of_answers_ = context.zeros(DType::float32, {2 * queries.all_answers()});
  const Index all = embeddings_.nodes.rows();
  const Index width = embeddings_.nodes.columns();
  const Index most_rows =
      std::clamp<Index>((context.on_gpu() ? 1 << 26 : 1 << 23) / std::max<Index>(all, 1), 1,
                        std::max<Index>(queries.size(), 1));
  queries_ = context.zeros(DType::float32, {most_rows, width});
  scores_ = context.allocate(scratch_bytes(most_rows, all));
  Storage workspace;
  for (Index first = 0, end = 0; first < queries.size(); first = end) {
    const auto [start, count] = queries.candidates(first);
    std::array<std::vector<NodeId>, 4> cells;
    for (; end < std::min(queries.size(), first + most_rows) &&
           queries.candidates(end) == queries.candidates(first);
         ++end) {
      const auto add = [&, start = start](std::size_t to, std::span<const NodeId> candidates) {
        cells.at(to).insert(cells.at(to).end(), candidates.size(),
                            static_cast<NodeId>(end - first));
        for (const NodeId node : candidates) cells.at(to + 1).push_back(node - start);
      };
      add(0, queries.answers(end));
      add(2, known.answers(queries, end));
      if (leaves_out_self && nodes[end] >= start && nodes[end] < start + count) {
        add(2, {&nodes[end], 1});
      }
    }
    const MakeQueries make{end - first, query_rows(embeddings_, nodes_, relations_, first),
                           rows_of(queries_.matrix(), 0, end - first)};
    const Matrix scores = scratch_matrix(scores_, end - first, count);
    const Matmul product{
        make.output, rows_of(embeddings_.nodes.matrix(), start, count), scores, {.right = true}};
    if (const Index bytes = matmul_workspace_bytes(context, product.size());
        bytes > workspace.bytes) {
      workspace = context.allocate(bytes);
    }
    const Work score = [&context, make, workspace,
                        multiply = count > 0 ? plan(context, product, workspace) : Work([] {})] {
      run(context, LinkOp(make));
      multiply();
    };
    tiles_.push_back({first,
                      start,
                      scores,
                      score,
                      {placed(cells[0]), placed(cells[1])},
                      {placed(cells[2]), placed(cells[3])}});
  }
}

void Candidates::hide_known(const Tile& tile) const {
  const auto& [rows, columns] = tile.known;
  run(*context_,
      LinkOp(TakeScores{
          rows.size(), {tile.scores, rows.data<NodeId>(), columns.data<NodeId>()}, nullptr}));
}

Candidates::Ranks Candidates::rank_answers() const {
  const Index answers = of_answers_.size() / 2;
  for (auto* scores = of_answers_.data<float>(); const Tile& tile : tiles_) {
    const auto& [rows, columns] = tile.answers;
    const ScoreCells cells{tile.scores, rows.data<NodeId>(), columns.data<NodeId>()};
    tile.score();
    run(*context_, LinkOp(TakeScores{rows.size(), cells, scores}));
    hide_known(tile);
    run(*context_, LinkOp(CountHigher{rows.size(), cells, scores, scores + answers}));
    scores += rows.size();
  }
  const Tensor both = context_->download(of_answers_);
  return {both.slice(0, 0, answers), both.slice(0, answers, answers)};
}

Candidates::Top Candidates::top(Index count) const {
  const Top all{Tensor::host(DType::int32, {nodes_.size(), count}),
                Tensor::host(DType::float32, {nodes_.size(), count})};
  const Top of_tile{context_->empty(Layout::contiguous(DType::int32, {queries_.rows(), count})),
                    context_->empty(Layout::contiguous(DType::float32, {queries_.rows(), count}))};
  for (const Tile& tile : tiles_) {
    const Index rows = tile.scores.rows;
    tile.score();
    hide_known(tile);
    run(*context_, LinkOp(TakeTop{rows, tile.scores, count, of_tile.nodes.data<NodeId>(),
                                  of_tile.scores.data<float>()}));
    context_->copy(all.nodes.slice(0, tile.first, rows), of_tile.nodes.slice(0, 0, rows));
    context_->copy(all.scores.slice(0, tile.first, rows), of_tile.scores.slice(0, 0, rows));
    for (Index i = tile.first * count; i < (tile.first + rows) * count; ++i) {
      NodeId& node = all.nodes.data<NodeId>()[i];
      node = all.scores.data<float>()[i] == -INFINITY ? -1 : node + tile.first_candidate;
    }
  }
  return all;
}

}  // namespace vicinal
