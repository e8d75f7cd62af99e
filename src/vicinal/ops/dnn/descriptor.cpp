#include "vicinal/ops/dnn/descriptor.hpp"

#include <fmt/format.h>

namespace vicinal::dnn {
namespace {

void accept(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw Refusal(fmt::format("cuDNN refused: {}", VICINAL_DNN(cudnnGetErrorString)(status)));
  }
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t kind) : state_(std::make_shared<State>()) {
  cudnnBackendDescriptor_t made = nullptr;
  accept(VICINAL_DNN(cudnnBackendCreateDescriptor)(kind, &made));
  state_->handle = {made, VICINAL_DNN(cudnnBackendDestroyDescriptor)};
}

Descriptor& Descriptor::set_bytes(Name name, Type type, Index count,
                                  std::span<const std::byte> bytes) {
  accept(VICINAL_DNN(cudnnBackendSetAttribute)(get(), name, type, count, bytes.data()));
  state_->settings += fmt::format(" {}=", static_cast<int>(name));
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR && type != CUDNN_TYPE_HANDLE) {
    state_->settings.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<Descriptor>& parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(state_->parts.emplace_back(part).get());
    state_->settings += "(" + part.settings() + ")";
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
}

Descriptor& Descriptor::finish() {
  accept(VICINAL_DNN(cudnnBackendFinalize)(get()));
  return *this;
}

Index Descriptor::read(Name name, Type type, Index most, void* to) const {
  Index count = 0;
  accept(VICINAL_DNN(cudnnBackendGetAttribute)(get(), name, type, most, &count, to));
  return count;
}

std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t kind,
                                          Index most) const {
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles(most);
  for (cudnnBackendDescriptor_t& handle : handles) {
    handle = found.emplace_back(kind).get();
    found.back().state_->parts.push_back(*this);
  }
  const Index count =
      read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

}  // namespace vicinal::dnn
