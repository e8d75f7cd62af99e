// One rank's fields, and how they advance.
#pragma once

#include <optional>

#include "vicinal/fdtd/ghosts.hpp"
#include "vicinal/fdtd/kernels/kernels.hpp"
#include "vicinal/fdtd/tables.hpp"

namespace vicinal::fdtd {

class Slab {
 public:
  /// All ranks make one together. The fields are kept times `field_scale`. Throws a MemoryError,
  /// before taking any, unless there is room for the slab and for `more_bytes`.
  Slab(Communicator& communicator, const Problem& problem, const Kernels& kernels,
       double field_scale, double more_bytes);

  const SlabLayout& layout() const { return layout_; }
  bool is_blocked() const { return blocking_.has_value(); }
  int most_steps() const;
  FieldView fields() const;

  /// Queues one pass, of at most `most_steps`.
  void advance(Index step, int steps);

 private:
  struct Blocking {
    BlockedKernel kernel;
    Tiling tiling;
    int run_planes;
  };

  std::optional<Blocking> choose_blocking() const;
  Tables make_tables(const Problem& problem, double field_scale, double more_bytes) const;
  Index pack_bytes() const { return kernels_->pack_cells * size_of(kernels_->storage); }
  /// `begin` and `end` are the planes that are to make all the steps.
  void update(int begin, int end, const Trapezoid& in_place) const;

  Communicator* communicator_;
  const Kernels* kernels_;
  SlabLayout layout_;
  std::optional<Blocking> blocking_;
  Tables tables_;
  GhostExchange exchange_;
  Storage state_;
  Storage next_state_;  ///< of the blocked kernel, whose tiles read each other's rims
};

}  // namespace vicinal::fdtd
