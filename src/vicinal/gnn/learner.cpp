#include "vicinal/gnn/learner.hpp"

#include <algorithm>
#include <bit>

#include "vicinal/gnn/pieces.hpp"
#include "vicinal/kernels/matmul/tall.hpp"

namespace vicinal {
namespace {

/// Itself, its two moments, and the best and the waiting one.
constexpr Index copies_of_parameter = 5;

Tensor tensor_of(const LossScaleFloats& floats) {
  return Tensor::of(std::vector(floats.begin(), floats.end())).reshape({1, std::ssize(floats)});
}

/// The loss is a mean, so this starts each logit's gradient at up to 16, whatever the graph's size.
LossScaleFloats first_loss_scale(Index training_nodes) {
  const auto factor =
      static_cast<float>(16 * std::bit_floor(static_cast<std::uint64_t>(training_nodes)));
  return std::bit_cast<LossScaleFloats>(LossScale{factor});
}

Architecture architecture_for(const DatasetShard& data, const TrainOptions& options) {
  return architecture_of(options, features_of(data).columns(), data.classes,
                         width_of(data.edge_features));
}

/// All ranks get the same answer.
bool joins_steps(const GraphShard& graph, const TrainOptions& options) {
  if (options.joins) return *options.joins;
  const bool splits = options.precision == Precision::fp32 || options.precision == Precision::bf16;
  const Index rows = splits && graph.context().info().has_wgmma ? graph.nodes() : 0;
  return graph.communicator().min(rows) >= cuda::least_tall_rows;
}

}  // namespace

Learner::Learner(std::span<const ViewShard> views, const TrainOptions& options)
    : communicator_(views.front().data.graph.shared_communicator()),
      objective_((options.model.decoder == Decoder::none ? label_objective : link_objective)(
          views, options)),
      model_(communicator_->context(), architecture_for(views.front().data, options), options.seed,
             options.fanouts.empty() ? 1 : copies_of_parameter),
      order_(random_key(options.seed, RandomUse::batches)) {
  if (options.fanouts.empty()) {
    compile(views, options);
    return;
  }
  const ViewShard& trained = *std::ranges::find_if(views, &ViewShard::trains);
  // These stand in for the trainer's two copies and for the moments, so that room is left for them.
  Context& context = communicator_->context();
  const Storage snapshots = context.allocate(2 * model_.device_bytes());
  Storage moments = context.allocate(snapshots.bytes);
  stored_ = std::make_shared<StoredView>(trained, usual_budget(*communicator_));
  moments = {};
  sampled_ = std::make_unique<SampledSteps>(model_, stored_, *objective_, options,
                                            joins_steps(trained.data.graph, options));
  start_optimiser(sampled_->training(), sampled_->network());
  sampled_->plan(optimiser_inputs(sampled_->training(), sampled_->network()));
  if (!try_to_compile(views, options)) score_in_pieces(views, options.precision);
}

bool Learner::try_to_compile(std::span<const ViewShard> views, const TrainOptions& options) {
  const Residences where = stored_->residences();
  const bool is_here = where.edges == Residence::device && where.features == Residence::device &&
                       !model_.has_mapped_table();
  if (communicator_->min(is_here ? 1 : 0) == 0 ||
      lacks_room_for_all(views.front().data.graph, model_.architecture(), options.precision)) {
    return false;
  }
  // Ranks could not all turn back from where one of them failed.
  const bool is_alone = communicator_->size() == 1;
  const Index available = communicator_->context().available_bytes();
  try {
    compile(views, options);
  } catch (const MemoryError&) {
    if (is_alone) return false;
    throw;
  }
  // A step that outgrows its plan needs room too.
  return !is_alone || 4 * communicator_->context().available_bytes() >= available;
}

void Learner::score_in_pieces(std::span<const ViewShard> views, Precision precision) {
  for (const ViewShard& view : views) view.forget_plans();
  const OutputsOf outputs_of = [&](const ViewShard& view, std::vector<NodeId> items) {
    const auto stored =
        view.trains() ? stored_ : std::make_shared<StoredView>(view, usual_budget(*communicator_));
    const auto pieces = std::make_shared<Pieces>(model_, stored, precision, std::move(items),
                                                 model_.architecture().decoder != Decoder::none);
    return [pieces] { return pieces->run(); };
  };
  Tensor relation_vectors;
  for (const nn::Parameter& parameter : sampled_->network().parameters) {
    if (parameter.value != sampled_->training().relation_vectors) continue;
    relation_vectors = model_.parameters()[model_.place_of(parameter)];
  }
  objective_->score_with(views, outputs_of, relation_vectors);
  facts_ = {.is_in_pieces = true};
}

void Learner::compile(std::span<const ViewShard> views, const TrainOptions& options) {
  const Index steps = std::ranges::count_if(views, &ViewShard::trains);
  nn::TrainingForm form = objective_->form();
  form.adam.steps = steps * options.epochs;
  form.adam.warmup_steps = steps * options.warmup;
  BoundNetwork bound(model_, views.front(),
                     {options.precision, options.tuning, options.stream_features,
                      sampled_ ? std::nullopt : std::optional(form), objective_->scored_nodes()});
  const nn::Training training(bound.network(), form);
  if (!sampled_) start_optimiser(training, bound.network());
  losses_ = communicator_->context().zeros(DType::float32, {steps, 1});
  const bool joins = joins_steps(views.front().data.graph, options);
  const auto program_of = [&](const std::vector<ir::Value>& outputs) {
    return joins ? ir::Program(outputs).joined() : ir::Program(outputs);
  };
  const ir::Program step = program_of(training.epoch);
  const ir::Program scoring = program_of(training.scoring);
  ExecutableOptions shared{.recomputes = true, .overlaps = true};
  const auto compiled = [&](const ir::Program& program, Bindings& bindings) {
    Executable executable(program, bindings, shared);
    if (executable.arena().bytes > shared.spare.bytes) shared.spare = executable.arena();
    return executable;
  };
  for (const ViewShard& view : views) {
    Bindings bindings = bound.bind(view);
    objective_->bind(view, training, bindings);
    const OptimiserInputs optimiser = optimiser_inputs(training, bound.network());
    for (const auto& [value, tensor] : optimiser.tensors) bindings.bind(value, tensor);
    bindings.set_step(optimiser.draws);
    if (view.trains() && !sampled_) {
      bindings.write_to(training.epoch.front(), losses_.slice(0, std::ssize(steps_), 1));
      steps_.push_back(compiled(step, bindings));
    }
    if (!view.scores()) continue;
    objective_->add_scoring(
        view, compiled(scoring, bindings),
        training.relation_vectors ? bindings.tensor(training.relation_vectors) : Tensor());
  }
  facts_ = bound.facts();
  for (const Executable& each : steps_) facts_.recomputed_steps += each.recomputed_steps();
}

void Learner::start_optimiser(const nn::Training& training, const nn::Network& network) {
  Context& context = communicator_->context();
  taken_ = draws_ = context.zeros(DType::int64, {1});
  if (training.loss_scale) {
    taken_ = context.zeros(DType::int64, {1});
    loss_scale_ = context.to_device(tensor_of(
        first_loss_scale(sampled_ ? sampled_->rows() : objective_->form().training_rows)));
  }
  means_.resize(model_.parameters().size());
  variances_.resize(means_.size());
  for (const nn::Parameter& parameter : network.parameters) {
    const std::size_t place = model_.place_of(parameter);
    if (!parameter.is_trained) continue;
    means_[place] = model_.zeros_like(place);
    variances_[place] = model_.zeros_like(place);
  }
}

OptimiserInputs Learner::optimiser_inputs(const nn::Training& training,
                                          const nn::Network& network) const {
  OptimiserInputs inputs{{{training.draws, draws_}}, draws_};
  if (training.loss_scale) {
    inputs.tensors.emplace_back(training.steps, taken_);
    inputs.tensors.emplace_back(training.loss_scale, loss_scale_);
    inputs.tensors.emplace_back(training.loss_factor, loss_scale_.slice(1, 0, 1));
  }
  for (std::size_t i = 0; const ir::AdamState& moments : training.moments) {
    const std::size_t place = model_.place_of(network.parameters[i++]);
    if (!moments.mean) continue;
    inputs.tensors.emplace_back(moments.mean, means_[place]);
    inputs.tensors.emplace_back(moments.variance, variances_[place]);
  }
  return inputs;
}

void Learner::train(Index epoch) {
  if (sampled_) {
    sampled_loss_ = sampled_->run(epoch);
    return;
  }
  std::vector<NodeId> order = all_up_to(std::ssize(steps_));
  std::ranges::sort(order, {}, [&](NodeId step) { return order_[epoch][step].bits(); });
  for (const NodeId step : order) steps_[step].run();
}

float Learner::loss() const {
  if (sampled_) return sampled_loss_;
  const Tensor losses = communicator_->context().download(losses_);
  const double sum =
      std::accumulate(losses.data<float>(), losses.data<float>() + losses.size(), 0.0);
  if (steps_.size() == 1) return static_cast<float>(sum);
  return static_cast<float>(sum * static_cast<double>(objective_->form().training_rows) /
                            static_cast<double>(objective_->size_of(Part::train)));
}

LossScale Learner::loss_scale() const {
  if (!loss_scale_) return {.factor = 1, .inverse = 1};
  LossScaleFloats floats{};
  std::ranges::copy(communicator_->context().download(loss_scale_).span<const float>(),
                    floats.begin());
  return std::bit_cast<LossScale>(floats);
}

TrainState Learner::state() const {
  Context& context = communicator_->context();
  return {.weights = model_.to_weights(model_.parameters()),
          .means = model_.to_weights(means_),
          .variances = model_.to_weights(variances_),
          .draws = *context.download(draws_).data<Index>(),
          .steps = *context.download(taken_).data<Index>(),
          .loss_scale = std::bit_cast<LossScaleFloats>(loss_scale())};
}

void Learner::restore(const TrainState& state) {
  Context& context = communicator_->context();
  model_.from_weights(state.weights, model_.parameters());
  model_.from_weights(state.means, means_);
  model_.from_weights(state.variances, variances_);
  context.copy(draws_, Tensor::of(std::vector{state.draws}));
  context.copy(taken_, Tensor::of(std::vector{state.steps}));
  if (loss_scale_) context.copy(loss_scale_, tensor_of(state.loss_scale));
}

}  // namespace vicinal
