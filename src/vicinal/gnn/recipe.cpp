#include "vicinal/gnn/recipe.hpp"

#include <limits>

#include "vicinal/gnn/requirements.hpp"

namespace vicinal {
namespace {

/// What each paper, and PyG's example, trains on the citation graphs.
TrainOptions usual_recipe(ModelKind kind) {
  if (kind == ModelKind::sgc) {
    return {
        .model = {kind}, .layers = 1, .dropout = 0, .adam = {.rate = 0.2, .weight_decay = 5e-5}};
  }
  if (has_heads(kind)) {
    return {
        .model = {.kind = kind, .heads = 8}, .hidden = 8, .dropout = 0.6F, .adam = {.rate = 0.005}};
  }
  if (kind == ModelKind::appnp) return {.model = {.kind = kind, .hops = 10}, .hidden = 64};
  return {.model = {kind}};
}

void refuse_misfits(const ModelRequest& request, Index layers) {
  const ModelKind kind = request.kind;
  const auto only_for = [&](bool is_given, bool fits, const char* option, const char* kinds) {
    if (!is_given || fits) return;
    throw InputError(fmt::format("{} is for {}, not for --model {}; leave it out", option, kinds,
                                 name_of(kind)));
  };
  only_for(request.heads.has_value(), has_heads(kind), "--heads", "gat and gatv2");
  only_for(request.attention_dropout.has_value(), has_heads(kind), "--attention-dropout",
           "gat and gatv2");
  only_for(request.hops.has_value(), has_hops(kind), "--hops", "sgc, tag, agnn and appnp");
  only_for(request.epsilon.has_value(), kind == ModelKind::gin, "--epsilon", "gin");
  only_for(request.alpha.has_value(), kind == ModelKind::appnp, "--alpha", "appnp");
  only_for(request.aggregator.has_value(), kind == ModelKind::sage, "--aggregator", "sage");
  if (layers == 1 && (request.hidden || request.heads)) {
    throw InputError(fmt::format(
        "{} shapes what lies between layers, but this {} has one; leave it out, or raise --layers",
        request.hidden ? "--hidden" : "--heads", name_of(kind)));
  }
}

}  // namespace

TrainOptions recipe_for(const ModelRequest& request) {
  TrainOptions options = usual_recipe(request.kind);
  const auto take = []<class T>(T& setting, const std::optional<T>& asked) {
    setting = asked.value_or(setting);
  };
  Architecture& model = options.model;
  take(options.layers, request.layers);
  refuse_misfits(request, options.layers);
  take(options.hidden, request.hidden);
  take(model.heads, request.heads);
  take(model.hops, request.hops);
  take(model.epsilon, request.epsilon);
  take(model.alpha, request.alpha);
  take(model.aggregator, request.aggregator);
  model.residual = request.residual;
  model.norm = request.norm;
  take(options.dropout, request.dropout);
  if (has_heads(request.kind)) {
    options.attention_dropout = request.attention_dropout.value_or(options.dropout);
  }
  take(options.adam.rate, request.rate);
  take(options.adam.weight_decay, request.weight_decay);
  return validate(options);
}

TrainOptions validate(const TrainOptions& options) {
  constexpr Index most = std::numeric_limits<NodeId>::max();
  const AdamOptions& adam = options.adam;
  const auto is_share = [](float rate) { return rate >= 0 && rate < 1; };
  require_option(options.layers >= 1 && options.layers <= most_layers, "--layers", options.layers,
                 "from 1 to 1024");
  require_option(options.hidden >= 1 && options.hidden <= most, "--hidden", options.hidden,
                 "from 1 to 2147483647");
  require_option(options.model.heads <= most / options.hidden, "--heads", options.model.heads,
                 "fewer at this --hidden");
  require_option(options.epochs >= 1, "--epochs", options.epochs, "1 or more");
  require_option(options.patience >= 0, "--patience", options.patience, "0 or more");
  require_option(is_share(options.dropout), "--dropout", options.dropout, "from 0 to under 1");
  require_option(is_share(options.attention_dropout), "--attention-dropout",
                 options.attention_dropout, "from 0 to under 1");
  require_option(adam.rate > 0 && adam.rate <= 1e6, "--rate", adam.rate,
                 "above 0, up to a million");
  require_option(adam.weight_decay >= 0 && adam.weight_decay <= 1e6, "--weight-decay",
                 adam.weight_decay, "from 0 to a million");
  validate(architecture_of(options, 1, 1));
  return options;
}

Architecture architecture_of(const TrainOptions& options, Index features, Index outputs) {
  Architecture model = options.model;
  model.widths.assign(options.layers + 1, options.hidden * model.heads);
  model.widths.front() = features;
  model.widths.back() = outputs;
  return model;
}

}  // namespace vicinal
