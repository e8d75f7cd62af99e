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

Index Region::band_channels() const {
  constexpr Index band = 128;
  const auto is_by_column = [](const Sink& sink) {
    return sink.extent == Extent::column && sink.kind != SinkKind::store &&
           sink.kind != SinkKind::softmax;
  };
  const bool is_separable = is_on_edges && heads == 1 && masks.empty() &&
                            !has(Code::sum_channels) && std::ranges::all_of(sinks, is_by_column);
  return is_separable && channels > 2 * band ? band : channels;
}

}  // namespace vicinal::ir
