#include "vicinal/import/stage.hpp"

#include <algorithm>
#include <cstring>

namespace vicinal::imported {

Tensor DeviceWeights::on_device(Context& context, const Tensor& constant) {
  if (!context.on_gpu()) return constant;
  const auto known = copies_.find(constant.storage().data.get());
  if (known != copies_.end() && !known->second.of.expired() &&
      known->second.tensor.layout() == constant.layout()) {
    return known->second.tensor;
  }
  std::erase_if(copies_, [](const auto& copy) { return copy.second.of.expired(); });
  Tensor there = context.to_device(constant);
  copies_[constant.storage().data.get()] = {constant.storage().data, there};
  return there;
}

Stage::Stage(Context& context, DeviceWeights& weights)
    : graph_(context), weights_(&weights), fault_(context.zeros(DType::int64, {1})) {}

Value Stage::constant(const Tensor& tensor) {
  return graph_.input(weights_->on_device(graph_.context(), tensor.reshape({tensor.size()})));
}

Tensor Stage::evaluate(Value value) {
  Program program(graph_, {value});
  program.run();
  throw_any_fault();
  Tensor found = graph_.context().download(program.result(0));
  guards_.push_back({std::move(program), found});
  return found;
}

bool Stage::guards_hold() const {
  return std::ranges::all_of(guards_, [&](const Guard& guard) {
    guard.program.run();
    throw_any_fault();
    const Tensor found = graph_.context().download(guard.program.result(0));
    return std::memcmp(found.storage().data.get(), guard.expected.storage().data.get(),
                       found.size() * size_of(found.dtype())) == 0;
  });
}

Index Stage::add_fault(std::string message) {
  faults_.push_back(std::move(message));
  return std::ssize(faults_);
}

void Stage::throw_any_fault() const {
  Context& context = graph_.context();
  if (faults_.empty()) return context.synchronize();
  const Index number = *context.download(fault_).data<Index>();
  if (number == 0) return;
  context.fill(fault_.storage(), std::byte{0});
  throw RangeError(faults_.at(number - 1));
}

}  // namespace vicinal::imported
