// How a model is to be trained, and each type's defaults.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "vicinal/gnn/metrics.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/tuning.hpp"
#include "vicinal/nn/architecture.hpp"

namespace vicinal {

/// The defaults are a GCN's.
struct TrainOptions {
  Architecture model = {};  ///< without its widths, which follow from the next two and the data
  Index layers = 2;
  Index hidden = 16;  ///< to a head
  float dropout = 0.5;
  float attention_dropout = 0;
  AdamOptions adam = {};
  std::optional<double> embedding_lr = {};  ///< of the input map and the decoder
  Index epochs = 200;
  Index warmup = 0;  ///< epochs in which the learning rate rises
  LinkLoss link_loss = LinkLoss::logistic;
  Index negatives = 1;  ///< for each link
  Index patience = 0;   ///< epochs without a better one after which to stop; 0 for never
  std::optional<Metric> metric = {};  ///< that picks the best epoch; by default `suited_metric`
  std::optional<Index> positive_class = {};  ///< by default `usual_positive_class`
  std::vector<float> class_weights = {};     ///< in the loss, as in torch; empty if all are 1
  std::uint64_t seed = 0;
  Precision precision = Precision::fp32;
  Tuning tuning = {};
  /// Whether dense features stay on the host. By default they do if the device lacks the room.
  std::optional<bool> stream_features = {};
  /// Whether only the rows that the loss or the metric can reach are computed; by default, where
  /// few.
  std::optional<bool> prunes = {};
  /// Whether steps are joined as compile/joins.hpp has it; by default, where products are tall.
  std::optional<bool> joins = {};
  /// For each hop, the most neighbours to sample, or -1 for all. Empty to train on the whole graph.
  std::vector<Index> fanouts = {};
  Index batch_size = 1024;  ///< of a sampled step, on all ranks together
  /// Whether sparse features name embeddings. A sampled step then updates only those that it reads.
  bool has_embeddings = false;
};

/// What a user asks for. The rest comes from the type's defaults.
struct ModelRequest {
  const ModelType* type = nullptr;  ///< by default the GCN
  Hyperparameters settings = {};
  bool residual = false;
  std::optional<Norm> norm = {};
  Activation activation = Activation::automatic;
  bool input_map = false;
  bool output_map = false;
  bool feed_forward = false;
  bool jump = false;
  std::optional<Reduce> pooling = {};

  // What it is for, which has defaults of its own.
  Level level = Level::nodes;
  Decoder decoder = Decoder::none;
};

/// Throws an InputError that names any option that the type does not have, or that is out of range.
TrainOptions options_for(const ModelRequest& request);

/// Of `adam` or `adamw`.
bool names_adamw(std::string_view optimizer);
LrSchedule parse_schedule(std::string_view name);
std::string_view name_of(LrSchedule schedule);

/// Whether --attention-dropout applies. It does not to hgt, as in PyG.
bool drops_attention(const ModelType& type);

/// Such as "gat, gatv2 and transformer": the built-in types that `have` something.
std::string names_of_models(const std::function<bool(const ModelType&)>& have,
                            std::string_view last = "and");

/// The options, if they can be trained with. Otherwise it throws an InputError.
TrainOptions validate(const TrainOptions& options);

/// Edge features count only if the type reads them.
Architecture architecture_of(const TrainOptions& options, Index features, Index outputs,
                             Index edge_features = 0);

}  // namespace vicinal
