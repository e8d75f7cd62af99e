#include "vicinal/gnn/layers.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace vicinal {
namespace {

constexpr float norm_epsilon = 1e-5F;

/// A weight and a bias.
struct Linear {
  Linear(const Scope& scope, const std::string& prefix, Index in, Index out)
      : weight(scope.by_inputs(prefix + "weight", {out, in}, in)),
        bias(scope.by_inputs(prefix + "bias", {out}, in)) {}
  Linear(Parameter its_weight, Parameter its_bias) : weight(its_weight), bias(its_bias) {}

  Value operator()(const Pass& pass, Value x) const {
    return add_bias(matmul(x, pass[weight]), pass[bias]);
  }

  Parameter weight;
  Parameter bias;
};

/// GCN, GIN and SGC differ in their plans' sums, their hops and their names.
Layer convolution(Linear linear, Index hops) {
  return [=](const Pass& pass, Value x) {
    x = matmul(x, pass[linear.weight]);
    for (Index hop = 0; hop < hops; ++hop) x = aggregate(pass.graph.sums, x);
    return add_bias(x, pass[linear.bias]);
  };
}

Layer gcn(const Scope& scope, Index in, Index out) {
  return convolution({scope.glorot("lin.weight", {out, in}), scope.filled("bias", out, 0)}, 1);
}

Layer gin(const Scope& scope, Index in, Index out, float epsilon) {
  scope.setting("eps", epsilon);
  return convolution({scope, "nn.", in, out}, 1);
}

Layer sage(const Scope& scope, Index in, Index out) {
  const Linear neighbours(scope, "lin_l.", in, out);
  const Parameter own = scope.by_inputs("lin_r.weight", {out, in}, in);
  return [=](const Pass& pass, Value x) {
    const auto& sums = pass.graph.sums;
    const Value weight = pass[neighbours.weight];
    const Value others = is_linear(sums->reduce()) ? aggregate(sums, matmul(x, weight))
                                                   : matmul(aggregate(sums, x), weight);
    return add_bias(add(others, matmul(x, pass[own])), pass[neighbours.bias]);
  };
}

Layer tag(const Scope& scope, Index in, Index out, Index hops) {
  std::vector<Parameter> weights(hops + 1);
  for (Index hop = 0; hop <= hops; ++hop) {
    weights[hop] = scope.by_inputs(fmt::format("lins.{}.weight", hop), {out, in}, in);
  }
  const Parameter bias = scope.filled("bias", out, 0);
  return [=](const Pass& pass, Value x) {
    const auto& sums = pass.graph.sums;
    // Powers of the graph on the input, or by Horner's rule on the output, whichever is less work.
    const bool on_input = x.info().constant || (in < out && !x.info().factor);
    Value sum = matmul(x, pass[weights[on_input ? 0 : hops]]);
    for (Index hop = 1; hop <= hops; ++hop) {
      if (on_input) x = aggregate(sums, x);
      if (!on_input) sum = aggregate(sums, sum);
      sum = add(sum, matmul(x, pass[weights[on_input ? hop : hops - hop]]));
    }
    return add_bias(sum, pass[bias]);
  };
}

Layer gat(const Scope& scope, Index in, Index out, Index heads) {
  const Parameter weight = scope.glorot("lin.weight", {out, in});
  const Parameter of_source = scope.glorot("att_src", {1, heads, out / heads});
  const Parameter of_target = scope.glorot("att_dst", {1, heads, out / heads});
  const Parameter bias = scope.filled("bias", out, 0);
  return [=](const Pass& pass, Value x) {
    x = matmul(x, pass[weight]);
    x = attend(pass.graph.attention, {.heads = heads, .dropout = pass.attention_dropout},
               {.values = x,
                .source_scalars = row_sum(x, pass[of_source], heads),
                .target_scalars = row_sum(x, pass[of_target], heads)});
    return add_bias(x, pass[bias]);
  };
}

Layer gatv2(const Scope& scope, Index in, Index out, Index heads) {
  const Linear left{scope.glorot("lin_l.weight", {out, in}),
                    scope.by_inputs("lin_l.bias", {out}, in)};
  const Linear right{scope.glorot("lin_r.weight", {out, in}),
                     scope.by_inputs("lin_r.bias", {out}, in)};
  const Parameter vector = scope.glorot("att", {1, heads, out / heads});
  const Parameter bias = scope.filled("bias", out, 0);
  return [=](const Pass& pass, Value x) {
    x = attend(pass.graph.attention,
               {.scoring = Scoring::gatv2, .heads = heads, .dropout = pass.attention_dropout},
               {.values = left(pass, x), .queries = right(pass, x), .vector = pass[vector]});
    return add_bias(x, pass[bias]);
  };
}

/// The first hop's beta stays 1, as in the paper.
Layer agnn_hops(std::vector<ParameterSpec>& parameters, Index hops) {
  std::vector<Parameter> betas(hops);
  for (Index hop = 0; hop < hops; ++hop) {
    const Scope scope(parameters, fmt::format("convs.{}", hop));
    betas[hop] = hop == 0 ? scope.buffer("beta", 1, 1) : scope.filled("beta", 1, 1);
  }
  return [=](const Pass& pass, Value x) {
    for (const Parameter beta : betas) {
      const Value inverse_lengths = inverse_root(row_sum(x, x), 0);
      x = attend(pass.graph.attention, {.scoring = Scoring::dot},
                 {x, x, inverse_lengths, multiply(inverse_lengths, pass[beta])});
    }
    return x;
  };
}

Layer appnp_hops(Index hops, float alpha) {
  return [=](const Pass& pass, Value start) {
    Value x = start;
    for (Index hop = 0; hop < hops; ++hop) {
      x = add(aggregate(pass.graph.sums, x), start, 1 - alpha, alpha);
    }
    return x;
  };
}

Layer layer_norm(const Scope& scope, Index width) {
  const Linear affine{scope.filled("weight", width, 1), scope.filled("bias", width, 0)};
  const float share = 1 / static_cast<float>(width);
  return [=](const Pass& pass, Value x) {
    x = add(x, row_sum(x, {}, 1, share), 1, -1);
    x = multiply(x, inverse_root(row_sum(x, x, 1, share), norm_epsilon));
    return add_bias(multiply(x, pass[affine.weight]), pass[affine.bias]);
  };
}

Layer batch_norm(const Scope& scope, Index width) {
  const Linear affine{scope.filled("module.weight", width, 1),
                      scope.filled("module.bias", width, 0)};
  const Parameter running_mean = scope.buffer("module.running_mean", width, 0);
  const Parameter running_variance = scope.buffer("module.running_var", width, 1);
  return [=](const Pass& pass, Value x) {
    const auto nodes = static_cast<float>(pass.graph.all_nodes);
    const auto mean_of = [&](Value terms, Value factor) {
      return all_reduce(pass.graph.communicator, {column_sum(terms, factor, 1 / nodes)}).front();
    };
    const Value mean = pass.trains ? mean_of(x, {}) : pass[running_mean];
    x = add(x, mean, 1, -1);
    const Value variance = pass.trains ? mean_of(x, x) : pass[running_variance];
    if (pass.trains) {
      blend(pass[running_mean], mean, 0.9F, 0.1F);
      blend(pass[running_variance], variance, 0.9F, 0.1F * nodes / std::max(nodes - 1, 1.0F));
    }
    const Value factor = multiply(pass[affine.weight], inverse_root(variance, norm_epsilon));
    return add_bias(multiply(x, factor), pass[affine.bias]);
  };
}

}  // namespace

Layer make_layer(std::vector<ParameterSpec>& parameters, const Architecture& model, Index number) {
  const Scope scope(parameters, fmt::format("convs.{}", number));
  const Index in = model.widths[number];
  const Index out = model.widths[number + 1];
  const Index heads = number + 1 < model.layers() ? model.heads : 1;
  switch (model.kind) {
    case ModelKind::gcn:
      return gcn(scope, in, out);
    case ModelKind::sage:
      return sage(scope, in, out);
    case ModelKind::gin:
      return gin(scope, in, out, model.epsilon);
    case ModelKind::sgc:
      return convolution({scope, "lin.", in, out}, model.hops);
    case ModelKind::tag:
      return tag(scope, in, out, model.hops);
    case ModelKind::gat:
      return gat(scope, in, out, heads);
    case ModelKind::gatv2:
      return gatv2(scope, in, out, heads);
    case ModelKind::agnn:
    case ModelKind::appnp:
      break;
  }
  return Linear({parameters, fmt::format("lins.{}", number)}, "", in, out);
}

Layer make_norm(std::vector<ParameterSpec>& parameters, const Architecture& model, Index number) {
  if (model.norm == Norm::none) return {};
  const Scope scope(parameters, fmt::format("norms.{}", number));
  return (model.norm == Norm::layer ? layer_norm : batch_norm)(scope, model.widths[number + 1]);
}

Layer make_hops(std::vector<ParameterSpec>& parameters, const Architecture& model) {
  if (model.kind == ModelKind::agnn) return agnn_hops(parameters, model.hops);
  return model.kind == ModelKind::appnp ? appnp_hops(model.hops, model.alpha) : Layer();
}

}  // namespace vicinal
