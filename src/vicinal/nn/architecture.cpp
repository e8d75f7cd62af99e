#include "vicinal/nn/architecture.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "vicinal/io/choices.hpp"
#include "vicinal/nn/requirements.hpp"

namespace vicinal {

// The build lists the files of nn/models, each of which defines the type of its name.
#define VICINAL_MODEL(name) extern const ModelType name;
namespace nn::models {
#include "models.inc"
}
#undef VICINAL_MODEL

namespace {

constexpr std::array<std::string_view, 4> activation_names{"auto", "relu", "elu", "gelu"};
constexpr std::array<std::string_view, 3> decoder_names{"none", "dot", "distmult"};
constexpr std::array<std::string_view, 2> link_loss_names{"logistic", "softmax"};
constexpr std::array<std::string_view, 3> norm_names{"none", "layer", "batch"};
constexpr std::array<std::string_view, 5> reduce_names{"sum", "mean", "max", "min", "gcn"};

}  // namespace

std::span<const ModelType* const> built_in_models() {
#define VICINAL_MODEL(name) &nn::models::name,
  static constexpr std::array all{
#include "models.inc"
  };
#undef VICINAL_MODEL
  return all;
}

const ModelType* parse_model_type(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ModelType* type : built_in_models()) names.emplace_back(type->name);
  return built_in_models()[parse_choice<std::size_t>("--model", name, names)];
}

Activation parse_activation(std::string_view name) {
  return parse_choice<Activation>("--activation", name, activation_names);
}

Decoder parse_decoder(std::string_view name) {
  return static_cast<Decoder>(
      1 + place_of_choice("--decoder", name, std::span(decoder_names).subspan(1)));
}

LinkLoss parse_link_loss(std::string_view name) {
  return parse_choice<LinkLoss>("--link-loss", name, link_loss_names);
}

Reduce parse_pooling(std::string_view name) {
  return parse_choice<Reduce>("--pooling", name, std::span(reduce_names).first(3));
}

std::string_view name_of(Activation activation) {
  return name_of_choice(activation, activation_names);
}

std::string_view name_of(Decoder decoder) {
  return name_of_choice(decoder, decoder_names);
}

std::string_view name_of(LinkLoss loss) {
  return name_of_choice(loss, link_loss_names);
}

Norm parse_norm(std::string_view name) {
  return parse_choice<Norm>("--norm", name, norm_names);
}

Reduce parse_reduce(std::string_view name) {
  return parse_choice<Reduce>("--reduce", name, reduce_names);
}

Reduce parse_aggregator(std::string_view name) {
  return parse_choice<Reduce>("--aggregator", name, std::span(reduce_names).first(4));
}

std::string_view name_of(Norm norm) {
  return name_of_choice(norm, norm_names);
}

std::string_view name_of(Reduce reduce) {
  return name_of_choice(reduce, reduce_names);
}

void validate(const Architecture& model) {
  constexpr Index widest = std::numeric_limits<NodeId>::max();
  const ModelType& type = *model.type;
  const Index layers = model.layers();
  const Index counted = layers - type.added_layers;
  require_option(counted >= 1 && counted <= most_layers, "--layers", counted, "from 1 to 1024");
  require_option(counted >= type.least_layers, "--layers", counted,
                 fmt::format("{} or more for {}", type.least_layers, type.name));
  require_option(model.heads >= 1, "--heads", model.heads, "1 or more");
  require_option(model.blocks >= 1, "--blocks", model.blocks, "1 or more");
  for (Index i = 0; const Index width : model.widths) {
    require_option(width >= 1 && width <= widest, "a layer's width", width, "from 1 to 2147483647");
    if (i > 0 && (i + 1 < std::ssize(model.widths) || model.decoder != Decoder::none)) {
      require_option(width % model.blocks == 0, "a layer's width", width, "a multiple of --blocks");
      require_option(width % model.heads == 0, "a layer's width", width, "a multiple of --heads");
      require_option(!model.residual || width == model.widths[1], "a layer's width", width,
                     "that of the others under --residual");
    }
    ++i;
  }
  require_option(model.edge_features >= 0 && model.edge_features <= widest,
                 "the number of edge features", model.edge_features, "from 0 to 2147483647");
  require_option(model.hops >= 1 && model.hops <= most_layers, "--hops", model.hops,
                 "from 1 to 1024");
  require_option(std::isfinite(model.epsilon), "--epsilon", model.epsilon, "finite");
  require_option(model.alpha >= 0 && model.alpha <= 1, "--alpha", model.alpha, "from 0 to 1");
  require_option(model.theta >= 0 && std::isfinite(model.theta), "--theta", model.theta,
                 "0 or more");
  require_option(model.aggregator != Reduce::gcn, "--aggregator", "gcn", "mean, sum, max or min");
  const Index hidden_layers = model.output_map ? layers : layers - 1;
  require_option(hidden_layers >= 1 || (model.norm == Norm::none && !model.feed_forward),
                 "--layers", counted,
                 fmt::format("2 or more with {}, which comes between layers",
                             model.feed_forward ? "--feed-forward" : "--norm"));
  require_option(
      hidden_layers >= (model.input_map ? 1 : 2) || !model.residual, "--layers", counted,
      fmt::format(
          "{} or more with --residual, which skips the layers between the first and the last",
          counted + (model.input_map ? 1 : 2) - hidden_layers));
  const auto is_type = [&](Index number) { return number >= 0 && number < model.node_types; };
  if (((model.jump || model.has_head()) && !model.output_map) || model.head_features < 0 ||
      model.link_relations < 1 || model.node_types < 1 || model.node_types > 1 << 16 ||
      !std::ranges::all_of(model.relation_targets, is_type) ||
      (model.decoder != Decoder::none && model.level != Level::edges)) {
    throw InputError(
        "the model's maps, head and types do not fit each other; build it from options");
  }
}

}  // namespace vicinal
