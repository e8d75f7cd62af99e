// torch.optim.Adam, and the step counter that it and dropout read.
#pragma once

#include <cmath>

#include "vicinal/core/context.hpp"

namespace vicinal {

struct AdamOptions {
  double rate = 0.01;
  double weight_decay = 5e-4;  ///< added to the gradient, times the parameter
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

/// Updates one parameter and its two moments in place.
struct AdamUpdate {
  AdamOptions options;
  const Index* step;  ///< 1 for the first update
  ConstMatrix gradient;
  Matrix parameter;
  Matrix mean;
  Matrix variance;

  /// What all values share at this step.
  struct Factors {
    float rate;
    float inverse_root;
  };

  VICINAL_HOST_DEVICE Factors factors() const {
    const auto steps = static_cast<double>(*step);
    return {static_cast<float>(options.rate / (1 - std::pow(options.beta1, steps))),
            static_cast<float>(1 / std::sqrt(1 - std::pow(options.beta2, steps)))};
  }

  VICINAL_HOST_DEVICE void apply(Index row, Index column, Factors shared) const {
    float& value = parameter.row(row)[column];
    float& m = mean.row(row)[column];
    float& v = variance.row(row)[column];
    const float g = gradient.row(row)[column] + static_cast<float>(options.weight_decay) * value;
    m += static_cast<float>(1 - options.beta1) * (g - m);
    v += static_cast<float>(1 - options.beta2) * (g * g - v);
    value -= shared.rate * m /
             (std::sqrt(v) * shared.inverse_root + static_cast<float>(options.epsilon));
  }
};

/// Adds one to a counter on the device.
struct Increment {
  Index* counter;
};

void run(Context& context, const AdamUpdate& op);
void run(Context& context, const Increment& op);

namespace cpu {
void run(Context& context, const AdamUpdate& op);
}  // namespace cpu

namespace cuda {
void run(Context& context, const AdamUpdate& op);
void run(Context& context, const Increment& op);
}  // namespace cuda

namespace reference {
void run(const AdamUpdate& op);
}  // namespace reference

}  // namespace vicinal
