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

FeatureUse use_of(ir::Value features, const ir::Program& program) {
  const auto needs_rows = [&](const ir::Step& step) {
    return std::ranges::count(step.reads(), features, ir::storage_of) > 0 &&
           !(step.only_drops() && step.inputs[0] == features);
  };
  return features.is_factor() || std::ranges::any_of(program.steps(), needs_rows)
             ? FeatureUse::any
             : FeatureUse::dropped;
}

}  // namespace

SampledSteps::SampledSteps(const Model& model, const std::shared_ptr<StoredView>& stored,
                           const Objective& objective, const TrainOptions& options, bool joins)
    : model_(&model),
      stored_(stored),
      communicator_(stored->view().data.graph.shared_communicator()),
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
  BoundSample sample =
      network_.bind(recording, {lists["seeds"], lists["key"]}, fanouts_,
                    own.seeds ? &*own.seeds : nullptr, use_of(own.features, program_));
  batches_.bind(lists, own, training_, sample);
  for (const auto& [value, tensor] : optimiser_.tensors) sample.bind_state(value, tensor);
  for (const TableCache& cache : table_caches_) sample.route_tables(cache);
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
  return {std::move(sample), std::move(step), context.backend().make_signal(),
          context.backend().make_signal()};
}

void SampledSteps::plan(OptimiserInputs optimiser) {
  optimiser_ = std::move(optimiser);
  network_.read_whole_graph();
  Context& context = communicator_->context();
  const RandomKey key = key_[0];
  std::vector<NodeId> order;
  std::vector<std::vector<Index>> seen;
  const Index before = context.memory().bytes;
  Index sample_bytes = 0;
  for (const Recycler recycler(context); std::ssize(seen) < trial_samples;) {
    const Index trial = std::ssize(seen);
    if (trial % steps_ == 0) order = order_of(key[-1 - trial]);
    const Plan plan = plan_for(batch_of(order, trial % steps_, key[trial]), {});
    seen.push_back(plan.sample.recording().room());
    sample_bytes = context.memory().bytes - before - arena_.bytes;
  }
  make_caches(sample_bytes);
  const std::vector<Index> room = room_for_more(seen);
  while (plans_.size() < 2) plans_.push_back(plan_for(batch_of(order, 0, key[0]), room));
  context.synchronize();
}

void SampledSteps::make_caches(Index sample_bytes) {
  const Context& context = communicator_->context();
  communicator_->barrier();  // what is free is known once all ranks on the GPU have let go
  const Index available = context.available_bytes(communicator_->layout().sharers);
  // Two plans, a step that outgrows them and their arena, and the pieces of scoring.
  const Index bytes = available - 4 * sample_bytes - 3 * arena_.bytes / 2 - available / 16;
  communicator_->barrier();
  stored_->cache_features(bytes);

  std::map<int, std::vector<Tensor>> tables;
  const auto add = [&](ir::Value value, const Tensor& whole) {
    if (!value.rows().is_of_table() || model_->fits(whole.layout())) return;
    tables[value.rows().symbol].push_back(whole);
  };
  for (const nn::Parameter& each : network().parameters) {
    add(each.value, model_->parameters()[model_->place_of(each)]);
  }
  for (const auto& [value, whole] : optimiser_.tensors) add(value, whole);
  for (const std::vector<Tensor>& alike : std::views::values(tables)) {
    table_caches_.push_back(stored_->cache_tables(alike, bytes / std::ssize(tables)));
  }
}

Index SampledSteps::cached_table_rows() const {
  Index rows = 0;
  for (const TableCache& cache : table_caches_) rows += cache.cached_rows();
  return rows;
}

void SampledSteps::draw(Index step, const Lists& batch) const {
  Context& context = communicator_->context();
  const Plan& plan = plans_[step % 2];
  // A trace tells ops apart by their order in one stream.
  std::optional<OnTransferStream> beside;
  if (!is_traced(context)) {
    beside.emplace(context.backend(),
                   step % 2 == 0 ? StreamKind::transfer : StreamKind::second_transfer);
  }
  const Span span(context, {"sample"});
  context.backend().await(plan.done);
  const auto lists = std::views::values(batch);
  plan.sample.recording().replay({lists.begin(), lists.end()});
  context.backend().raise(plan.drawn);
}

bool SampledSteps::fits(const Plan& plan) const {
  communicator_->context().backend().wait_for(plan.drawn);
  const bool own = plan.sample.recording().fits();
  // Ranks plan a table's rows together.
  return plan.sample.has_tables() ? communicator_->min(own ? 1 : 0) == 1 : own;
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
  std::array<Lists, 2> batches;
  const auto start = [&](Index step) {
    if (step < steps_) draw(step, batches.at(step % 2) = batch_of(order, step, key[step]));
  };
  for (const TableCache& cache : table_caches_) cache.load();
  start(0);
  start(1);
  for (Index step = 0; step < steps_; ++step) {
    if (const Plan& plan = plans_[step % 2]; fits(plan)) {
      take_step(plan, step);
    } else {
      ++unplanned_steps_;
      take_step(plan_for(batches.at(step % 2), {}), step);
    }
    start(step + 2);
  }
  for (const TableCache& cache : table_caches_) cache.store();
  const Tensor losses = context.download(losses_);
  const double sum = std::accumulate(losses.data<float>(), losses.data<float>() + steps_, 0.0);
  return static_cast<float>(sum * static_cast<double>(form_.training_rows) /
                            static_cast<double>(batches_.items));
}

}  // namespace vicinal
