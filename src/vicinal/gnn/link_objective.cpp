// Links as an objective: docs/tasks.md defines its metrics.
#include <cmath>
#include <deque>

#include <fmt/format.h>

#include "vicinal/gnn/carrying.hpp"
#include "vicinal/gnn/link_scores.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/gnn/rater.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/topology/listed.hpp"

namespace vicinal {
namespace {

/// Beyond these, evenly spaced samples stand for all.
constexpr Index most_ranked_scores = Index{1} << 32;
constexpr Index least_ranked_queries = 1000;
constexpr Index most_training_pairs = 100'000;
constexpr Index listed_candidates = 20;

using Figures = std::map<Metric, double>;

std::vector<NodeId> edges_in(const ViewShard& view, Part part) {
  return in_part(view.view().items, view.whole().split, part);
}

Figures figures_of_ranks(const Queries& queries, const Candidates::Ranks& ranks) {
  Figures sums;
  const float* scores = ranks.scores.data<float>();
  const float* higher = ranks.higher.data<float>();
  for (const float others : ranks.higher.span<const float>()) {
    const double share = 1 / static_cast<double>(queries.all_answers());
    sums[Metric::mrr] += share / (1 + others);
    sums[Metric::hits_at_1] += others < 0.5F ? share : 0;
    sums[Metric::hits_at_3] += others <= 2 ? share : 0;
    sums[Metric::hits_at_10] += others <= 9 ? share : 0;
  }
  // In a list, a query's answers also compete with each other.
  std::vector<std::pair<float, float>> own;
  for (Index query = 0; query < queries.size(); ++query) {
    own.resize(queries.answers(query).size());
    for (auto& answer : own) answer = {-*scores++, *higher++};
    std::ranges::sort(own);
    double found = 0;
    double gain = 0;
    double ideal = 0;
    for (Index i = 0; i < std::min(std::ssize(own), listed_candidates); ++i) {
      const double place = static_cast<double>(i + 1) + own[i].second;
      found += place <= listed_candidates ? 1 : 0;
      gain += place <= listed_candidates ? 1 / std::log2(place + 1) : 0;
      ideal += 1 / std::log2(i + 2);
    }
    sums[Metric::recall_at_20] += found / static_cast<double>(std::ssize(own) * queries.size());
    sums[Metric::ndcg_at_20] += gain / ideal / static_cast<double>(queries.size());
  }
  return sums;
}

class LinkObjective final : public Objective {
 public:
  LinkObjective(std::span<const ViewShard> views, const TrainOptions& options)
      : data_(views.front().whole()),
        communicator_(views.front().data.graph.shared_communicator()),
        key_(random_key(options.seed, RandomUse::negatives)),
        seed_(options.seed),
        width_(architecture_of(options, 1, 1, 1).widths.back()),
        is_sampled_(!options.fanouts.empty()),
        training_(data_, edges_in(views.front(), Part::train)) {
    if (training_.size() == 0) {
      throw InputError("the split has no training edges; mark some as train");
    }
    readout_ = {.task = Task::link, .is_calibrated = options.link_loss == LinkLoss::logistic};
    form_ = training_form(options, Task::link);
    form_.training_rows = training_.all_answers();
    form_.links = {options.link_loss, options.negatives, key_[0]};
    for (int part = 0; part < part_count; ++part) {
      part_sizes_.at(part) = count_part(data_.split, static_cast<Part>(part));
    }
    if (communicator_->rank() == 0) {
      known_ = Queries::known(data_, all_up_to(listed_of(data_).size()));
    }
  }

  Metric default_metric() const override { return link_metric(data_); }

  void bind(const ViewShard& view, const nn::Training& training,
            Bindings& bindings) const override {
    if (!view.trains() || !training.links || is_sampled_) return;
    const auto start = [&](Index rank) { return rank * training_.size() / communicator_->size(); };
    const Index first = start(communicator_->rank());
    const Index count = start(communicator_->rank() + 1) - first;
    // `add(query, sources)` appends the query's.
    const auto bind_graph = [&](ir::GraphRef graph, const std::string& key, Index source_count,
                                const auto& add) {
      bindings.bind(graph, view.planned(key, [&] {
        std::vector<NodeId> sources;
        std::vector<NodeId> targets;
        for (NodeId own = 0; own < count; ++own) {
          add(first + own, sources);
          targets.resize(sources.size(), own);
        }
        return local_topology(bindings.context(), sources, source_count, targets, count);
      }));
    };
    const Index nodes = data_.graph.nodes();
    const nn::LinkInputs& links = *training.links;
    bind_graph(links.queries, "queries", nodes,
               [&](Index query, auto& to) { to.push_back(training_.node(query)); });
    bind_graph(links.relations, "queries' relations", links.relations.sources().count,
               [&](Index query, auto& to) { to.push_back(training_.relation(query)); });
    bind_graph(links.positives, "positives", nodes, [&](Index query, auto& to) {
      std::ranges::copy(training_.answers(query), std::back_inserter(to));
    });
    const Index each = form_.links.negatives;
    bind_graph(links.negatives, fmt::format("negatives {} {}", each, seed_), nodes,
               [&](Index query, auto& to) {
                 const auto [lowest, size] = training_.candidates(query);
                 const RandomKey key = key_[1][query];
                 for (Index i = 0; i < each * std::ssize(training_.answers(query)); ++i) {
                   to.push_back(static_cast<NodeId>(lowest + key[i].below(size)));
                 }
               });
  }

  void add_scoring(const ViewShard& view, Executable scoring,
                   const Tensor& relation_vectors) override {
    const Executable& program = programs_.emplace_back(std::move(scoring));
    add_judges(view, [&program] { program.run(); }, {program.result(0), relation_vectors});
  }

  /// Each rank computes a range of the embeddings, and the first gets all.
  void score_with(std::span<const ViewShard> views, const OutputsOf& outputs_of,
                  const Tensor& relation_vectors) override {
    scorings_.clear();
    programs_.clear();
    Context& context = communicator_->context();
    const Index count = data_.graph.nodes();
    const auto start = [&](Index rank) { return rank * count / communicator_->size(); };
    std::vector<NodeId> nodes(start(communicator_->rank() + 1) - start(communicator_->rank()));
    std::iota(nodes.begin(), nodes.end(), start(communicator_->rank()));
    const Layout layout = Layout::padded(DType::float32, {known_ ? count : 0, width_});
    const Tensor all = 2 * layout.bytes() <= context.available_bytes()
                           ? context.empty(layout)
                           : context.across_link(layout);
    for (const ViewShard& view : views) {
      if (!view.scores()) continue;
      const Work embed = [this, all, compute = outputs_of(view, nodes)] {
        const Tensor rows = stack_rows(*communicator_, compute());
        if (rows) communicator_->context().copy(all, rows);
      };
      add_judges(view, embed, {all, relation_vectors});
    }
  }

  void add_judges(const ViewShard& view, Work embed, const Embeddings& embeddings) {
    Scoring& added = scorings_.emplace_back(Scoring{std::move(embed)});
    if (!known_) return;
    for (const Part part : {Part::train, Part::valid, Part::test}) {
      const std::vector<NodeId> edges = edges_in(view, part);
      if (edges.empty()) continue;
      const ListedEdges pairs = with_negatives(edges, part);
      Judge& judge = added.judges.emplace_back(
          Judge{part, plan_pair_scores(communicator_->context(), embeddings, pairs),
                raters_of(pairs.size())});
      if (part == Part::train) continue;
      const Queries all(data_, edges);
      const Index most = std::max(least_ranked_queries, most_ranked_scores / data_.graph.nodes());
      judge.queries = all.every(ceil_div(all.size(), most));
      judge.candidates.emplace(communicator_->context(), embeddings, *judge.queries, *known_,
                               data_.schema.relations.empty());
    }
  }

  const Executable& scoring() const override { return programs_.front(); }

  Verdict rate(const std::vector<Metric>& metrics, bool /*decides*/) const override {
    std::array<Figures, part_count> figures;
    for (const Scoring& scoring : scorings_) {
      scoring.embed();
      for (const Judge& judge : scoring.judges) {
        Figures& own = figures.at(static_cast<int>(judge.part));
        if (judge.queries && judge.candidates && !std::ranges::all_of(metrics, is_ranking)) {
          own = figures_of_ranks(*judge.queries, judge.candidates->rank_answers());
        }
        if (std::ranges::none_of(metrics, is_ranking)) continue;
        const Tensor scores = judge.pairs();
        for (const Rater& rater : judge.raters) {
          if (std::ranges::count(metrics, rater.metric()) == 0) continue;
          own[rater.metric()] = rater(scores.reshape({scores.size(), 1})).test.value_or(NAN);
        }
      }
    }
    Verdict verdict;
    for (const Metric metric : metrics) {
      const Quality quality = Quality::of([&](Part part) {
        const Figures& own = figures.at(static_cast<int>(part));
        return own.contains(metric) ? std::optional(own.at(metric)) : std::nullopt;
      });
      verdict.ratings.push_back({metric, communicator_->broadcast(quality)});
    }
    return verdict;
  }

 private:
  struct Judge {
    Part part;
    std::function<Tensor()> pairs;
    std::array<Rater, 2> raters;
    std::optional<Queries> queries = {};
    std::optional<Candidates> candidates = {};
  };
  struct Scoring {
    Work embed;
    std::vector<Judge> judges = {};  ///< on the first rank
  };

  /// Each link, and then a pair of the same types that is drawn from those that are none.
  ListedEdges with_negatives(const std::vector<NodeId>& edges, Part part) const {
    const ListedEdges& all = listed_of(data_);
    const std::vector<NodeId> starts = type_starts(data_);
    const Index step = part == Part::train ? ceil_div(std::ssize(edges), most_training_pairs) : 1;
    ListedEdges pairs;
    for (Index i = 0; known_ && i < std::ssize(edges); i += step) {
      const NodeId e = edges[i];
      const NodeId number = all.relation(e);
      const Relation relation = all.relations.empty() ? Relation() : data_.schema.relations[number];
      const auto drawn = [&](Index type, Index draw) {
        return static_cast<NodeId>(starts[type] +
                                   key_[2][e][draw].below(starts[type + 1] - starts[type]));
      };
      NodeId source = 0;
      NodeId target = 0;
      for (Index draw = 0; draw < 64; draw += 2) {
        source = drawn(relation.source_type, draw);
        target = drawn(relation.target_type, draw + 1);
        if (source != target && !known_->links(source, number, target)) break;
      }
      pairs.sources.insert(pairs.sources.end(), {all.sources[e], source});
      pairs.targets.insert(pairs.targets.end(), {all.targets[e], target});
      pairs.relations.insert(pairs.relations.end(), 2, number);
    }
    return pairs;
  }

  std::array<Rater, 2> raters_of(Index pairs) const {
    std::vector<float> truths(pairs);
    for (Index i = 0; i < pairs; i += 2) truths[i] = 1;
    const auto by = [&](Metric metric) {
      return Rater(communicator_->context(), metric, {Task::multilabel},
                   Tensor::of(truths).reshape({pairs, 1}),
                   Tensor::of(std::vector(pairs, Part::test)), 1);
    };
    return {by(Metric::roc_auc), by(Metric::pr_auc)};
  }

  const Dataset& data_;
  SharedCommunicator communicator_;
  RandomKey key_;
  std::uint64_t seed_;
  Index width_;  ///< of an embedding
  bool is_sampled_;
  Queries training_;
  std::optional<Queries> known_;
  std::deque<Executable> programs_;
  std::vector<Scoring> scorings_;
};

}  // namespace

std::unique_ptr<Objective> link_objective(std::span<const ViewShard> views,
                                          const TrainOptions& options) {
  return std::make_unique<LinkObjective>(views, options);
}

}  // namespace vicinal
