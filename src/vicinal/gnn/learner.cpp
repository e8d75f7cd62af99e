#include "vicinal/gnn/learner.hpp"

#include <algorithm>
#include <bit>

#include "vicinal/kernels/matmul/tall.hpp"

namespace vicinal {
namespace {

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
                         data.edge_features ? data.edge_features.columns() : 0);
}

/// All ranks get the same answer.
bool has_tall_products(const GraphShard& graph, const TrainOptions& options) {
  const bool splits = options.precision == Precision::fp32 || options.precision == Precision::bf16;
  const Index rows = splits && graph.context().info().has_wgmma ? graph.nodes() : 0;
  return graph.communicator().min(rows) >= cuda::least_tall_rows;
}

}  // namespace

Learner::Learner(std::span<const ViewShard> views, const TrainOptions& options)
    : communicator_(views.front().data.graph.shared_communicator()),
      objective_((options.model.decoder == Decoder::none ? label_objective : link_objective)(
          views, options)),
      model_(communicator_->context(), architecture_for(views.front().data, options), options.seed),
      order_(random_key(options.seed, RandomUse::batches)) {
  if (options.fanouts.empty()) {
    compile(views, options);
    return;
  }
  const ViewShard& trained = *std::ranges::find_if(views, &ViewShard::trains);
  sampled_ = std::make_unique<SampledSteps>(model_, trained, *objective_, options);
  start_optimiser(sampled_->training(), sampled_->network());
  const bool may_cut = communicator_->size() == 1 && views.size() == 1 &&
                       model_.architecture().level == Level::nodes;
  Context& context = communicator_->context();
  const Index available = context.available_bytes();
  try {
    compile(views, options);
    // The steps need room too.
    if (!may_cut || 4 * context.available_bytes() >= available) return;
  } catch (const MemoryError&) {
    if (!may_cut) throw;
  }
  score_in_pieces(trained, options.precision);
}

void Learner::score_in_pieces(const ViewShard& view, Precision precision) {
  view.forget_plans();
  std::vector<NodeId> nodes = objective_->score_with([this] { return pieces_->run(); });
  pieces_ = std::make_unique<Pieces>(model_, view, precision, std::move(nodes));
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
  const bool joins = options.joins.value_or(has_tall_products(views.front().data.graph, options));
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
    bind_optimiser(training, bound.network(), bindings);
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
    means_[place] = context.zeros(DType::float32, model_.parameters()[place].shape());
    variances_[place] = context.zeros(DType::float32, means_[place].shape());
  }
}

void Learner::bind_optimiser(const nn::Training& training, const nn::Network& network,
                             Bindings& bindings) const {
  bindings.bind(training.draws, draws_);
  bindings.set_step(draws_);
  if (training.loss_scale) {
    bindings.bind(training.steps, taken_);
    bindings.bind(training.loss_scale, loss_scale_);
    bindings.bind(training.loss_factor, loss_scale_.slice(1, 0, 1));
  }
  for (std::size_t i = 0; const ir::AdamState& moments : training.moments) {
    const std::size_t place = model_.place_of(network.parameters[i++]);
    if (!moments.mean) continue;
    bindings.bind(moments.mean, means_[place]);
    bindings.bind(moments.variance, variances_[place]);
  }
}

void Learner::train(Index epoch) {
  if (sampled_) {
    sampled_loss_ = sampled_->run(epoch, [&](Bindings& bindings) {
      bind_optimiser(sampled_->training(), sampled_->network(), bindings);
    });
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
