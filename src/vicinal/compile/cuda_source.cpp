#include "vicinal/compile/cuda_source.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include <fmt/format.h>

namespace vicinal::ir {
namespace {

constexpr int lane_columns = 8;

const char* name_of(SinkKind kind) {
  return std::array{"store", "sum", "max", "min", "softmax", "outer"}.at(static_cast<int>(kind));
}

/// Where an instruction's operands come from.
enum class Stage : std::uint8_t {
  row,    ///< once for a row, into members
  edge,   ///< from what was fetched for an edge
  again,  ///< from memory, for another slice of a wide head
};

class BodyPrinter {
 public:
  explicit BodyPrinter(const Region& region)
      : region_(region),
        // An extreme's gradient finds its message by equality, so no two kernels may round it
        // differently.
        is_exact_(region.has(Code::equal) || region.has(SinkKind::max) ||
                  region.has(SinkKind::min)) {
    for (const Instruction& each : region.code) varies_.push_back(varies(each));
  }

  std::string body() {
    for (int place = 0; place < std::ssize(region_.code); ++place) add_instruction(place);
    if (region_.packed_floats() > 0) fetch_narrow();
    if (region_.is_on_edges) step_ += "    if (!exists) return;\n";
    for (int number = 0, result = 0; const Region::Sink& sink : region_.sinks) {
      add_sink(sink, number++, result);
      result += sink.kind == SinkKind::softmax ? 3 : 1;
    }
    // As many edges are in flight as the registers allow.
    const int batch = region_.is_outer() ? 2 : std::clamp(48 / std::max(fetched_floats_, 1), 1, 4);
    const int floats = held_floats_ + batch * fetched_floats_;
    const bool needs_id = region_.reads(At::edge) || region_.has(SinkKind::store);
    return fmt::format(
        "struct Body {{\n"
        "  static constexpr Shape shape = Shape::{};\n"
        "  static constexpr int batch = {};\n"
        "  static constexpr int blocks = {};\n"
        "  struct Fetched {{\n    Edge edge;\n{}  }};\n{}{}"
        "  VICINAL_INLINE void begin(const Arguments& in, const Lane& l, Index row) {{\n{}  }}\n"
        "  VICINAL_INLINE void fetch(const Arguments& in, const Lane& l, Index row, Fetched& f) "
        "{{\n"
        "    Edge& edge = f.edge;\n    edge.complete<{}, {}>(in, row);\n{}  }}\n"
        "  VICINAL_INLINE void step(const Arguments& in, const Lane& l, Index row, const Fetched& "
        "f,"
        " bool exists) {{\n    const Edge& edge = f.edge;\n{}  }}\n"
        "  VICINAL_INLINE void finish(const Arguments& in, const Lane& l, Index row, Chunk chunk) "
        "{{\n{}  }}\n}};\n",
        region_.is_outer()    ? "outer"
        : region_.is_on_edges ? "edges"
                              : "rows",
        batch,
        floats <= 72    ? 4
        : floats <= 112 ? 3
                        : 2,
        fetched_, members_, others_, begin_, needs_id, !region_.masks.empty(), fetch_, step_,
        finish_);
  }

 private:
  bool is_wide(int place) const { return region_.extents[place] == Extent::column; }
  static const char* type_of(Extent extent) {
    return extent == Extent::column ? "Columns" : "float";
  }
  std::string use(int place) const {
    return fmt::format("r{}{}", place, is_wide(place) ? "[i]" : "");
  }

  std::string as(Extent extent, int place) const {
    return fmt::format(
        fmt::runtime(extent == Extent::column && !is_wide(place) ? "spread(r{})" : "r{}"), place);
  }

  bool varies(const Instruction& each) const {
    if (each.code == Code::operand) return region_.operands[each.bits].at >= At::neighbor;
    if (each.code == Code::mask || each.code == Code::project) return region_.is_on_edges;
    return std::ranges::any_of(std::array{each.a, each.b, each.c},
                               [&](int place) { return place != no_operand && varies_[place]; });
  }

  static const char* index_of(At at) {
    return std::array{"0", "row", "edge.node", "edge.id", "edge.entry"}.at(static_cast<int>(at));
  }

  std::string load(int place, Stage stage) {
    const std::uint64_t number = region_.code[place].bits;
    const Region::Operand& operand = region_.operands[number];
    const std::string where = fmt::format("in.operands[{}], {}", number, index_of(operand.at));
    if (stage != Stage::edge) {
      return fmt::format("l.{}({})", is_wide(place) ? "load" : "number", where);
    }
    if (operand.is_narrow_neighbor()) {
      return fmt::format("f.narrow.at[{}]",
                         std::count_if(region_.operands.begin(),
                                       region_.operands.begin() + static_cast<Index>(number),
                                       std::mem_fn(&Region::Operand::is_narrow_neighbor)));
    }
    fetched_ += fmt::format("    {} r{};\n", type_of(operand.extent), place);
    fetch_ +=
        fmt::format("    f.r{} = l.{}({});\n", place, is_wide(place) ? "fetch" : "number", where);
    fetched_floats_ += is_wide(place) ? lane_columns : 1;
    return is_wide(place) ? fmt::format("widened(f.r{}, in.operands[{}])", place, number)
                          : fmt::format("f.r{}", place);
  }

  void fetch_narrow() {
    const auto first = std::ranges::find_if(region_.operands, &Region::Operand::is_narrow_neighbor);
    fetched_ += fmt::format("    Packed<{}> narrow;\n", region_.packed_floats());
    fetch_ += fmt::format("    f.narrow = l.packed<{}>(in.operands[{}], edge.node);\n",
                          region_.packed_floats(), first - region_.operands.begin());
    fetched_floats_ += region_.packed_floats();
  }

  std::string mask(int place) {
    const std::uint64_t number = region_.code[place].bits;
    const Extent extent = region_.extents[place];
    if (!region_.is_on_edges) {
      return is_wide(place) ? fmt::format("l.row_masks(in, {}, row)", number)
                            : fmt::format("row_mask(in, {}, row, {})", number,
                                          extent == Extent::head ? "l.head" : "0");
    }
    if (is_wide(place)) return fmt::format("l.edge_masks(in, {}, edge.draw)", number);
    members_ += fmt::format("  RandomKey key{};\n", place);
    begin_ += fmt::format("    key{} = edge_key(in, {}, {});\n", place, number,
                          extent == Extent::head ? "l.head" : "0");
    return fmt::format("in.masks[{}].of_edge(key{}, edge.draw, 0)", number, place);
  }

  /// The term of a sum over channels, for the slices that other blocks hold.
  std::string other_slices(int sum, Stage stage) {
    const int term = region_.code[sum].a;
    std::vector<bool> needed(term + 1);
    needed[term] = true;
    for (int place = term; place >= 0; --place) {
      const Instruction& each = region_.code[place];
      for (const int read : {each.a, each.b, each.c}) {
        if (needed[place] && is_wide(place) && read != no_operand) needed[read] = true;
      }
    }
    std::string parameters;
    std::string arguments;
    std::string lines;
    for (int place = 0; place <= term; ++place) {
      if (!needed[place]) continue;
      if (is_wide(place)) {
        lines += fmt::format("      Columns r{};\n  {}", place, assignment(place, Stage::again));
      } else {
        parameters += fmt::format(", float r{}", place);
        arguments += fmt::format(", r{}", place);
      }
    }
    others_ += fmt::format(
        "  static __device__ __noinline__ float others{}(const Arguments& in, int head, Index row, "
        "Edge edge{}) {{\n    float sum = 0;\n"
        "    for (int slice = 0; slice < in.slices; ++slice) {{\n"
        "      if (slice == blockIdx.y) continue;\n      const Lane l(in, head, slice, true);\n"
        "{}      sum += l.sum({});\n    }}\n    return sum;\n  }}\n",
        sum, parameters, lines, as(Extent::column, term));
    return fmt::format("(in.slices > 1{} ? others{}(in, l.head, row, {}{}) : 0)",
                       stage == Stage::edge ? " && exists" : "", sum,
                       stage == Stage::edge ? "edge" : "Edge{}", arguments);
  }

  std::string assignment(int place, Stage stage) {
    const Instruction& each = region_.code[place];
    const auto whole = [&](const std::string& text) {
      return fmt::format("    r{} = {};\n", place, text);
    };
    const char* loop = is_wide(place) ? "VICINAL_EACH " : "";
    switch (each.code) {
      case Code::constant:
        return whole(fmt::format("{:a}F", static_cast<float>(std::bit_cast<double>(each.bits))));
      case Code::number:
        return whole(fmt::format("in.numbers[{}]", each.bits));
      case Code::operand:
        return whole(load(place, stage));
      case Code::mask:
        return whole(mask(place));
      case Code::project:
        return whole(fmt::format("l.project(in.operands[{}], edge.id, in.operands[{}])", each.bits,
                                 each.bits + 1));
      case Code::sum_channels:
        return whole(fmt::format("sum_over_lanes(in, l.sum({}) + {})", as(Extent::column, each.a),
                                 other_slices(place, stage)));
      case Code::select:
        return fmt::format("    {}{} = {} != 0 ? {} : {};\n", loop, use(place), use(each.a),
                           use(each.b), use(each.c));
      default:
        return fmt::format("    {}{{ const float a = {}, b = {}; {} = {}; }}\n", loop, use(each.a),
                           use(each.b == no_operand ? each.a : each.b), use(place),
                           arithmetic(each.code));
    }
  }

  std::string_view arithmetic(Code code) const {
    if (code == Code::multiply && is_exact_) return "__fmul_rn(a, b)";
    return code == Code::exp ? "__expf(a)" : source_of(code, Number::f32);
  }

  void add_instruction(int place) {
    const std::string declared = fmt::format("  {} r{};\n", type_of(region_.extents[place]), place);
    const std::string text = assignment(place, varies_[place] ? Stage::edge : Stage::row);
    if (varies_[place]) {
      step_ += "  " + declared + text;
      return;
    }
    members_ += declared;
    begin_ += text;
    if (is_wide(place) && region_.is_on_edges) held_floats_ += lane_columns;
  }

  void add_sink(const Region::Sink& sink, int number, int result) {
    const std::string value = as(sink.extent, sink.value);
    if (sink.kind == SinkKind::store) {
      (region_.is_on_edges ? step_ : finish_) +=
          fmt::format("    l.store(in.results[{}], {}, {});\n", result,
                      region_.is_on_edges ? "edge.id" : "row", value);
      return;
    }
    if (sink.kind == SinkKind::outer) {
      members_ += fmt::format("  OuterSum s{};\n", number);
      step_ +=
          fmt::format("    s{}.add(in.operands[{}], edge.id, {});\n", number, sink.other, value);
      finish_ += fmt::format("    s{}.finish(in, l, in.operands[{}], row);\n", number, sink.other);
      held_floats_ += 4 * lane_columns;
      return;
    }
    const bool is_softmax = sink.kind == SinkKind::softmax;
    members_ += fmt::format("  Accumulator<SinkKind::{}, {}, {}> s{};\n", name_of(sink.kind),
                            type_of(sink.extent), type_of(sink.logit_extent), number);
    step_ += fmt::format("    s{}.add({}{});\n", number, value,
                         is_softmax ? ", " + as(sink.logit_extent, sink.other) : "");
    finish_ += fmt::format(
        "    s{0}.finish(in, l, in.sinks[{0}].offset, &in.results[{1}], chunk);\n", number, result);
    if (sink.extent == Extent::column) held_floats_ += lane_columns;
  }

  const Region& region_;
  bool is_exact_;
  std::vector<bool> varies_;  ///< from edge to edge
  // The parts of the struct.
  std::string fetched_;
  std::string members_;
  std::string others_;
  std::string begin_;
  std::string fetch_;
  std::string step_;
  std::string finish_;
  int fetched_floats_ = 0;
  int held_floats_ = 0;
};

}  // namespace

std::string cuda_body(const Region& region) {
  return BodyPrinter(region).body();
}

}  // namespace vicinal::ir
