#include "vicinal/ir/region.hpp"

#include <algorithm>

namespace vicinal::ir {

bool Region::has(Code wanted) const {
  return std::ranges::count(code, wanted, &Instruction::code) > 0;
}

bool Region::has(SinkKind wanted) const {
  return std::ranges::count(sinks, wanted, &Sink::kind) > 0;
}

bool Region::reads(At wanted) const {
  return std::ranges::count(operands, wanted, &Operand::at) > 0;
}

int Region::packed_floats() const {
  const Index count = std::ranges::count_if(operands, &Operand::is_narrow_neighbor);
  return static_cast<int>(count <= 2 ? count : round_up(count, 4));
}

}  // namespace vicinal::ir
