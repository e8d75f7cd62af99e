#include "vicinal/kernels/adam/adam.hpp"

namespace vicinal::reference {

void run(const AdamUpdate& op) {
  const AdamOptions& o = op.options;
  const double unscale = op.scale == nullptr ? 1 : op.scale->inverse;
  if (unscale == 0) return;
  const auto step = static_cast<double>(*op.step);
  const double kept = o.is_decoupled ? 1 - op.lr() * o.weight_decay : 1;
  for (Index row = 0; row < op.parameter.rows; ++row) {
    for (Index c = 0; c < op.parameter.columns; ++c) {
      const double value = op.parameter.row(row)[c];
      const double g =
          unscale * op.gradient.row(row)[c] + (o.is_decoupled ? 0 : o.weight_decay * value);
      const double m = o.beta1 * op.mean.row(row)[c] + (1 - o.beta1) * g;
      const double v = o.beta2 * op.variance.row(row)[c] + (1 - o.beta2) * g * g;
      const double m_hat = m / (1 - std::pow(o.beta1, step));
      const double v_hat = v / (1 - std::pow(o.beta2, step));
      op.mean.row(row)[c] = static_cast<float>(m);
      op.variance.row(row)[c] = static_cast<float>(v);
      op.parameter.row(row)[c] =
          static_cast<float>(value * kept - op.lr() * m_hat / (std::sqrt(v_hat) + o.epsilon));
    }
  }
}

}  // namespace vicinal::reference
