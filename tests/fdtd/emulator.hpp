// The GPU's kernels, run on the host from the same source and with the same roundings.
#pragma once

#include <cstdint>

#include "vicinal/fdtd/kernels/kernels.hpp"

namespace vicinal::test {

enum class Emulated : std::uint8_t { plain, shallow_tiles, deep_tiles };

fdtd::Kernels emulated_kernels(Context& context, DType storage, Emulated kind);

}  // namespace vicinal::test
