#pragma once

#include "vicinal/core/base.hpp"

namespace vicinal {

/// The least that an op must do: each input read once and each output written once.
struct Cost {
  Index flops = 0;
  Index bytes = 0;
};

}  // namespace vicinal
