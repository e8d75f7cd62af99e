// How layers say which parameters they have, under PyG's names and with its initialisation.
#pragma once

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "vicinal/core/tensor.hpp"

namespace vicinal {

struct ParameterSpec {
  std::string name;
  Shape shape;       ///< in PyG. A weight lies transposed on the device, and all else as one row.
  double bound = 0;  ///< it starts uniform within this of `center`
  float center = 0;
  bool trained = true;
  bool fixed = false;  ///< by the architecture, so that a checkpoint must agree

  bool is_weight() const { return shape.size() == 2; }
};

/// A place among a model's parameters.
enum class Parameter : std::int32_t {};

/// Declares the parameters of one module.
class Scope {
 public:
  Scope(std::vector<ParameterSpec>& all, std::string name) : all_(&all), name_(std::move(name)) {}

  Parameter uniform(const std::string& name, Shape shape, double bound) const {
    return declare({name, std::move(shape), bound});
  }

  Parameter glorot(const std::string& name, Shape shape) const {
    const auto fans = static_cast<double>(shape.back() + shape[shape.size() - 2]);
    return uniform(name, std::move(shape), std::sqrt(6 / fans));
  }

  /// As the weight and the bias of a Linear start.
  Parameter by_inputs(const std::string& name, Shape shape, Index inputs) const {
    return uniform(name, std::move(shape), 1 / std::sqrt(static_cast<double>(inputs)));
  }

  Parameter filled(const std::string& name, Index size, float value) const {
    return declare({name, {size}, 0, value});
  }

  /// Stored with the parameters, but not trained.
  Parameter buffer(const std::string& name, Index size, float value) const {
    return declare({name, {size}, 0, value, false});
  }

  /// The same for one that the layer does not read, but only repeats.
  void setting(const std::string& name, float value) const {
    declare({name, {1}, 0, value, false, true});
  }

 private:
  Parameter declare(ParameterSpec spec) const {
    spec.name = name_ + "." + spec.name;
    all_->push_back(std::move(spec));
    return static_cast<Parameter>(all_->size() - 1);
  }

  std::vector<ParameterSpec>* all_;
  std::string name_;
};

}  // namespace vicinal
