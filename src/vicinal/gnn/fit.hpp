// Fitting a data set's preparation on its training rows.
#pragma once

#include "vicinal/gnn/preparation.hpp"

namespace vicinal {

struct FitOptions {
  Scaling scaling = Scaling::automatic;
  bool scales_nodes = true;
};

/// Fits the encoders of all tables: see `fit_encoders`. It needs the split.
void fit_columns(Dataset& data);

/// Then fits the scales, and gives the data set the features that the model reads. The scale of
/// nodes without types is left to their shards.
void fit_preparation(Dataset& data, Preparation& preparation, const FitOptions& options);

}  // namespace vicinal
