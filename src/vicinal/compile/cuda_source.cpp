#include "vicinal/compile/cuda_source.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include <fmt/format.h>

#include "vicinal/compile/stages.hpp"

namespace vicinal::ir {
namespace {

const char* name_of(SinkKind kind) {
  return std::array{"store", "sum", "max", "min", "softmax", "outer"}.at(static_cast<int>(kind));
}

const char* type_of(Extent extent) {
  return extent == Extent::column ? "Columns" : "float";
}

/// Where an instruction's operands come from.
enum class Scope : std::uint8_t {
  row,    ///< memory, once for a row
  batch,  ///< what was fetched, for edge e
  again,  ///< memory, for one edge in another slice of a wide head
};

class BodyPrinter {
 public:
  explicit BodyPrinter(const Region& region)
      : region_(region),
        stages_(region),
        // An extreme's gradient finds its message by equality, so no two kernels may round it
        // differently.
        is_exact_(region.has(Code::equal) || region.has(SinkKind::max) ||
                  region.has(SinkKind::min)),
        steps_(stages_.last + 1) {}

  std::string body() {
    if (region_.is_on_edges && !region_.masks.empty()) {
      members_ += "  unsigned own;\n";
      begin_ += "    own = in.id_of(row);\n";
    }
    if (const int floats = region_.packed_floats(); floats > 0) {
      const auto first =
          std::ranges::find_if(region_.operands, &Region::Operand::is_narrow_neighbor);
      fetch_ += fmt::format("    const auto narrow = l.packed<{}>(in.operands[{}], edges.node);\n",
                            floats, first - region_.operands.begin());
    }
    for (int place = 0; place < std::ssize(region_.code); ++place) add_instruction(place);
    for (int number = 0, result = 0; const Region::Sink& sink : region_.sinks) {
      add_sink(sink, number++, result);
      result += sink.kind == SinkKind::softmax ? 3 : 1;
    }
    return fmt::format(
        "struct Body {{\n"
        "  static constexpr Shape shape = Shape::{};\n"
        "  static constexpr int batch = {}, blocks = {};\n"
        "  static constexpr bool needs_ids = {}, sums_channels = {};\n{}{}"
        "  template <bool IsSliced>\n"
        "  VICINAL_INLINE void begin(const Arguments& in, const Lane& l, Index row) {{\n{}  }}\n{}"
        "  VICINAL_INLINE void finish(const Arguments& in, const Lane& l, Index row, Chunk chunk) "
        "{{\n{}  }}\n}};\n",
        region_.is_outer()    ? "outer"
        : region_.is_on_edges ? "edges"
                              : "rows",
        stages_.batch, stages_.blocks, region_.reads(At::edge) || region_.has(SinkKind::store),
        region_.has(Code::sum_channels), members_, others_, begin_,
        region_.is_on_edges ? step() : "", finish_);
  }

 private:
  /// A stage's arithmetic for each edge, and the sums over channels that follow it.
  struct Step {
    std::string lines;
    std::string other_slices;
    std::string sums;
  };

  std::string step() const {
    const auto each_edge = [](const std::string& lines) {
      return "unrolled<Batch>([&](int e) {\n" + lines + "    });\n";
    };
    std::string text;
    for (const Step& step : steps_) {
      text += fmt::format("    {}", each_edge(step.lines));
      if (step.sums.empty()) continue;
      text += fmt::format("    if constexpr (IsSliced) {}    sum_over_lanes(in{});\n",
                          each_edge(step.other_slices), step.sums);
    }
    // The barrier keeps the compiler from sinking the loads down to their uses.
    return fmt::format(
        "  template <bool IsSliced, int Batch>\n"
        "  VICINAL_INLINE void step(const Arguments& in, const Lane& l, Index row, "
        "const Edges<Batch>& edges) {{\n{}{}    __syncwarp();\n{}{}{}  }}\n",
        fetch_, draws_, locals_, text, after_);
  }

  bool is_wide(int place) const { return region_.extents[place] == Extent::column; }

  std::string whole(int place, Scope scope) const {
    return fmt::format("r{}{}", place, scope == Scope::batch && stages_.varies[place] ? "[e]" : "");
  }

  std::string use(int place, Scope scope) const {
    return whole(place, scope) + (is_wide(place) ? "[i]" : "");
  }

  std::string as(Extent extent, int place, Scope scope) const {
    const std::string value = whole(place, scope);
    return extent == Extent::column && !is_wide(place) ? fmt::format("spread({})", value) : value;
  }

  /// A loop over edges is compiled for its operands' formats. A kernel on rows serves all.
  std::string format_of(std::uint64_t operand) const {
    return fmt::format("Format::{}", vicinal::name_of(region_.operands[operand].dtype));
  }

  std::string load(int place, Scope scope) {
    const std::uint64_t number = region_.code[place].bits;
    const Region::Operand& operand = region_.operands[number];
    const char* index = std::array{"0", "row", "edges.node", "edges.id", "edges.entries()"}.at(
        static_cast<int>(operand.at));
    const std::string where = fmt::format("in.operands[{}], {}", number, index);
    if (scope != Scope::batch) {
      if (!is_wide(place)) return fmt::format("l.number({})", where);
      if (!region_.is_on_edges) return fmt::format("l.load({})", where);
      return fmt::format("l.load<{}>({}{})", format_of(number), where,
                         stages_.varies[place] ? "[0]" : "");
    }
    if (operand.is_narrow_neighbor()) {
      return fmt::format("narrow[e].at[{}]",
                         std::count_if(region_.operands.begin(),
                                       region_.operands.begin() + static_cast<Index>(number),
                                       std::mem_fn(&Region::Operand::is_narrow_neighbor)));
    }
    fetch_ += fmt::format("    const auto f{} = l.{}<{}>({});\n", place,
                          is_wide(place) ? "fetch" : "packed",
                          is_wide(place) ? format_of(number) : "1", where);
    return is_wide(place) ? fmt::format("widened(f{}[e], {})", place, format_of(number))
                          : fmt::format("f{}[e].at[0]", place);
  }

  std::string project(int place, Scope scope) {
    const std::uint64_t features = region_.code[place].bits;
    const std::string call =
        fmt::format("l.project<{}, {}>(in.operands[{}], edges.id, in.operands[{}])",
                    format_of(features), format_of(features + 1), features, features + 1);
    if (scope == Scope::again) return call + "[0]";
    locals_ += fmt::format("    const auto f{} = {};\n", place, call);
    return fmt::format("f{}[e]", place);
  }

  std::string mask(int place, Scope scope) {
    const std::uint64_t number = region_.code[place].bits;
    const char* head = region_.extents[place] == Extent::head ? "l.head" : "0";
    if (!region_.is_on_edges) {
      return is_wide(place) ? fmt::format("l.row_masks(in, {}, row)", number)
                            : fmt::format("row_mask(in, {}, row, {})", number, head);
    }
    const std::string key = fmt::format("edge_key(in, {}, {})", number, head);
    if (scope == Scope::again) {
      return fmt::format("l.edge_masks(in.masks[{0}], {1}, edges.seeds(in, {1}, in.id_of(row))[0])",
                         number, key);
    }
    members_ += fmt::format("  RandomKey key{};\n", place);
    begin_ += fmt::format("    key{} = {};\n", place, key);
    draws_ += fmt::format("    const auto f{0} = edges.seeds(in, key{0}, own);\n", place);
    return is_wide(place)
               ? fmt::format("l.edge_masks(in.masks[{0}], key{1}, f{1}[e])", number, place)
               : fmt::format("in.masks[{0}].of_edge(key{1}, f{1}[e], 0)", number, place);
  }

  /// The term of a sum over channels, for the slices that other blocks hold.
  std::string other_slices(int sum, Scope scope) {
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
        lines += fmt::format("      Columns r{};\n  {}", place, assignment(place, Scope::again));
      } else {
        parameters += fmt::format(", float r{}", place);
        arguments += fmt::format(", {}", whole(place, scope));
      }
    }
    others_ += fmt::format(
        "  static __device__ __noinline__ float others{}(const Arguments& in, int head, Index row, "
        "Edges<1> edges{}) {{\n    float sum = 0;\n"
        "    for (int slice = 0; slice < in.slices; ++slice) {{\n"
        "      if (slice == blockIdx.y) continue;\n      const Lane l(in, head, slice, true);\n"
        "{}      sum += l.sum({});\n    }}\n    return sum;\n  }}\n",
        sum, parameters, lines, as(Extent::column, term, Scope::again));
    return fmt::format("others{}(in, l.head, row, {}{})", sum,
                       scope == Scope::batch ? "edges" : "{}", arguments);
  }

  std::string assignment(int place, Scope scope) {
    const Instruction& each = region_.code[place];
    const auto given = [&](const std::string& text) {
      return fmt::format("    {} = {};\n", whole(place, scope), text);
    };
    const auto of = [&](int input) { return use(input, scope); };
    const char* loop = is_wide(place) ? "VICINAL_EACH " : "";
    switch (each.code) {
      case Code::constant:
        return given(fmt::format("{:a}F", static_cast<float>(std::bit_cast<double>(each.bits))));
      case Code::number:
        return given(fmt::format("in.numbers[{}]", each.bits));
      case Code::operand:
        return given(load(place, scope));
      case Code::mask:
        return given(mask(place, scope));
      case Code::project:
        return given(project(place, scope));
      case Code::sum_channels: {
        const std::string own = fmt::format("l.sum({})", as(Extent::column, each.a, scope));
        if (scope == Scope::batch) return given(own);
        return given(fmt::format("sum_over_lanes(in, {} + (IsSliced && in.slices > 1 ? {} : 0))",
                                 own, other_slices(place, scope)));
      }
      case Code::select:
        return fmt::format("    {}{} = {} != 0 ? {} : {};\n", loop, of(place), of(each.a),
                           of(each.b), of(each.c));
      default:
        return fmt::format("    {}{{ const float a = {}, b = {}; {} = {}; }}\n", loop, of(each.a),
                           of(each.b == no_operand ? each.a : each.b), of(place),
                           arithmetic(each.code));
    }
  }

  std::string_view arithmetic(Code code) const {
    // These are never contracted, not even with the product that a library's function ends in.
    if (code == Code::multiply && is_exact_) return "__fmul_rn(a, b)";
    if (code == Code::add && is_exact_) return "__fadd_rn(a, b)";
    if (code == Code::subtract && is_exact_) return "__fsub_rn(a, b)";
    if (code == Code::divide && region_.is_on_edges && !is_exact_) return "fast_divide(a, b)";
    return code == Code::exp ? "fast_exp(a)" : source_of(code, Number::f32);
  }

  void add_instruction(int place) {
    const char* type = type_of(region_.extents[place]);
    if (!stages_.varies[place]) {
      const std::string text = assignment(place, Scope::row);
      members_ += fmt::format("  {} r{};\n", type, place);
      begin_ += text;
      return;
    }
    const bool is_sum = region_.code[place].code == Code::sum_channels;
    Step& step = steps_.at(stages_.stage[place] - (is_sum ? 1 : 0));
    step.lines += fmt::format("  {}", assignment(place, Scope::batch));
    locals_ += fmt::format("    Several<{}, Batch> r{};\n", type, place);
    if (!is_sum) return;
    step.other_slices +=
        fmt::format("      r{}[e] += {};\n", place, other_slices(place, Scope::batch));
    step.sums += fmt::format(", r{}", place);
  }

  /// The first softmax with the same logits, which weighs the edges for all.
  int leader_of(const Region::Sink& sink) const {
    const auto is_alike = [&](const Region::Sink& other) {
      return other.kind == sink.kind && other.other == sink.other;
    };
    return static_cast<int>(std::ranges::find_if(region_.sinks, is_alike) - region_.sinks.begin());
  }

  /// A narrow factor of the value, such as dropout's, is applied to the weight.
  void add_softmax(const Region::Sink& sink, int number) {
    const int leader = leader_of(sink);
    if (leader == number) {
      locals_ +=
          fmt::format("    Several<{}, Batch> logits{};\n", type_of(sink.logit_extent), number);
      steps_.back().lines += fmt::format("      logits{}[e] = {};\n", number,
                                         as(sink.logit_extent, sink.other, Scope::batch));
      after_ += fmt::format("    const auto w{0} = s{0}.weigh(logits{0}, edges.count);\n", number);
    } else {
      finish_.insert(0, fmt::format("    s{}.follow(s{});\n", number, leader));
    }
    const Instruction& made = region_.code[sink.value];
    const bool has_factor = made.code == Code::multiply && is_wide(made.a) != is_wide(made.b);
    const auto [narrow, wide] =
        has_factor && is_wide(made.b) ? std::pair(made.a, made.b) : std::pair(made.b, made.a);
    locals_ +=
        fmt::format("    Several<{1}, Batch> terms{0};\n    Several<float, Batch> factors{0};\n",
                    number, type_of(sink.extent));
    steps_.back().lines +=
        fmt::format("      terms{0}[e] = {1}, factors{0}[e] = {2};\n", number,
                    as(sink.extent, has_factor ? wide : sink.value, Scope::batch),
                    has_factor ? whole(narrow, Scope::batch) : "1");
    after_ +=
        fmt::format("    s{0}.add(w{1}, terms{0}, factors{0}, edges.count);\n", number, leader);
  }

  void add_sink(const Region::Sink& sink, int number, int result) {
    const std::string value = as(sink.extent, sink.value, Scope::batch);
    const auto for_edges = [&](const std::string& statement) {
      steps_.back().lines += "      if (e < edges.count) " + statement + ";\n";
    };
    if (!region_.is_on_edges) {
      finish_ += fmt::format("    l.store(in.results[{}], row, {});\n", result, value);
    } else if (sink.kind == SinkKind::store) {
      for_edges(fmt::format("l.store(in.results[{}], edges.id[e], {})", result, value));
    } else if (sink.kind == SinkKind::outer) {
      members_ += fmt::format("  OuterSum s{};\n", number);
      for_edges(fmt::format("s{}.add<{}>(in.operands[{}], edges.id[e], {})", number,
                            format_of(sink.other), sink.other, value));
      finish_ += fmt::format("    s{}.finish(in, l, in.operands[{}], row);\n", number, sink.other);
    } else {
      members_ += fmt::format("  Accumulator<SinkKind::{}, {}, {}> s{};\n", name_of(sink.kind),
                              type_of(sink.extent), type_of(sink.logit_extent), number);
      const bool is_softmax = sink.kind == SinkKind::softmax;
      is_softmax ? add_softmax(sink, number) : for_edges(fmt::format("s{}.add({})", number, value));
      // A leader always stores them, so that one kernel serves training and scoring.
      finish_ += fmt::format(
          "    s{0}.finish(in, l, in.sinks[{0}].offset, &in.results[{1}], chunk, {2});\n", number,
          result, is_softmax && (sink.has_read_statistics || leader_of(sink) == number));
    }
  }

  const Region& region_;
  RegionStages stages_;
  bool is_exact_;
  // The parts of the struct.
  std::string members_;
  std::string others_;
  std::string begin_;
  std::string fetch_;
  std::string draws_;
  std::string locals_;
  std::vector<Step> steps_;
  std::string after_;
  std::string finish_;
};

}  // namespace

std::string cuda_body(const Region& region) {
  return BodyPrinter(region).body();
}

}  // namespace vicinal::ir
