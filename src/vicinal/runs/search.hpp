// Tuning a model's options on the validation part.
#pragma once

#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/runs/problem.hpp"

namespace vicinal::runs {

struct Searched {
  ModelRequest model;
  Report report = {};
};

/// Trains `request.search` models on the same views, and so on the same plans. The first has the
/// options as they were given; none changes one that was. All ranks call it together.
Searched search(const TrainRequest& request, const Problem& problem,
                const std::vector<ViewShard>& views, const Session& session);

}  // namespace vicinal::runs
