// What `predict` writes.
#pragma once

#include "vicinal/runs/predict.hpp"

namespace vicinal::runs {

/// Of a row of outputs for each node, edge or graph; logits have had the readout applied.
Predicted table_of_outputs(const Dataset& data, const Checkpoint& model, const Tensor& outputs,
                           bool are_embeddings, const std::optional<std::vector<NodeId>>& nodes);

/// The scores of the request's pairs, or each node's best candidates, from the nodes' embeddings.
Predicted table_of_links(const Dataset& data, const Checkpoint& model, const Tensor& embeddings,
                         const PredictRequest& request, const Session& session);

}  // namespace vicinal::runs
