#include "vicinal/gnn/architecture.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "vicinal/gnn/requirements.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 9> kind_names{"gcn", "sage",  "gin",  "sgc",  "tag",
                                                     "gat", "gatv2", "agnn", "appnp"};
constexpr std::array<std::string_view, 3> norm_names{"none", "layer", "batch"};

}  // namespace

ModelKind parse_model_kind(std::string_view name) {
  return parse_choice<ModelKind>("--model", name, kind_names);
}

Norm parse_norm(std::string_view name) {
  return parse_choice<Norm>("--norm", name, norm_names);
}

Reduce parse_aggregator(std::string_view name) {
  const std::array names{name_of(Reduce::sum), name_of(Reduce::mean), name_of(Reduce::max),
                         name_of(Reduce::min)};
  return parse_choice<Reduce>("--aggregator", name, names);
}

std::string_view name_of(ModelKind kind) {
  return name_of_choice(kind, kind_names);
}

std::string_view name_of(Norm norm) {
  return name_of_choice(norm, norm_names);
}

void validate(const Architecture& model) {
  const Index layers = model.layers();
  require_option(layers >= 1 && layers <= most_layers, "--layers", layers, "from 1 to 1024");
  require_option(model.heads >= 1, "--heads", model.heads, "1 or more");
  for (Index i = 0; const Index width : model.widths) {
    require_option(width >= 1 && width <= std::numeric_limits<NodeId>::max(), "a layer's width",
                   width, "from 1 to 2147483647");
    if (i > 0 && i < layers) {
      require_option(width % model.heads == 0, "a layer's width", width, "a multiple of --heads");
      require_option(!model.residual || width == model.widths[1], "a layer's width", width,
                     "that of the others under --residual");
    }
    ++i;
  }
  require_option(model.hops >= 1 && model.hops <= most_layers, "--hops", model.hops,
                 "from 1 to 1024");
  require_option(std::isfinite(model.epsilon), "--epsilon", model.epsilon, "finite");
  require_option(model.alpha >= 0 && model.alpha <= 1, "--alpha", model.alpha, "from 0 to 1");
  require_option(model.aggregator != Reduce::gcn, "--aggregator", "gcn", "mean, sum, max or min");
  require_option(layers >= 2 || model.kind != ModelKind::agnn, "--layers", layers,
                 "2 or more for agnn, which attends between its linear layers");
  require_option(layers >= 2 || model.norm == Norm::none, "--layers", layers,
                 "2 or more with --norm, which comes between layers");
  require_option(
      layers >= 3 || !model.residual, "--layers", layers,
      "3 or more with --residual, which skips the layers between the first and the last");
}

Index widest_message(const Architecture& model) {
  const std::vector<Index>& widths = model.widths;
  if (model.kind == ModelKind::appnp) return widths.back();
  if (model.kind == ModelKind::agnn) return widths[widths.size() - 2];
  Index widest = 0;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const Index summed = takes_extremes(model) ? widths[i - 1] : std::min(widths[i - 1], widths[i]);
    widest = std::max(widest, has_heads(model.kind) ? widths[i] : summed);
  }
  return widest;
}

Index hops_before_weights(const Architecture& model) {
  if (attends(model.kind) || model.kind == ModelKind::appnp) return 0;
  return has_hops(model.kind) ? model.hops : 1;
}

}  // namespace vicinal
