#include "vicinal/kernels/spmm/direct.cuh"

namespace vicinal::cuda {

void run(Context& context, const DirectLaunch& op) {
  launch_direct<PointerReader>(context, op);
}

}  // namespace vicinal::cuda
