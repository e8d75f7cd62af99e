#include "vicinal/nn/training.hpp"

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/gradients.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::nn {
namespace {

std::vector<Value> evidence_of(LossKind kind, Value logits, const Targets& targets, Value units) {
  if (kind == LossKind::cross_entropy) return {logits, count_correct(logits, targets)};
  const auto sum = [&](Measure measure) { return tally(measure, logits, targets, units); };
  if (kind == LossKind::squared) return {logits, sum(Measure::squared_error)};
  return {logits, sum(Measure::hits), sum(Measure::claims_and_truths)};
}

/// Over the ranks. Gradients that come before the last pass over the edges are summed beside it.
std::vector<Value> summed_with_loss(std::vector<Value> sums, Value logits, Value loss) {
  Index last_pass = 0;
  for (const Node* node : nodes_behind(sums)) {
    if (node->as<OnGraph>() != nullptr) last_pass = node->outputs.front().id();
  }
  sums.push_back(loss);
  return sum_ranks(sums, [&](Value sum) {
    return sum != loss && sum.id() > logits.id() && sum.id() < last_pass;
  });
}

}  // namespace

void Training::add_targets(Network& network, const TrainingForm& form) {
  Function& function = network.function;
  const bool by_class = form.loss == LossKind::cross_entropy;
  const Index outputs = network.model.widths.back();
  const auto rated = [&](std::optional<int> hops, bool weighs_rows) {
    Rated own;
    const Rows rows =
        hops ? own.pruning.emplace(function, network.items, *hops).levels().front() : network.items;
    own.targets = {
        function.input(by_class ? Type::scalar(rows, DType::int32) : Type::matrix(rows, outputs)),
        function.input(Type::scalar(rows, DType::int8)),
        weighs_rows ? function.input(Type::scalar(rows)) : Value()};
    return own;
  };
  trained = rated(form.training_hops, form.weighs_rows);
  scored = form.training_hops || form.scoring_hops ? rated(form.scoring_hops, false) : trained;
  if (!by_class) units = function.input(Type::matrix({}, outputs));
}

Training::Training(Network& network, const TrainingForm& form) {
  Function& function = network.function;
  const bool by_class = form.loss == LossKind::cross_entropy;
  if (network.model.decoder == Decoder::none) {
    add_targets(network, form);
  } else {
    links.emplace(network);
  }
  steps = draws = function.input(Type::scalar({}, DType::int64));
  if (network.features.dtype() == DType::float16) {
    steps = function.input(draws.type());
    loss_scale = function.input(Type::matrix({}, 4));
    loss_factor = function.input(Type::scalar());
  }
  const auto logits_of = [&](Rated& rated, Value all) {
    const Value wide = rated.pruning ? (*rated.pruning)(all) : all;
    // These need no float32 copy. A float16 gradient must be scaled before it is rounded.
    return by_class && before_cast(wide).dtype() == DType::bfloat16 ? before_cast(wide) : wide;
  };

  epoch = {Value(), increment(draws)};
  const Network::Outputs outputs = network.forward(form.noise);
  logits = links ? links->losses(outputs, form.links) : logits_of(trained, outputs.logits);
  epoch.insert(epoch.end(), network.updates.begin(), network.updates.end());
  const float share = 1 / static_cast<float>(form.training_rows);
  const auto [mean, at_logits] =
      links
          ? LossValues{sum_rows(logits) * share, broadcast(number(function, share), logits.type())}
          : loss(form.loss, logits, trained.targets, form.training_rows);
  std::vector<Value> learnt;
  for (const Parameter& parameter : network.parameters) {
    if (parameter.is_trained) learnt.push_back(parameter.value);
  }
  std::vector<Value> sums =
      ir::gradients(logits, loss_factor ? at_logits * loss_factor : at_logits, learnt);
  sums = summed_with_loss(std::move(sums), logits, mean);
  epoch.front() = sums.back();
  sums.pop_back();

  // Adam counts only the steps that it takes.
  if (loss_scale) epoch.push_back(increment(steps, loss_scale, sums));
  std::vector<Learnt> updates;
  for (auto sum = sums.begin(); const Parameter& parameter : network.parameters) {
    AdamState& state = moments.emplace_back();
    gradients.push_back(parameter.is_trained ? *sum++ : Value());
    if (!parameter.is_trained) continue;
    const Type type = parameter.value.type();
    state = {function.input(type), function.input(type)};
    AdamOptions adam = form.adam;
    if (parameter.name == "maps.input.weight" || parameter.name == "decoder.rel_emb") {
      adam.lr = form.embedding_lr.value_or(adam.lr);
    }
    updates.push_back({parameter.value, gradients.back(), state, adam});
  }
  epoch.push_back(adam_update(updates, steps, loss_scale));
  const Network::Outputs clean = network.forward();
  relation_vectors = clean.relation_vectors;
  scoring = links ? std::vector{clean.logits}
                  : evidence_of(form.loss, logits_of(scored, clean.logits), scored.targets, units);
}

}  // namespace vicinal::nn
