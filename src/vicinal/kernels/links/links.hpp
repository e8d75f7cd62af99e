// Scoring and ranking links. A team does each item: a warp on a GPU, and one thread on the CPU.
#pragma once

#include <cmath>
#include <variant>

#include "vicinal/core/context.hpp"
#include "vicinal/core/random.hpp"

namespace vicinal {

/// See ir::rotate_rows.
struct Rotation {
  Index count;
  ConstMatrix input;
  Matrix output;
  const Index* starts;  ///< of each group, and then the end
  RandomKey key;
  const Index* step;
  bool goes_back;

  template <class Team>
  VICINAL_HOST_DEVICE void apply(Index row, Team team) const {
    Index group = 0;
    while (starts[group + 1] <= row) ++group;
    const Index size = starts[group + 1] - starts[group];
    const Index other =
        starts[group] + (row - starts[group] + key[*step][group].below(size)) % size;
    const float* from = input.row(goes_back ? row : other);
    float* to = output.row(goes_back ? other : row);
    for (Index c = team.lane(); c < output.columns; c += Team::size) to[c] = from[c];
  }
};

/// Each node's embedding, times its relation's vector if there are any.
struct QueryRows {
  ConstMatrix embeddings;
  ConstMatrix vectors;
  const NodeId* nodes;
  const NodeId* relations;

  VICINAL_HOST_DEVICE float at(Index i, Index column) const {
    const float own = embeddings.row(nodes[i])[column];
    return vectors ? own * vectors.row(relations[i])[column] : own;
  }
};

struct MakeQueries {
  Index count;
  QueryRows queries;
  Matrix output;

  template <class Team>
  VICINAL_HOST_DEVICE void apply(Index i, Team team) const {
    for (Index c = team.lane(); c < output.columns; c += Team::size) {
      output.row(i)[c] = queries.at(i, c);
    }
  }
};

struct ScorePairs {
  Index count;
  QueryRows queries;
  const NodeId* targets;
  float* scores;

  template <class Team>
  VICINAL_HOST_DEVICE void apply(Index i, Team team) const {
    const float* target = queries.embeddings.row(targets[i]);
    float sum = 0;
    for (Index c = team.lane(); c < queries.embeddings.columns; c += Team::size) {
      sum += queries.at(i, c) * target[c];
    }
    sum = team.sum(sum);
    if (team.lane() == 0) scores[i] = sum;
  }
};

/// Some cells in a tile of the scores of queries by candidates.
struct ScoreCells {
  Matrix scores;
  const NodeId* rows;
  const NodeId* columns;
};

/// Copies each cell out; or without `values`, puts it below all others.
struct TakeScores {
  Index count;
  ScoreCells cells;
  float* values;

  template <class Team>
  VICINAL_HOST_DEVICE void apply(Index i, Team team) const {
    if (team.lane() != 0) return;
    float& cell = cells.scores.row(cells.rows[i])[cells.columns[i]];
    if (values != nullptr) values[i] = cell;
    if (values == nullptr) cell = -INFINITY;
  }
};

/// How many scores in each cell's row beat its value, a tie counting a half.
struct CountHigher {
  Index count;
  ScoreCells cells;
  const float* values;
  float* counts;

  template <class Team>
  VICINAL_HOST_DEVICE void apply(Index i, Team team) const {
    const float* row = cells.scores.row(cells.rows[i]);
    const float own = values[i];
    unsigned halves = 0;
    for (Index c = team.lane(); c < cells.scores.columns; c += Team::size) {
      halves += (row[c] < own ? 0 : 1) + (row[c] <= own ? 0 : 1);
    }
    const float total = team.sum(static_cast<float>(halves));
    if (team.lane() == 0) counts[i] = total / 2;
  }
};

/// Each row's highest scores, and of equals the first. Where it has too few, they are -infinity.
struct TakeTop {
  Index count;
  Matrix scores;  ///< which it spoils
  Index top;
  NodeId* columns;
  float* values;
};

using LinkOp = std::variant<Rotation, MakeQueries, ScorePairs, TakeScores, CountHigher, TakeTop>;

void run(Context& context, const LinkOp& op);

namespace cpu {
void run(Context& context, const LinkOp& op);
}
namespace cuda {
void run(Context& context, const LinkOp& op);
}

}  // namespace vicinal
