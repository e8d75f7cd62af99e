// Scores of links from the nodes' embeddings: for given pairs, or against all candidates, a tile at
// a time.
#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/graph/dataset.hpp"

namespace vicinal {

/// On the device.
struct Embeddings {
  Tensor nodes;
  Tensor relations;  ///< DistMult's vectors; absent for the dot product
};

/// "Which nodes does this one link to, by this relation?" Where both ends are of one type, the
/// target asks too. They are in the order of their candidates' types.
class Queries {
 public:
  /// With these listed edges as the answers, each once.
  Queries(const Dataset& data, const std::vector<NodeId>& edges, bool adds_reverses = false);
  /// What is no candidate. Without types that is a link's reverse too, which has the same score.
  static Queries known(const Dataset& data, const std::vector<NodeId>& edges);

  Index size() const { return std::ssize(keys_); }
  NodeId node(Index query) const { return static_cast<NodeId>(keys_[query] % nodes_); }
  NodeId relation(Index query) const { return kinds_[keys_[query] / nodes_].relation; }
  bool asks_for_targets(Index query) const { return !kinds_[keys_[query] / nodes_].is_turned; }
  /// The first node of their type, and how many there are.
  std::pair<NodeId, NodeId> candidates(Index query) const {
    return kinds_[keys_[query] / nodes_].candidates;
  }
  /// Rising.
  std::span<const NodeId> answers(Index query) const {
    return std::span(answers_).subspan(offsets_[query], offsets_[query + 1] - offsets_[query]);
  }
  Index all_answers() const { return std::ssize(answers_); }
  /// Here, to one of another's queries.
  std::span<const NodeId> answers(const Queries& other, Index query) const;
  bool links(NodeId source, NodeId relation, NodeId target) const;

  /// Evenly spaced ones.
  Queries every(Index step) const;
  /// Those for the targets of each relation that is predicted, without answers. Where several join
  /// the same types, a node asks only by those that it has.
  Queries for_top(const Dataset& data) const;

 private:
  struct Kind {
    std::pair<NodeId, NodeId> candidates;
    NodeId relation;
    bool is_turned;
  };

  Queries() = default;

  void add_answers(const ListedEdges& listed, const std::vector<NodeId>& edges, bool adds_reverses);
  std::span<const NodeId> answers_by_key(Index key) const;
  Queries without_any() const;

  Index nodes_ = 1;
  std::vector<Kind> kinds_;
  std::vector<std::array<Index, 2>> kinds_of_;  ///< each relation's, from the source and the target
  std::vector<Index> keys_;
  std::vector<Index> offsets_{0};
  std::vector<NodeId> answers_;
};

/// Each call reads the embeddings as they are then, and writes the same memory on the device.
std::function<Tensor()> plan_pair_scores(Context& context, const Embeddings& embeddings,
                                         const ListedEdges& pairs);

/// Scores queries against the candidates that are not `known` answers.
class Candidates {
 public:
  Candidates(Context& context, Embeddings embeddings, const Queries& queries, const Queries& known,
             bool leaves_out_self);

  /// For each answer, in their order.
  struct Ranks {
    Tensor scores;
    Tensor higher;  ///< candidates, a tie counting a half
  };
  Ranks rank_answers() const;

  /// A row for each query, best first. A score of -infinity has no node.
  struct Top {
    Tensor nodes;
    Tensor scores;
  };
  Top top(Index count) const;

 private:
  struct Cells {
    Tensor rows;
    Tensor columns;
  };
  struct Tile {
    Index first;
    NodeId first_candidate;
    Matrix scores;
    Work score;
    Cells answers;
    Cells known;
  };

  void hide_known(const Tile& tile) const;

  Context* context_;
  Embeddings embeddings_;
  Tensor nodes_;
  Tensor relations_;
  Tensor queries_;
  Storage scores_;
  Tensor of_answers_;
  std::vector<Tile> tiles_;
};

}  // namespace vicinal
