#pragma once

#include <cstdint>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// The units that do an op's sums and products.
enum class Arithmetic : std::uint8_t {
  fp16,
  fp32,
  fp64,
  tensor_fp16,
  tensor_bf16,
  tensor_tf32,
  tensor_fp64,
};

/// The least that an op must do.
struct Cost {
  Index flops = 0;
  Index bytes = 0;  ///< each input read once, and each output written once
  Arithmetic arithmetic = Arithmetic::fp32;
  Index reread_bytes =
      0;                 ///< asked for again, as a row is by each neighbour: a cache may have them
  Index host_bytes = 0;  ///< over a GPU's link to its host
  Index peer_bytes = 0;  ///< over a link between GPUs
};

}  // namespace vicinal
