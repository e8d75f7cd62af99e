// cuDNN's graph API, in which everything is a descriptor with attributes.
#pragma once

#include <string>

#include <cudnn_graph.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/lazy_library.hpp"
#include "vicinal/ops/dnn/dnn.hpp"

#define VICINAL_DNN(function) VICINAL_LAZY("cudnn", CUDNN_MAJOR, function)

namespace vicinal::dnn {

/// cuDNN cannot do this, though it may do something else.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// A handle: copies share it. It keeps the descriptors that it names alive.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind);

  template <class T>
  Descriptor& set(Name name, Type type, const std::vector<T>& values) {
    return set_bytes(name, type, std::ssize(values), std::as_bytes(std::span(values)));
  }
  template <class T>
  Descriptor& set(Name name, Type type, T value) {
    return set_bytes(name, type, 1, std::as_bytes(std::span(&value, 1)));
  }
  Descriptor& set(Name name, const std::vector<Index>& values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(Name name, Index value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(Name name, const std::vector<Descriptor>& parts);
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::vector{part}); }
  Descriptor& finish();

  /// At most `most` values.
  template <class T>
  std::vector<T> get(Name name, Type type, Index most) const {
    std::vector<T> values(most);
    values.resize(std::min(most, read(name, type, most, values.data())));
    return values;
  }
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t kind, Index most) const;
  Index count(Name name, Type type) const { return read(name, type, 0, nullptr); }

  cudnnBackendDescriptor_t get() const { return state_->handle.get(); }
  /// All that was set, in it and its parts: a key for the cache.
  const std::string& settings() const { return state_->settings; }

 private:
  struct State {
    std::vector<Descriptor> parts;
    std::shared_ptr<void> handle;
    std::string settings;
  };

  Descriptor& set_bytes(Name name, Type type, Index count, std::span<const std::byte> bytes);
  Index read(Name name, Type type, Index most, void* to) const;

  std::shared_ptr<State> state_;
};

}  // namespace vicinal::dnn
