#include "vicinal/gnn/sampled_steps.hpp"

#include <future>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/radix_sort.hpp"

namespace vicinal {
namespace {

Architecture suited_to(const Architecture& model, const std::vector<Index>& fanouts) {
  const int hops = nn::traits_of(model).hops;
  if (model.level == Level::graphs) {
    throw InputError(
        "--fanout is for one graph, and many train in mini-batches already; leave it out");
  }
  if (hops == 0 || hops == std::ssize(fanouts)) return model;
  throw InputError(fmt::format(
      "--fanout is for {} hops, but the model takes {}; give a number for each, or change {}",
      fanouts.size(), hops, model.type->defaults.hops ? "--hops" : "--layers"));
}

}  // namespace

SampledSteps::SampledSteps(const Model& model, const ViewShard& view, const Objective& objective,
                           const TrainOptions& options)
    : communicator_(view.data.graph.shared_communicator()),
      batches_(batches_of(view, objective, suited_to(model.architecture(), options.fanouts))),
      steps_(ceil_div(batches_.items, options.batch_size)),
      form_(form_of(objective, options)),
      network_(
          model, view,
          {.precision = options.precision, .training = form_, .coverage = ir::Coverage::sample}),
      sampler_(
          network_.sampler(network_.traits().hops > 0 ? options.fanouts : std::vector<Index>{0})),
      training_(network_.network(), form_),
      program_(training_.epoch),
      key_(random_key(options.seed, RandomUse::samples)) {}

nn::TrainingForm SampledSteps::form_of(const Objective& objective,
                                       const TrainOptions& options) const {
  nn::TrainingForm form = objective.form();
  form.training_rows = ceil_div(batches_.items, steps_);
  form.training_hops = form.scoring_hops = std::nullopt;
  form.adam.steps = steps_ * options.epochs;
  form.adam.warmup_steps = steps_ * options.warmup;
  return form;
}

float SampledSteps::run(Index epoch, const std::function<void(Bindings&)>& bind_optimiser) {
  Context& context = communicator_->context();
  const RandomKey key = key_[epoch];
  std::vector<NodeId> order = all_up_to(batches_.items);
  radix_sort(order, [&](NodeId item) { return key[-1].word(item); });
  const auto draw = [&, ranks = communicator_->size(), threads = thread_count()](Index step) {
    set_thread_count(threads);
    // The batches' sizes differ by one at most, and so do the ranks' parts of each.
    const Index first = step * batches_.items / steps_;
    const Index count = (step + 1) * batches_.items / steps_ - first;
    const auto start = [&](Index rank) { return order.begin() + first + rank * count / ranks; };
    SeedBatch batch = batches_.make(
        {start(communicator_->rank()), start(communicator_->rank() + 1)}, key[step][0]);
    Subgraph subgraph = network_.subgraph_of(sampler_(batch.seeds, key[step][1]));
    return std::pair(std::move(batch), std::move(subgraph));
  };
  // While a GPU computes, the host draws the next.
  const auto policy = context.on_gpu() ? std::launch::async : std::launch::deferred;
  auto next = std::async(policy, draw, 0);
  double sum = 0;
  for (Index step = 0; step < steps_; ++step) {
    const auto [batch, subgraph] = next.get();
    if (step + 1 < steps_) next = std::async(policy, draw, step + 1);
    const nn::Network& own = network_.network();
    Bindings bindings = network_.bind(subgraph, own.seeds ? &*own.seeds : nullptr);
    batch.bind(own, training_, bindings);
    bind_optimiser(bindings);
    const Executable once(program_, bindings,
                          {.spare = std::exchange(arena_, {}), .captures = false});
    arena_ = once.arena();
    once.run();
    sum += *context.download(once.result(0)).data<float>();
  }
  return static_cast<float>(sum * static_cast<double>(form_.training_rows) /
                            static_cast<double>(batches_.items));
}

}  // namespace vicinal
