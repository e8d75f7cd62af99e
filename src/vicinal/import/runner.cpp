#include "vicinal/import/runner.hpp"

#include <algorithm>

namespace vicinal::imported {

Runner::Runner(SharedModel& model, Device device) : model_(&model), context_(device) {}

Runner::~Runner() {
  attempt([&] {
    const OnStream here(context_, context_.backend().stream());
    plans_.clear();
    cudnn_.reset();
  });
}

const dnn::Library* Runner::cudnn() {
  if constexpr (dnn::is_built) {
    if (!std::exchange(has_sought_cudnn_, true)) {
      cudnn_ = dnn::Library::open(context_, {model_->precision == Precision::tf32, model_->tunes});
    }
  }
  return cudnn_ ? &*cudnn_ : nullptr;
}

Plan& Runner::plan_for(const Request& request) {
  const auto known =
      std::ranges::find_if(plans_, [&](const Plan& plan) { return plan.takes(request); });
  if (known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
    return plans_.front();
  }

  // Indices that are new in every run are no graph, and sorting them costs less than a plan.
  constexpr Index most_wasted = 4;
  const Index wasted = std::ranges::count_if(plans_, [&](const Plan& plan) {
    return plan.keeps_a_graph() && plan.runs() <= 1 && plan.has_shapes_of(request);
  });
  PlanOptions options{
      {&model_->weights, model_->precision, [this] { return cudnn(); }, wasted < most_wasted},
      &model_->schedules,
      &staging_,
      model_->widens_bfloat16};

  const std::scoped_lock lock(model_->planning);
  constexpr std::size_t most_plans = 16;
  // Old plans may not hold more memory than is left for others.
  while (plans_.size() >= most_plans ||
         (!plans_.empty() && context_.memory().bytes > context_.available_bytes())) {
    plans_.pop_back();
  }
  for (const Plan& plan : plans_) {
    if (plan.arena().bytes > options.stage.spare.bytes) options.stage.spare = plan.arena();
  }
  try {
    plans_.emplace_front(context_, model_->file, request, options);
  } catch (const MemoryError&) {
    if (plans_.empty()) throw;
    plans_.clear();
    options.stage.spare = {};
    plans_.emplace_front(context_, model_->file, request, options);
  }
  ++model_->plans_made;
  return plans_.front();
}

// New pages take longer than the copy into them, so an output that the caller has let go is used
// again. A loop still holds the last run's.
Tensor Runner::host_output(const Layout& layout) {
  constexpr Index least_kept = Index{1} << 20;
  const Index bytes = layout.bytes();
  if (bytes < least_kept) return Tensor::host(layout.dtype, layout.shape);
  const auto free = std::ranges::find_if(outputs_, [&](const Storage& kept) {
    return kept.bytes == bytes && kept.data.use_count() == 1;
  });
  if (free != outputs_.end()) {
    // Another thread may have been the last to read it.
    std::atomic_thread_fence(std::memory_order_acquire);
    outputs_.splice(outputs_.begin(), outputs_, free);
  } else {
    if (outputs_.size() >= 2 * model_->file.network.outputs.size()) outputs_.pop_back();
    outputs_.push_front(Tensor::host(layout.dtype, layout.shape).storage());
  }
  return {outputs_.front(), layout};
}

std::vector<Tensor> Runner::run(std::vector<Tensor> inputs, const OutputMaker& make) {
  inputs.insert(inputs.end(), variables_.begin(), variables_.end());
  const OnStream here(context_, context_.backend().stream());
  const Request request(std::move(inputs), model_->runs++, context_, host_);
  try {
    const OutputMaker on_host = [this](const Layout& layout) { return host_output(layout); };
    return plan_for(request).run(make ? make : on_host, variables_);
  } catch (...) {
    // Copies from the caller's memory may still be queued.
    attempt([&] { context_.synchronize(); });
    throw;
  }
}

}  // namespace vicinal::imported
