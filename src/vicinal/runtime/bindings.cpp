#include "vicinal/runtime/bindings.hpp"

#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/region/kernel.hpp"
#include "vicinal/runtime/gpu_regions.hpp"

namespace vicinal {

struct Bindings::Kernels {
  std::shared_ptr<LoadedRegions> loaded;
  std::mutex mutex;
  std::map<std::shared_ptr<const ir::Primitive>, std::shared_ptr<const RegionKernel>> of_steps;
};

Bindings::Bindings(SharedCommunicator communicator, std::shared_ptr<LoadedRegions> loaded)
    : communicator_(std::move(communicator)), kernels_(std::make_shared<Kernels>()) {
  kernels_->loaded = loaded ? std::move(loaded) : std::make_shared<LoadedRegions>();
}

Bindings Bindings::fresh() const {
  Bindings other(communicator_);
  other.kernels_ = kernels_;
  return other;
}

Tensor Bindings::checked(ir::Value value, Tensor tensor) {
  if (!tensor || tensor.device() != context().device()) {
    throw InputError(
        fmt::format("a program's input must be an array on its device, {}; use Context::to_device",
                    context().device().name()));
  }
  const ir::Type& type = value.type();
  if (!type.array.empty()) return tensor;
  if (tensor.rank() == 1 && type.width() == 1) tensor = tensor.reshape({tensor.size(), 1});
  if (tensor.rank() != 2 || tensor.dtype() != type.dtype || tensor.columns() != type.width()) {
    throw InputError(fmt::format("{} {} was given for {}", name_of(tensor.dtype()),
                                 to_string(tensor.shape()), describe(value)));
  }
  // A shard has rows for the edges that leave it too, so those are counted where they are read.
  if (!is_on_edges(value)) counts_.set(value.function(), type.rows, tensor.rows());
  return tensor;
}

void Bindings::bind(ir::Value value, const Tensor& tensor) {
  given_[storage_of(value).id()] = checked(value, tensor);
}

void Bindings::write_to(ir::Value output, const Tensor& tensor) {
  written_[storage_of(output).id()] = checked(output, tensor);
}

void Bindings::forget(ir::Value value) {
  given_.erase(storage_of(value).id());
  written_.erase(storage_of(value).id());
}

void Bindings::bind(ir::Value value, std::shared_ptr<const ConstantFactor> factor) {
  if (!value.is_factor() || factor->columns() != value.width() ||
      factor->dtype() != value.dtype()) {
    throw InputError(fmt::format("a sparse or streamed matrix does not fit {}", describe(value)));
  }
  counts_.set(value.function(), value.rows(), factor->rows());
  factors_[value.id()] = std::move(factor);
}

void Bindings::bind(ir::GraphRef graph, std::shared_ptr<const Topology> topology) {
  const ir::Function& function = *graph.function;
  counts_.set(function, graph.sources(), topology->sources());
  counts_.set(function, graph.targets(), topology->targets());
  counts_.set(function, graph.edges(), topology->edges());
  counts_.set(function, function.info(graph).entries, topology->entries());
  topologies_[graph.id] = std::move(topology);
}

ir::Value Bindings::input(ir::Function& function, const Tensor& matrix,
                          std::optional<ir::Rows> rows, ir::InputKind kind) {
  const ir::Value value =
      function.input(ir::Type::matrix(rows.value_or(ir::Rows::fixed(matrix.rows())),
                                      matrix.columns(), matrix.dtype()),
                     kind);
  bind(value, matrix);
  return value;
}

bool Bindings::has(ir::Value value) const {
  return given_.contains(value.id()) || factors_.contains(value.id()) ||
         wholes_.contains(value.id());
}

Tensor Bindings::tensor(ir::Value value) const {
  for (const auto* tensors : {&given_, &written_}) {
    if (const auto found = tensors->find(value.id()); found != tensors->end()) return found->second;
  }
  return {};
}

Tensor Bindings::whole_of(ir::Value value) const {
  const auto found = wholes_.find(value.id());
  return found == wholes_.end() ? Tensor() : found->second;
}

std::shared_ptr<const ConstantFactor> Bindings::factor(ir::Value value) const {
  const auto found = factors_.find(value.id());
  return found == factors_.end() ? nullptr : found->second;
}

std::shared_ptr<const Topology> Bindings::topology(ir::GraphRef graph) {
  if (!topologies_.contains(graph.id)) {
    const int plain = graph.function->info(graph).without_loops;
    if (plain < 0) throw InputError("a program was bound without one of its graphs");
    bind(graph, topology({graph.function, plain})->with_self_loops());
  }
  return topologies_.at(graph.id);
}

Tensor Bindings::ids(ir::Rows rows) const {
  const auto found = ids_.find(rows.symbol);
  return found == ids_.end() ? Tensor() : found->second;
}

std::shared_ptr<const RegionKernel> Bindings::kernel(const ir::Step& step) const {
  const std::scoped_lock lock(kernels_->mutex);
  std::shared_ptr<const RegionKernel>& known = kernels_->of_steps[step.primitive];
  if (known) return known;
  const ir::Region& region = step.as<ir::Fused>()->region;
  std::optional<GpuKernel> on_gpu;
  if constexpr (cuda_built) {
    if (context().on_gpu()) on_gpu = kernels_->loaded->load(context(), std::array{&region}).front();
  }
  return known = std::make_shared<const RegionKernel>(context(), region, on_gpu);
}

void Bindings::load(const std::vector<const ir::Program*>& programs) const {
  std::vector<const ir::Region*> regions;
  for (const ir::Program* program : programs) {
    for (const ir::Step& step : program->steps()) {
      if (const auto* fused = step.as<ir::Fused>()) regions.push_back(&fused->region);
    }
  }
  if constexpr (cuda_built) {
    if (context().on_gpu()) kernels_->loaded->load(context(), regions);
  }
}

}  // namespace vicinal
