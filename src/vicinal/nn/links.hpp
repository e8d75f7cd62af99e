// The loss of link prediction. A query is a node with a relation, and asks for that node's
// partners. It has an edge from each true partner, and edges from candidates that were drawn once.
// The candidates' rows are turned round in each step, so those stand for other nodes every time.
#pragma once

#include "vicinal/nn/network.hpp"

namespace vicinal::nn {

struct LinkForm {
  LinkLoss loss = LinkLoss::logistic;
  Index negatives = 1;  ///< for each link
  RandomKey key = {};
};

struct LinkInputs {
  explicit LinkInputs(Network& network);

  /// For each query, the sum over its links.
  Value losses(const Network::Outputs& outputs, const LinkForm& form) const;

  GraphRef queries;    ///< from all nodes
  GraphRef relations;  ///< from their vectors to the queries
  GraphRef positives;  ///< from all nodes to the queries
  GraphRef negatives;
  /// In a sample, whose candidates are drawn for it and not turned: a node in each query's place.
  std::optional<GraphRef> strangers;
};

}  // namespace vicinal::nn
