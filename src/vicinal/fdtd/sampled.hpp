// The responses of a problem whose ε is an array, made on the device that steps it.
#pragma once

#include "vicinal/fdtd/kernels/kernels.hpp"
#include "vicinal/fdtd/responses.hpp"

namespace vicinal::fdtd {

Responses sampled_responses(Context& context, const Problem& problem, const SlabLayout& layout,
                            const Kernels& kernels);

}  // namespace vicinal::fdtd
