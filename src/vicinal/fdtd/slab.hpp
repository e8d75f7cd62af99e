// One rank's fields, and how they advance.
#pragma once

#include <map>
#include <optional>

#include "vicinal/fdtd/ghosts.hpp"
#include "vicinal/fdtd/kernels/kernels.hpp"
#include "vicinal/fdtd/tables.hpp"

namespace vicinal::fdtd {

class Slab {
 public:
  /// All ranks make one together. Throws a MemoryError, before taking any, unless there is room for
  /// the slab and for `more_bytes`.
  Slab(Communicator& communicator, const Problem& problem, const Kernels& kernels,
       const TileShape& wish, double more_bytes);

  const SlabLayout& layout() const { return layout_; }
  /// If a blocked kernel runs.
  std::optional<TileShape> tiles() const;
  int most_steps() const { return most_steps_; }
  FieldView fields() const;
  double field_scale() const { return tables_.field_scale(); }

  /// Queues one pass, of at most `most_steps`.
  void advance(Index step, int steps);

 private:
  /// The blocks for some of the planes.
  struct Launch {
    Tensor tiles;  ///< on the device
    Index blocks = 0;
    int threads = 0;
    Index shared_bytes = 0;
  };

  struct Blocking {
    BlockedKernel kernel;
    Tiling tiling;
    TileShape shape = {};
    std::map<std::pair<int, int>, Launch> launches = {};
  };

  std::optional<Blocking> choose_blocking(const TileShape& wish) const;
  void plan_launch(Blocking& blocking, int begin, int end, int planes) const;
  Tables make_tables(const Problem& problem, double more_bytes) const;
  Index pack_bytes() const { return kernels_->pack_cells * size_of(kernels_->storage); }
  /// `begin` and `end` are the planes that are to make all the steps.
  void update(int begin, int end, const Trapezoid& in_place) const;

  Communicator* communicator_;
  const Kernels* kernels_;
  SlabLayout layout_;
  Tables tables_;
  std::optional<Blocking> blocking_;
  int most_steps_;
  GhostExchange exchange_;
  Storage state_;
  Storage next_state_;  ///< of the blocked kernel, whose tiles read each other's rims
};

}  // namespace vicinal::fdtd
