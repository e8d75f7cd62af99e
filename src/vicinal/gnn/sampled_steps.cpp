#include "vicinal/gnn/sampled_steps.hpp"

#include <numeric>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/radix_sort.hpp"
#include "vicinal/core/recycler.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

constexpr Index trial_samples = 8;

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

SampledSteps::SampledSteps(const Model& model, const std::shared_ptr<StoredView>& stored,
                           const Objective& objective, const TrainOptions& options, bool joins)
    : communicator_(stored->view().data.graph.shared_communicator()),
      batches_(batches_of(stored->view(), objective,
                          suited_to(model.architecture(), options.fanouts),
                          storage_of(options.precision))),
      steps_(ceil_div(batches_.items, options.batch_size)),
      form_(form_of(objective, options)),
      network_(model, stored,
               {.precision = options.precision,
                .training = form_,
                .coverage = ir::Coverage::sample,
                .takes_table_rows = options.has_embeddings}),
      fanouts_(network_.traits().hops > 0 ? options.fanouts : std::vector<Index>{0}),
      training_(network_.network(), form_),
      program_(joins ? ir::Program(training_.epoch).joined() : ir::Program(training_.epoch)),
      key_(random_key(options.seed, RandomUse::samples)),
      losses_(communicator_->context().empty(Layout::contiguous(DType::float32, {steps_, 1}))) {}

nn::TrainingForm SampledSteps::form_of(const Objective& objective,
                                       const TrainOptions& options) const {
  nn::TrainingForm form = objective.form();
  form.training_rows = ceil_div(batches_.items, steps_);
  form.training_hops = form.scoring_hops = std::nullopt;
  form.adam.steps = steps_ * options.epochs;
  form.adam.warmup_steps = steps_ * options.warmup;
  return form;
}

std::vector<NodeId> SampledSteps::order_of(RandomKey key) const {
  std::vector<NodeId> order = all_up_to(batches_.items);
  radix_sort(order, [&](NodeId item) { return key.word(item); });
  return order;
}

Lists SampledSteps::batch_of(const std::vector<NodeId>& order, Index step, RandomKey key) const {
  // The batches' sizes differ by one at most, and so do the ranks' parts of each.
  const Index first = step * batches_.items / steps_;
  const Index count = (step + 1) * batches_.items / steps_ - first;
  const auto start = [&](Index rank) {
    return order.begin() + first + rank * count / communicator_->size();
  };
  const int rank = communicator_->rank();
  Lists batch = batches_.make({start(rank), start(rank + 1)}, key[0]);
  batch["key"] = Tensor::of(std::vector{static_cast<Index>(key[1].bits())});
  return batch;
}

SampledSteps::Plan SampledSteps::plan_for(const Lists& batch, const std::vector<Index>& room) {
  Context& context = communicator_->context();
  const auto recording = std::make_shared<Recording>(context, room);
  Lists lists;
  for (const auto& [name, list] : batch) lists[name] = recording->upload(list);
  const nn::Network& own = network();
  BoundSample sample = network_.bind(recording, {lists["seeds"], lists["key"]}, fanouts_,
                                     own.seeds ? &*own.seeds : nullptr);
  batches_.bind(lists, own, training_, sample);
  for (const auto& [value, tensor] : optimiser_.tensors) sample.bind_state(value, tensor);
  sample.bindings().set_step(optimiser_.draws);
  const bool replays = !room.empty();
  // Once there are plans, a larger arena is for one step alone.
  const bool is_planning = plans_.size() < 2;
  Executable step(program_, sample.bindings(),
                  {.spare = is_planning ? std::exchange(arena_, {}) : arena_,
                   .captures = replays,
                   .overlaps = replays,
                   .folds = false});
  if (is_planning) arena_ = step.arena();
  return {std::move(sample), std::move(step), context.backend().make_signal()};
}

void SampledSteps::plan(OptimiserInputs optimiser) {
  optimiser_ = std::move(optimiser);
  network_.read_whole_graph();
  // Ranks agree on a table's rows on the host, which cannot be replayed.
  if (communicator_->size() > 1 && (network().feature_rows || network().pair_feature_rows)) return;
  const RandomKey key = key_[0];
  const std::vector<NodeId> order = order_of(key[-1]);
  std::vector<std::vector<Index>> seen;
  for (const Recycler recycler(communicator_->context()); std::ssize(seen) < trial_samples;) {
    const Index trial = std::ssize(seen);
    seen.push_back(
        plan_for(batch_of(order, trial % steps_, key[trial]), {}).sample.recording().room());
  }
  const std::vector<Index> room = room_for_more(seen);
  while (plans_.size() < 2) plans_.push_back(plan_for(batch_of(order, 0, key[0]), room));
  communicator_->context().synchronize();
}

void SampledSteps::draw(const Plan& plan, const Lists& batch) const {
  Context& context = communicator_->context();
  // A trace tells ops apart by their order in one stream.
  std::optional<OnTransferStream> beside;
  if (!is_traced(context)) beside.emplace(context.backend());
  const Span span(context, {"sample"});
  context.backend().await(plan.done);
  const auto lists = std::views::values(batch);
  plan.sample.recording().replay({lists.begin(), lists.end()});
  context.backend().raise(drawn_);
}

void SampledSteps::take_step(const Plan& plan, Index step) const {
  Context& context = communicator_->context();
  plan.sample.take_table_rows();
  plan.step.run();
  plan.sample.put_table_rows();
  context.queue_copy(losses_.slice(0, step, 1), plan.step.result(0));
  context.backend().raise(plan.done);
}

float SampledSteps::run(Index epoch) {
  Context& context = communicator_->context();
  const RandomKey key = key_[epoch];
  const std::vector<NodeId> order = order_of(key[-1]);
  const Recycler recycler(context);
  Lists next = batch_of(order, 0, key[0]);
  if (!plans_.empty()) draw(plans_.front(), next);
  for (Index step = 0; step < steps_; ++step) {
    const bool is_last = step + 1 == steps_;
    const Lists batch =
        std::exchange(next, is_last ? Lists() : batch_of(order, step + 1, key[step + 1]));
    if (!plans_.empty()) {
      context.backend().wait_for(drawn_);
      if (!is_last) draw(plans_[(step + 1) % 2], next);
      if (const Plan& plan = plans_[step % 2]; plan.sample.recording().fits()) {
        take_step(plan, step);
        continue;
      }
    }
    ++unplanned_steps_;
    take_step(plan_for(batch, {}), step);
  }
  const Tensor losses = context.download(losses_);
  const double sum = std::accumulate(losses.data<float>(), losses.data<float>() + steps_, 0.0);
  return static_cast<float>(sum * static_cast<double>(form_.training_rows) /
                            static_cast<double>(batches_.items));
}

}  // namespace vicinal
