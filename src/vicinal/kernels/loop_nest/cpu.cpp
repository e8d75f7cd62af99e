// Each instruction runs on a few hundred lanes at once, so that choosing it costs next to nothing.
// The lanes are items, or the steps of one item where those are many. They end where a row does.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>

#include "vicinal/kernels/loop_nest/chains.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"
#include "vicinal/kernels/loop_nest/ramps.hpp"

namespace vicinal::ir {
namespace {

constexpr Index most_lanes = 512;

struct Script {
  LoopNest nest;
  Buffers buffers;
  Simd simd;
  bool by_steps;
  Index pitch;                                     ///< from one lane's item to the next
  std::vector<int> fixed = {};                     ///< the instructions that are the same for all
  std::vector<int> once = {};                      ///< those for an item
  std::map<int, std::vector<int>> each_step = {};  ///< for each total, and for a written result
  std::vector<bool> reads_data = {};               ///< by one more than an instruction's place
  std::vector<Chain> chains = {};                  ///< by the places where they end
};

/// An instruction's value.
struct Register {
  // A ramp's halves lie apart. Loading both at once would wait for the two stores that wrote them.
  Index first;
  const void* values;  ///< in `own`, another register or an input
  Index slope;
  bool is_ramp;   ///< of any other type than i64 that is the first lane in all
  Index written;  ///< how many lanes of a ramp `own` holds
  alignas(64) std::array<std::byte, most_lanes * sizeof(Index)> own;

  Ramp ramp() const { return {first, slope}; }
  bool is_uniform() const { return is_ramp && slope == 0; }

  void hold(const void* lanes) {
    values = lanes;
    is_ramp = false;
  }

  void hold(Ramp places) {
    values = own.data();
    is_ramp = true;
    first = places.first;
    slope = places.slope;
    written = 0;
  }

  /// What its own first lane has, in all.
  void hold_first(Number type) {
    hold(Ramp{0, 0});
    if (type == Number::i64) std::memcpy(&first, own.data(), sizeof first);
    written = 1;
  }
};

/// One thread's registers.
class Machine {
 public:
  Machine(const Script& script, Register* registers)
      : script_(script), nest_(script.nest), registers_(registers) {
    run(script.fixed);
  }

  /// A lane to each item.
  void run_items(Index begin, Index end) {
    const Index pitch = script_.pitch;
    for (Index phase = 0; phase < pitch; ++phase) {
      for (item_ = begin + phase; item_ < end; item_ += lanes_ * pitch) {
        lanes_ = std::min(most_lanes, ceil_div(end - item_, pitch));
        run(script_.once);
        store();
      }
    }
  }

  /// A lane to each step.
  void run_steps(Index item) {
    item_ = item;
    lanes_ = 1;
    run(script_.once);
    if (!nest_.loop.is_written) return store();
    over_steps(no_operand, [&] { store(); });
  }

 private:
  Lanes into(int place, Index count) const {
    return {script_.simd, count, registers_[place].own.data()};
  }

  const void* read(int place, Index count) const {
    Register& held = registers_[place];
    if (held.is_ramp && held.written < count) {
      const Number type = nest_.code[place].type;
      type == Number::i64 ? into(place, count).set(held.ramp()) : into(place, count).spread(type);
      held.written = count;
    }
    return held.values;
  }

  const Index* places(int place, Index count) const {
    return static_cast<const Index*>(read(place, count));
  }

  Lanes into_output() const {
    const Loop& loop = nest_.loop;
    const Index first = loop.is_written ? item_ * loop.steps + step_ : item_;
    return {script_.simd, lanes_, script_.buffers.output + first * size_of(nest_.output.dtype)};
  }

  void store() const {
    const int result = nest_.results.front();
    const DType dtype = nest_.output.dtype;
    alignas(64) decltype(Register::own) packed;
    const Lanes output =
        script_.pitch == 1 ? into_output() : Lanes{script_.simd, lanes_, packed.data()};
    const void* values = read(result, lanes_);
    if (nest_.code[result].type == Number::f32 && !is_real(dtype)) {
      output.store_whole(dtype, static_cast<const float*>(values));
    } else if (values != output.result) {
      output.store(dtype, values);
    }
    if (script_.pitch > 1) into_output().store_apart(dtype, packed.data(), script_.pitch);
  }

  template <class Use>
  void over_steps(int total, const Use& use) {
    const std::vector<int>& each_step = script_.each_step.at(total);
    for (Index first = 0; first < nest_.loop.steps; first += lanes_) {
      step_ = first;
      lanes_ = std::min(most_lanes, nest_.loop.steps - first);
      run(each_step);
      use();
    }
    lanes_ = 1;
  }

  void join_lanes(const Instruction& each, int place) {
    const auto join = static_cast<Join>(each.bits);
    into(place, 1).set(each.type, identity_bits(join, each.type));
    over_steps(place, [&] { into(place, lanes_).join(join, each.type, read(each.a, lanes_)); });
    registers_[place].hold_first(each.type);
  }

  void join_steps(const Instruction& each, int place) {
    const auto join = static_cast<Join>(each.bits);
    void* totals = registers_[place].own.data();
    into(place, lanes_).set(each.type, identity_bits(join, each.type));
    const Index* counts = each.b == no_operand ? nullptr : places(each.b, lanes_);
    const auto [least, most] = counts == nullptr
                                   ? std::ranges::minmax({nest_.loop.steps})
                                   : std::ranges::minmax(std::span(counts, counts + lanes_));
    const std::vector<int>& each_step = script_.each_step.at(place);
    // Or an item that is compared with each step would soon have the lanes to itself.
    may_shorten_ = false;
    for (Index step = 0; step < most; ++step) {
      step_ = step;
      run(each_step);
      const void* terms = read(each.a, lanes_);
      if (step < least) {
        into(place, lanes_).apply(code_of(join), each.type, totals, terms);
        continue;
      }
      std::array<Index, most_lanes> goes_on;
      std::array<Index, most_lanes> joined;
      std::transform(counts, counts + lanes_, goes_on.begin(),
                     [step](Index count) { return count > step; });
      Lanes{script_.simd, lanes_, joined.data()}.apply(code_of(join), each.type, totals, terms);
      into(place, lanes_).select(Number::i64, each.type, goes_on.data(), joined.data(), totals);
    }
    may_shorten_ = true;
    registers_[place].hold(totals);
  }

  void run(const std::vector<int>& instructions) {
    for (const int place : instructions) {
      const Instruction& each = nest_.code[place];
      if (each.code == Code::item || each.code == Code::step) {
        const bool is_step = each.code == Code::step;
        registers_[place].hold(
            Ramp{is_step ? step_ : item_, is_step == script_.by_steps ? script_.pitch : 0});
      } else if (each.code == Code::total) {
        script_.by_steps ? join_lanes(each, place) : join_steps(each, place);
      } else if (!follow(each, registers_[place])) {
        compute(each, place);
      }
    }
  }

  /// Where that needs no work for each lane.
  bool follow(const Instruction& each, Register& result) {
    if (each.a == no_operand || !registers_[each.a].is_ramp) return false;
    if (nest_.code[each.a].type != Number::i64) return false;
    const Ramp a = registers_[each.a].ramp();
    if (each.code == Code::load) return follow_load(each, a, result);
    if (each.code == Code::select) {
      const Register& chosen = registers_[a.first != 0 ? each.b : each.c];
      if (a.slope != 0 || (chosen.is_ramp && each.type != Number::i64)) return false;
      chosen.is_ramp ? result.hold(chosen.ramp()) : result.hold(chosen.values);
      return true;
    }
    if (each.b == no_operand || !registers_[each.b].is_ramp) return false;
    const auto [ramp, lanes] = on_ramps(each.code, a, registers_[each.b].ramp(), lanes_);
    if (lanes < lanes_) {
      // Data may cut the lanes anywhere: a binary search would leave one.
      const bool is_on_data = each.code == Code::less && script_.reads_data[each.a + 1];
      if (lanes == no_ramp.lanes || !may_shorten_ || is_on_data) return false;
      lanes_ = lanes;
    }
    result.hold(ramp);
    return true;
  }

  bool follow_load(const Instruction& each, Ramp position, Register& result) const {
    const auto [dtype, size] = nest_.inputs[each.bits];
    const std::byte* input = script_.buffers.inputs[each.bits];
    if (position.slope == 0 || !lies_under(position, lanes_, size)) return false;
    if (position.slope == 1 && size_of(dtype) == bytes_of(each.type)) {
      result.hold(input + position.first * size_of(dtype));
    } else {
      Lanes{script_.simd, lanes_, result.own.data()}.load(dtype, each.type, input, position);
      result.hold(result.own.data());
    }
    return true;
  }

  void compute(const Instruction& each, int place) {
    const auto is_same = [&](int operand) {
      return operand == no_operand || registers_[operand].is_uniform();
    };
    const Chain& chain = script_.chains[place];
    const bool is_uniform =
        chain.links.empty() ? is_same(each.a) && is_same(each.b) && is_same(each.c)
                            : is_same(chain.first) &&
                                  std::ranges::all_of(chain.links, is_same, &Chain::Link::other);
    const bool is_output = !is_uniform && place == nest_.results.front() &&
                           nest_.output.dtype == DType::float32 && script_.pitch == 1;
    const Lanes lanes = is_output ? into_output() : into(place, is_uniform ? 1 : lanes_);
    chain.links.empty() ? write(each, lanes) : write(chain, lanes);
    is_uniform ? registers_[place].hold_first(each.type) : registers_[place].hold(lanes.result);
  }

  void write(const Chain& chain, const Lanes& lanes) const {
    const auto floats = [&](int place) {
      return place == no_operand ? nullptr : static_cast<const float*>(read(place, lanes.count));
    };
    std::array<BoundLink, most_links> links;
    std::ranges::transform(chain.links, links.begin(), [&](Chain::Link link) {
      return BoundLink{link.code, floats(link.other)};
    });
    run_chain(lanes, floats(chain.first), {links.data(), chain.links.size()});
  }

  void write(const Instruction& each, const Lanes& lanes) const {
    const Index count = lanes.count;
    switch (each.code) {
      case Code::constant:
        return lanes.set(each.type, each.bits);
      case Code::load:
        return lanes.gather(nest_.inputs[each.bits].dtype, each.type,
                            script_.buffers.inputs[each.bits], nest_.inputs[each.bits].size,
                            places(each.a, count));
      case Code::check:
        if (!lanes.check(places(each.a, count), places(each.b, count))) raise(each);
        return;
      case Code::quotient:
      case Code::modulo:
        return lanes.divide(each.code, places(each.a, count), registers_[each.b].first);
      case Code::select:
        return lanes.select(nest_.code[each.a].type, each.type, read(each.a, count),
                            read(each.b, count), read(each.c, count));
      case Code::convert:
        return lanes.convert(nest_.code[each.a].type, each.type, read(each.a, count));
      case Code::rank:
        return lanes.rank(static_cast<const double*>(read(each.a, count)));
      default:
        return lanes.apply(each.code, each.type, read(each.a, count),
                           read(each.b == no_operand ? each.a : each.b, count));
    }
  }

  void raise(const Instruction& check) const {
    const std::atomic_ref fault(*script_.buffers.fault);
    const auto number = static_cast<Index>(check.bits);
    for (Index seen = fault; seen < number && !fault.compare_exchange_weak(seen, number);) {
    }
  }

  const Script& script_;
  const LoopNest& nest_;
  Register* registers_;
  Index item_ = 0;  ///< in the first lane, like the next
  Index step_ = 0;
  Index lanes_ = 1;  ///< what has been computed stays right when this falls
  bool may_shorten_ = true;
};

/// Of each instruction, by one more than its place, so that no_operand has a slot too. The output
/// and the fault count, and instructions that are dead do not.
std::vector<int> readers_in(const LoopNest& nest) {
  std::vector<int> readers(nest.code.size() + 1);
  readers[nest.results.front() + 1] = 1;
  for (auto place = std::ssize(nest.code); place > 0; --place) {
    const Instruction& each = nest.code[place - 1];
    if (each.code == Code::check) ++readers[place];
    if (readers[place] == 0) continue;
    for (const int operand : {each.a, each.b, each.c}) ++readers[operand + 1];
  }
  return readers;
}

/// Rows as short as a pixel's colours would leave no place a ramp, so the lanes go down each
/// column.
Index pitch_for(const LoopNest& nest) {
  constexpr Index longest_row = 4;
  for (const Instruction& each : nest.code) {
    if (each.code != Code::modulo || nest.code[each.a].code != Code::item) continue;
    const auto row = static_cast<Index>(nest.code[each.b].bits);
    if (row <= longest_row) return row;
  }
  return 1;
}

Script script_of(const LoopNest& given, const Buffers& buffers, Simd simd) {
  const Loop& loop = given.loop;
  const bool by_steps = loop.is_written || (!given.has_own_counts() && loop.steps >= 64 &&
                                            (loop.is_adjacent || given.items() < 64));
  Script script{narrowed(given), buffers, simd, by_steps, by_steps ? 1 : pitch_for(given)};
  const LoopNest& nest = script.nest;
  const std::vector<bool> varies = nest.varies();
  const std::vector<int> readers = readers_in(nest);
  std::vector<bool> moves(readers.size());
  std::vector<bool>& reads_data = script.reads_data = moves;
  for (int place = 0; place < std::ssize(nest.code); ++place) {
    const Instruction& each = nest.code[place];
    moves[place + 1] = each.code == Code::item || each.code == Code::total || varies[place] ||
                       moves[each.a + 1] || moves[each.b + 1] || moves[each.c + 1];
    reads_data[place + 1] = each.code == Code::load || reads_data[each.a + 1] ||
                            reads_data[each.b + 1] || reads_data[each.c + 1];
    if (!varies[place] && readers[place + 1] > 0) {
      (moves[place + 1] ? script.once : script.fixed).push_back(place);
    }
    if (each.code == Code::total) script.each_step[place] = nest.each_step({each.a}, place);
  }
  script.each_step[no_operand] = nest.each_step(nest.results, nest.code.size());
  script.chains.resize(nest.code.size());
  // A chain's vectors have 32 bytes, which a narrower CPU would compare lane by lane.
  if (simd == Simd::portable) return script;
  find_chains(nest, readers, script.once, script.chains);
  for (auto& [total, each_step] : script.each_step) {
    find_chains(nest, readers, each_step, script.chains);
  }
  return script;
}

}  // namespace

Work plan_on_cpu(Context& context, const LoopNest& nest, const Buffers& buffers) {
  const auto script = std::make_shared<const Script>(script_of(nest, buffers, context.simd()));
  const Index steps = std::max<Index>(nest.loop.steps, 1);
  constexpr Index rounds = 32;
  const Index block = script->by_steps ? ceil_div(rounds * most_lanes, steps)
                                       : most_lanes * std::max<Index>(1, rounds / steps);
  return [script, block] {
    parallel_attempts(script->nest.items(), block, [&](Index begin, Index end) {
      // It grows to what the longest formula needs, and later runs allocate nothing.
      thread_local std::vector<Register> registers;
      registers.resize(std::max(registers.size(), script->nest.code.size()));
      Machine machine(*script, registers.data());
      if (!script->by_steps) return machine.run_items(begin, end);
      for (Index item = begin; item < end; ++item) machine.run_steps(item);
    });
  };
}

}  // namespace vicinal::ir
