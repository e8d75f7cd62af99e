// A region as the CPU interprets it: ops on registers that each hold a tile of rows or edges.
#pragma once

#include <vector>

#include "vicinal/core/simd.hpp"
#include "vicinal/ir/region.hpp"
#include "vicinal/kernels/region/arguments.hpp"

namespace vicinal::region {

struct Script {
  /// For each row of the tile, a register has a float for each column or for each head. A scalar
  /// is repeated for the heads.
  struct Op {
    ir::Code code;  ///< `convert` spreads each head's float over its columns
    bool is_wide;
    int number;        ///< of the operand, number or mask
    Index result = 0;  ///< these four are offsets into a thread's registers
    Index a = 0;
    Index b = 0;
    Index c = 0;
    ir::Extent extent = ir::Extent::scalar;
    float constant = 0;
  };

  struct Sink {
    Index value;
    Index logit;
    Index state;  ///< three rows of the region's width
  };

  explicit Script(ir::Region its_region);

  ir::Region region;
  Index tile;            ///< rows that a register holds
  std::vector<Op> once;  ///< for what is the same in every tile
  std::vector<Op> each_tile;
  std::vector<Sink> sinks;
  Index scratch = 0;  ///< a wide register
  Index floats = 0;
};

}  // namespace vicinal::region

namespace vicinal::cpu {
/// But for the split rows.
void run(Simd simd, const region::Script& script, const region::Arguments& in);
}  // namespace vicinal::cpu
