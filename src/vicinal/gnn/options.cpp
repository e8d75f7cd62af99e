#include "vicinal/gnn/options.hpp"

#include <limits>

#include <fmt/ranges.h>

#include "vicinal/io/choices.hpp"
#include "vicinal/nn/network.hpp"
#include "vicinal/nn/requirements.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 3> schedule_names{"constant", "cosine", "linear"};

void refuse_misfits(const ModelRequest& request, const TrainOptions& options) {
  const Architecture& model = options.model;
  const ModelType& type = *model.type;
  const Hyperparameters& asked = request.settings;
  const auto needs = [&](const char* option, const auto& given, auto setting) {
    const auto has_it = [&](const ModelType& each) { return (each.defaults.*setting).has_value(); };
    if (!given || has_it(type)) return;
    throw InputError(fmt::format("{} is for {}, not for --model {}; leave it out", option,
                                 names_of_models(has_it), type.name));
  };
  needs("--heads", asked.heads, &Hyperparameters::heads);
  needs("--hops", asked.hops, &Hyperparameters::hops);
  needs("--blocks", asked.blocks, &Hyperparameters::blocks);
  needs("--epsilon", asked.epsilon, &Hyperparameters::epsilon);
  needs("--alpha", asked.alpha, &Hyperparameters::alpha);
  needs("--theta", asked.theta, &Hyperparameters::theta);
  needs("--aggregator", asked.aggregator, &Hyperparameters::aggregator);
  if (asked.attention_dropout && !drops_attention(type)) {
    throw InputError(fmt::format("--attention-dropout is for {}, not for --model {}; leave it out",
                                 names_of_models(drops_attention), type.name));
  }
  if (request.pooling && model.level != Level::graphs) {
    throw InputError("--pooling is for labels on whole graphs; leave it out");
  }
  const bool has_hidden_rows =
      model.input_map || model.output_map || model.decoder != Decoder::none;
  if (options.layers + type.added_layers == 1 && !has_hidden_rows &&
      (asked.hidden || asked.heads)) {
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
  take(model.blocks, given.blocks);
  take(model.epsilon, given.epsilon);
  take(model.alpha, given.alpha);
  take(model.theta, given.theta);
  take(model.aggregator, given.aggregator);
  take(options.dropout, given.dropout);
  take(options.adam.lr, given.lr);
  take(options.adam.weight_decay, given.weight_decay);
}

/// The types' own defaults are for few labels on nodes, which other tasks would underfit.
Hyperparameters defaults_of_task(const ModelRequest& request, const Hyperparameters& own) {
  if (request.level == Level::nodes) return {};
  Hyperparameters task{.hidden = own.heads ? 16 : 64, .dropout = 0, .weight_decay = 0};
  if (request.level != Level::graphs) return task;
  task.layers = own.layers.value_or(3);
  task.lr = 0.003;
  return task;
}

}  // namespace

TrainOptions options_for(const ModelRequest& request) {
  const ModelType& type = request.type != nullptr ? *request.type : *built_in_models().front();
  const Hyperparameters& defaults = type.defaults;
  TrainOptions options;
  Architecture& model = options.model = {.type = &type,
                                         .residual = request.residual,
                                         .norm = request.norm.value_or(Norm::none),
                                         .activation = request.activation,
                                         .input_map = request.input_map || type.has_maps,
                                         .feed_forward = request.feed_forward,
                                         .jump = request.jump,
                                         .level = request.level,
                                         .pooling = request.pooling.value_or(Reduce::mean),
                                         .decoder = request.decoder};
  model.output_map = request.output_map || type.has_maps || model.jump || model.has_head();
  apply(defaults, options);
  apply(defaults_of_task(request, defaults), options);
  apply(request.settings, options);
  options.embedding_lr = request.settings.embedding_lr;
  refuse_misfits(request, options);
  if (defaults.heads) {
    options.attention_dropout = request.settings.attention_dropout.value_or(
        defaults.attention_dropout.value_or(options.dropout));
  }
  return validate(options);
}

bool names_adamw(std::string_view optimizer) {
  return parse_choice<bool>("--optimizer", optimizer,
                            std::array<std::string_view, 2>{"adam", "adamw"});
}

LrSchedule parse_schedule(std::string_view name) {
  return parse_choice<LrSchedule>("--schedule", name, schedule_names);
}

std::string_view name_of(LrSchedule schedule) {
  return name_of_choice(schedule, schedule_names);
}

bool drops_attention(const ModelType& type) {
  return type.defaults.heads && type.relations != Relations::by_pairs;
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
  require_option(options.warmup >= 0 && options.warmup < options.epochs, "--warmup", options.warmup,
                 "from 0 to under --epochs");
  require_option(options.negatives >= 1, "--negatives", options.negatives, "1 or more");
  require_option(options.batch_size >= 1, "--batch-size", options.batch_size, "1 or more");
  for (const Index fanout : options.fanouts) {
    require_option(fanout >= 1 || fanout == -1, "--fanout", fanout, "1 or more, or -1 for all");
  }
  require_option(options.patience >= 0, "--patience", options.patience, "0 or more");
  require_option(is_fraction(options.dropout), "--dropout", options.dropout, "from 0 to under 1");
  require_option(is_fraction(options.attention_dropout), "--attention-dropout",
                 options.attention_dropout, "from 0 to under 1");
  require_option(adam.lr > 0 && adam.lr <= 1e6, "--lr (or --rate)", adam.lr,
                 "above 0, up to a million");
  const double embedding_lr = options.embedding_lr.value_or(adam.lr);
  require_option(embedding_lr > 0 && embedding_lr <= 1e6, "--embedding-lr", embedding_lr,
                 "above 0, up to a million");
  require_option(adam.weight_decay >= 0 && adam.weight_decay <= 1e6, "--weight-decay",
                 adam.weight_decay, "from 0 to a million");
  validate(architecture_of(options, 1, 1));
  return options;
}

Architecture architecture_of(const TrainOptions& options, Index features, Index outputs,
                             Index edge_features) {
  Architecture model = options.model;
  model.widths.assign(options.layers + model.type->added_layers + 1 + (model.input_map ? 1 : 0) +
                          (model.output_map ? 1 : 0),
                      options.hidden * model.heads);
  model.widths.front() = features;
  if (model.decoder == Decoder::none) model.widths.back() = outputs;
  model.edge_features =
      edge_features > 0 && nn::traits_of(model).reads_edge_features ? edge_features : 0;
  return model;
}

}  // namespace vicinal
