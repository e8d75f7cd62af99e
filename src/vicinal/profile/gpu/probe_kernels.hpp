#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/profile/resource.hpp"

namespace vicinal::profiling {

/// Queues its work when it is called, which moves or computes `amount`.
struct Probe {
  double amount;
  Work work;
};

/// Reads from DRAM, L2, L1 or shared memory, or does fp16, fp32 or fp64 FMAs. `zeros` is a power of
/// two of bytes, far more than L2 holds, and stays zero.
Probe kernel_probe(const Context& context, Resource resource, const Storage& zeros);

}  // namespace vicinal::profiling
