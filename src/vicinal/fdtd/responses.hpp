// How each cell of a slab responds to the curl of H, in the kernels' form.
#pragma once

#include <limits>
#include <map>
#include <mutex>

#include "vicinal/fdtd/layout.hpp"

namespace vicinal::fdtd {

struct Responses {
  /// One component along a row of one plane.
  struct Line {
    double least_epsilon = std::numeric_limits<double>::infinity();
    double loss = -1;  ///< of a cell that is no conductor, if it has any
    bool is_uneven = false;

    void add_loss(double next) {
      is_uneven = is_uneven || (loss >= 0 && loss != next);
      loss = next;
    }
  };

  Tensor gains;
  Tensor losses;  ///< may be absent if no line is uneven
  Tensor drives;
  std::vector<Line> lines;
};

/// Those outside a problem's `changing` box, for each slab that has asked. Any thread may use it.
class ResponseCache {
 public:
  /// A copy.
  Responses outside(const Problem& problem, const SlabLayout& layout, DType storage);

 private:
  std::mutex mutex_;
  std::map<std::array<Index, 6>, Responses> slabs_;
};

/// In the host's memory.
Responses responses_of(const Problem& problem, const SlabLayout& layout, DType storage);

// A table is a host vector.

Tensor zeroed_table(DType dtype, Index count);
/// Into one of float32 or float16.
void put(const Tensor& table, Index place, double value);

}  // namespace vicinal::fdtd
