// One rank's part of a monitor.
#pragma once

#include "vicinal/fdtd/slab.hpp"

namespace vicinal::fdtd {

class MonitorRecorder {
 public:
  MonitorRecorder(Communicator& communicator, const Problem& problem, const Monitor& monitor,
                  const SlabLayout& layout, double field_scale);

  /// The number of steps at which its next sample is due; beyond the last if none is.
  Index next_due() const;
  void sample(const Kernels& kernels, const FieldView& fields);
  /// All ranks call it together. Rank 0 gets the whole, in the monitor's shape.
  Tensor collect(Index steps, bool leaves_samples);

 private:
  Box part_of(int rank) const;
  /// On the device, for the next sample.
  const float* phasors();

  Communicator* communicator_;
  const Problem* problem_;
  const Monitor* monitor_;
  const SlabLayout* layout_;
  Sampling sampling_;
  Index taken_ = 0;
  Tensor values_;
  Tensor phasors_;
};

}  // namespace vicinal::fdtd
