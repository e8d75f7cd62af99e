#pragma once

#include <cstdint>
#include <vector>

#include "vicinal/gnn/trainer.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal {

/// An architecture's parameters on a device.
class Model {
 public:
  /// The parameters start as PyG's do. One of which so many `copies` would take half a GPU's memory
  /// lies in pinned host memory, or in a mapped file if they would take a third of that.
  Model(Context& context, const Architecture& architecture, std::uint64_t seed, Index copies = 1);
  /// Throws an InputError unless the weights are exactly those of the architecture.
  Model(Context& context, const Architecture& architecture, const Weights& weights);

  const Architecture& architecture() const { return architecture_; }
  /// On the device, buffers included.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Zeros in the shape of one of those, and where it lies.
  Tensor zeros_like(std::size_t place) const;
  /// Whether such a one lies on the device itself.
  bool fits(const Layout& parameter) const;
  bool has_mapped_table() const;
  /// What those take of the device.
  Index device_bytes() const;
  /// Among those.
  std::size_t place_of(const nn::Parameter& parameter) const;
  /// Names tensors that are laid out like `parameters`. Absent ones are left out.
  Weights to_weights(const std::vector<Tensor>& tensors) const;
  /// The reverse, into those that are present. Throws an InputError unless the weights fit them.
  void from_weights(const Weights& weights, const std::vector<Tensor>& tensors) const;

 private:
  Model(Context& context, const Architecture& architecture);
  bool is_for_disk(const Layout& parameter) const;
  /// Refuses a model that cannot fit before any of it is written to the disk.
  void require_room() const;
  /// For the values of one, in some shape. It is mapped if they are.
  Tensor on_host(const Shape& shape) const;
  Tensor transposed(const Tensor& tensor) const;
  Tensor loaded(const Weights& weights, const nn::Parameter& spec) const;
  /// A copy that the caller's tensor does not share, even on the CPU.
  void add_parameter(const Tensor& values);

  Context* context_;
  Architecture architecture_;
  std::vector<nn::Parameter> specs_;
  Index copies_ = 1;
  Index host_bytes_;  ///< that were free at the start
  std::vector<Tensor> parameters_;
};

}  // namespace vicinal
