// torch.optim.Adam, the step counter that it and dropout read, and the loss scale of float16.
#pragma once

#include <cmath>
#include <span>

#include "vicinal/core/context.hpp"
#include "vicinal/ir/attributes.hpp"

namespace vicinal {

/// Small gradients would vanish in float16, so the loss is multiplied first. The factor halves when
/// a gradient overflows, and doubles again after a calm spell. It lives on the device.
struct LossScale {
  static constexpr float calm_spell = 200;

  float factor;
  float inverse = 0;  ///< of the factor that this step used, or 0 if the step is skipped
  float calm_steps = 0;
  float skipped_steps = 0;
};

/// Updates one parameter and its two moments in place.
struct AdamUpdate {
  AdamOptions options;
  const Index* step;  ///< 1 for the first update
  ConstMatrix gradient;
  Matrix parameter;
  Matrix mean;
  Matrix variance;
  const LossScale* scale = nullptr;  ///< that the gradient carries

  /// What all values share at this step.
  struct Factors {
    float rate;
    float inverse_root;
    float unscale;
    float decay;  ///< in the gradient
    float kept;   ///< of the parameter
  };

  VICINAL_HOST_DEVICE double lr() const {
    const auto done = static_cast<double>(*step - 1 - options.warmup_steps);
    if (done < 0) {
      return options.lr * static_cast<double>(*step) /
             static_cast<double>(options.warmup_steps + 1);
    }
    if (options.schedule == LrSchedule::constant) return options.lr;
    const double part = fmin(done / static_cast<double>(options.steps - options.warmup_steps), 1.0);
    return options.lr *
           (options.schedule == LrSchedule::linear ? 1 - part : (1 + std::cos(M_PI * part)) / 2);
  }

  VICINAL_HOST_DEVICE Factors factors() const {
    const auto steps = static_cast<double>(*step);
    const double rate = lr();
    return {static_cast<float>(rate / (1 - std::pow(options.beta1, steps))),
            static_cast<float>(1 / std::sqrt(1 - std::pow(options.beta2, steps))),
            scale == nullptr ? 1 : scale->inverse,
            static_cast<float>(options.is_decoupled ? 0 : options.weight_decay),
            static_cast<float>(options.is_decoupled ? 1 - rate * options.weight_decay : 1)};
  }

  VICINAL_HOST_DEVICE void apply(Index row, Index column, Factors shared) const {
    if (shared.unscale == 0) return;
    float& value = parameter.row(row)[column];
    float& m = mean.row(row)[column];
    float& v = variance.row(row)[column];
    const float g = shared.unscale * gradient.row(row)[column] + shared.decay * value;
    m += static_cast<float>(1 - options.beta1) * (g - m);
    v = static_cast<float>(options.beta2) * v + static_cast<float>(1 - options.beta2) * g * g;
    value = shared.kept * value -
            shared.rate * m /
                (std::sqrt(v) * shared.inverse_root + static_cast<float>(options.epsilon));
  }
};

/// Adds one to a counter on the device. With a loss scale, only if the step's gradients are finite.
struct Increment {
  Index* counter;
  LossScale* scale = nullptr;
  const float* gradient_sum = nullptr;

  VICINAL_HOST_DEVICE void apply() const {
    const bool is_finite = scale == nullptr || *gradient_sum - *gradient_sum == 0;
    if (is_finite) ++*counter;
    if (scale == nullptr) return;
    scale->inverse = is_finite ? 1 / scale->factor : 0;
    if (!is_finite) ++scale->skipped_steps;
    if (is_finite && ++scale->calm_steps < LossScale::calm_spell) return;
    scale->factor = is_finite ? fminf(2 * scale->factor, 0x1p64F) : scale->factor / 2;
    scale->calm_steps = 0;
  }
};

void run(Context& context, std::span<const AdamUpdate> ops);
void run(Context& context, const Increment& op);

namespace cpu {
void run(Context& context, const AdamUpdate& op);
}  // namespace cpu

namespace cuda {
void run(Context& context, std::span<const AdamUpdate> ops);
void run(Context& context, const Increment& op);
}  // namespace cuda

namespace reference {
void run(const AdamUpdate& op);
}  // namespace reference

}  // namespace vicinal
