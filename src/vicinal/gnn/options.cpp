#include "vicinal/gnn/options.hpp"

#include <limits>

#include <fmt/ranges.h>

#include "vicinal/nn/network.hpp"
#include "vicinal/nn/requirements.hpp"

namespace vicinal {
namespace {

void refuse_misfits(const ModelRequest& request, Index layers) {
  const ModelType& type = *request.type;
  const Hyperparameters& asked = request.settings;
  const auto needs = [&](const char* option, const auto& given, auto setting) {
    const auto has_it = [&](const ModelType& each) { return (each.defaults.*setting).has_value(); };
    if (!given || has_it(type)) return;
    throw InputError(fmt::format("{} is for {}, not for --model {}; leave it out", option,
                                 names_of_models(has_it), type.name));
  };
  needs("--heads", asked.heads, &Hyperparameters::heads);
  needs("--attention-dropout", asked.attention_dropout, &Hyperparameters::heads);
  needs("--hops", asked.hops, &Hyperparameters::hops);
  needs("--epsilon", asked.epsilon, &Hyperparameters::epsilon);
  needs("--alpha", asked.alpha, &Hyperparameters::alpha);
  needs("--theta", asked.theta, &Hyperparameters::theta);
  needs("--aggregator", asked.aggregator, &Hyperparameters::aggregator);
  if (layers + type.added_layers == 1 && (asked.hidden || asked.heads)) {
    throw InputError(fmt::format(
        "{} shapes what lies between layers, but this {} has one; leave it out, or raise --layers",
        asked.hidden ? "--hidden" : "--heads", type.name));
  }
}

void apply(const Hyperparameters& given, TrainOptions& options) {
  const auto take = []<class T>(T& setting, const std::optional<T>& value) {
    setting = value.value_or(setting);
  };
  Architecture& model = options.model;
  take(options.layers, given.layers);
  take(options.hidden, given.hidden);
  take(model.heads, given.heads);
  take(model.hops, given.hops);
  take(model.epsilon, given.epsilon);
  take(model.alpha, given.alpha);
  take(model.theta, given.theta);
  take(model.aggregator, given.aggregator);
  take(options.dropout, given.dropout);
  take(options.adam.lr, given.lr);
  take(options.adam.weight_decay, given.weight_decay);
}

}  // namespace

TrainOptions options_for(const ModelRequest& request) {
  const Hyperparameters& defaults = request.type->defaults;
  TrainOptions options{
      .model = {.type = request.type, .residual = request.residual, .norm = request.norm}};
  apply(defaults, options);
  apply(request.settings, options);
  refuse_misfits(request, options.layers);
  if (defaults.heads) {
    options.attention_dropout = request.settings.attention_dropout.value_or(
        defaults.attention_dropout.value_or(options.dropout));
  }
  return validate(options);
}

std::string names_of_models(const std::function<bool(const ModelType&)>& have,
                            std::string_view last) {
  std::vector<std::string_view> names;
  for (const ModelType* type : built_in_models()) {
    if (have(*type)) names.emplace_back(type->name);
  }
  if (names.size() < 2) return fmt::format("{}", fmt::join(names, ""));
  return fmt::format("{} {} {}", fmt::join(names.begin(), names.end() - 1, ", "), last,
                     names.back());
}

TrainOptions validate(const TrainOptions& options) {
  constexpr Index most = std::numeric_limits<NodeId>::max();
  const AdamOptions& adam = options.adam;
  const auto is_fraction = [](float rate) { return rate >= 0 && rate < 1; };
  require_option(options.layers >= 1 && options.layers <= most_layers, "--layers", options.layers,
                 "from 1 to 1024");
  require_option(options.hidden >= 1 && options.hidden <= most, "--hidden", options.hidden,
                 "from 1 to 2147483647");
  require_option(options.model.heads <= most / options.hidden, "--heads", options.model.heads,
                 "fewer at this --hidden");
  require_option(options.epochs >= 1, "--epochs", options.epochs, "1 or more");
  require_option(options.patience >= 0, "--patience", options.patience, "0 or more");
  require_option(is_fraction(options.dropout), "--dropout", options.dropout, "from 0 to under 1");
  require_option(is_fraction(options.attention_dropout), "--attention-dropout",
                 options.attention_dropout, "from 0 to under 1");
  require_option(adam.lr > 0 && adam.lr <= 1e6, "--lr (or --rate)", adam.lr,
                 "above 0, up to a million");
  require_option(adam.weight_decay >= 0 && adam.weight_decay <= 1e6, "--weight-decay",
                 adam.weight_decay, "from 0 to a million");
  validate(architecture_of(options, 1, 1));
  return options;
}

Architecture architecture_of(const TrainOptions& options, Index features, Index outputs,
                             Index edge_features) {
  Architecture model = options.model;
  model.widths.assign(options.layers + model.type->added_layers + 1, options.hidden * model.heads);
  model.widths.front() = features;
  model.widths.back() = outputs;
  model.edge_features =
      edge_features > 0 && nn::traits_of(model).reads_edge_features ? edge_features : 0;
  return model;
}

}  // namespace vicinal
