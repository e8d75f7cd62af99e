#include "vicinal/ops/aggregate/direct.cuh"

namespace vicinal::cuda {

void run(Context& context, const DirectGather& op) {
  launch_direct<PointerReader>(context, op);
}

}  // namespace vicinal::cuda
