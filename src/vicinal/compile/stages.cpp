#include "vicinal/compile/stages.hpp"

#include <algorithm>

namespace vicinal::ir {
namespace {

constexpr int lane_columns = 8;

std::vector<int> inputs_of(const Instruction& each) {
  std::vector inputs{each.a, each.b, each.c};
  std::erase(inputs, no_operand);
  return inputs;
}

int floats_of(Extent extent) {
  return extent == Extent::column ? lane_columns : 1;
}

/// For each instruction, the last stage that reads it.
std::vector<int> last_uses(const Region& region, const RegionStages& stages) {
  std::vector<int> uses(region.code.size(), -1);
  for (std::size_t place = 0; const Instruction& each : region.code) {
    const int stage = stages.stage[place++] - (each.code == Code::sum_channels ? 1 : 0);
    if (!stages.varies[place - 1]) continue;
    for (const int input : inputs_of(each)) uses[input] = std::max(uses[input], stage);
  }
  for (const Region::Sink& sink : region.sinks) uses[sink.value] = stages.last;
  return uses;
}

/// The first stage that begins with an instruction's value in a register.
int first_held(Code code, int stage) {
  if (code == Code::operand || code == Code::project) return 0;
  return code == Code::sum_channels ? stage : stage + 1;
}

/// Of a lane's registers.
struct Needs {
  int for_row = 0;
  int for_edge = 0;

  Needs(const Region& region, const RegionStages& stages) {
    const std::vector<int> uses = last_uses(region, stages);
    std::vector<int> held(stages.last + 1);  // as each stage begins
    for (std::size_t place = 0; place < region.code.size(); ++place) {
      const Instruction& each = region.code[place];
      int floats = floats_of(region.extents[place]);
      if (!stages.varies[place]) {
        for_row += uses[place] >= 0 && floats > 1 ? floats : 0;
        continue;
      }
      if (each.code == Code::operand && is_16_bit(region.operands[each.bits].dtype)) floats /= 2;
      const int first = first_held(each.code, stages.stage[place]);
      for (int stage = first; stage <= uses[place]; ++stage) held[stage] += floats;
    }
    const bool has_ids = region.reads(At::edge) || region.has(SinkKind::store);
    for_edge = std::ranges::max(held) + 1 + (has_ids ? 4 : 0) + (region.masks.empty() ? 0 : 1);
    for (const Region::Sink& sink : region.sinks) {
      if (sink.kind == SinkKind::store) continue;
      for_row += floats_of(sink.extent) * (sink.kind == SinkKind::outer ? 8 : 1);
      if (sink.kind == SinkKind::softmax) for_row += 2 * floats_of(sink.logit_extent);
    }
  }

  /// With addresses, counters and what one edge's arithmetic takes.
  int registers(int batch) const { return 40 + for_row + batch * for_edge; }
};

}  // namespace

RegionStages::RegionStages(const Region& region) {
  for (const Instruction& each : region.code) {
    bool is_varying =
        each.code == Code::operand
            ? region.operands[each.bits].at >= At::neighbor
            : region.is_on_edges && (each.code == Code::mask || each.code == Code::project);
    int earliest = 0;
    for (const int input : inputs_of(each)) {
      is_varying = is_varying || varies[input];
      earliest = std::max(earliest, stage[input]);
    }
    varies.push_back(is_varying);
    stage.push_back(earliest + (is_varying && each.code == Code::sum_channels ? 1 : 0));
    last = std::max(last, stage.back());
  }
  std::vector<int> latest(stage.size(), last);
  for (int place = static_cast<int>(stage.size()) - 1; place >= 0; --place) {
    const bool is_sum = region.code[place].code == Code::sum_channels;
    if (!is_sum) stage[place] = latest[place];
    for (const int input : inputs_of(region.code[place])) {
      latest[input] = std::min(latest[input], stage[place] - (is_sum ? 1 : 0));
    }
  }

  blocks = 4;
  if (!region.is_on_edges) return;
  // Rows in flight hide the latency of memory, whether in more warps or in a longer batch.
  const Needs needs(region, *this);
  batch = 4;
  const int most = region.is_outer() ? 255 : 168;  // two blocks to a processor, or three
  while (batch > 1 && needs.registers(batch) > most) batch /= 2;
  blocks = std::clamp(512 / needs.registers(batch), 2, 8);
}

}  // namespace vicinal::ir
