// Each instruction runs on a few hundred lanes at once, so that choosing it costs next to nothing.
// The lanes are items, or the steps of one item where those are many.
#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "vicinal/kernels/loop_nest/cpu_numbers.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {
namespace {

constexpr Index most_lanes = 256;

struct Script {
  LoopNest nest;
  Buffers buffers;
  std::vector<int> once;                      ///< the instructions for an item
  std::map<int, std::vector<int>> each_step;  ///< those for each total, and for a written result
  bool by_steps;
};

/// One thread's registers.
class Machine {
 public:
  Machine(const Script& script, std::byte* registers)
      : script_(script), nest_(script.nest), registers_(registers) {
    for (int place = 0; const Instruction& each : nest_.code) {
      with_number(each.type, [&]<class T>(T) {
        if (each.code == Code::constant) {
          std::fill_n(lanes_of<T>(place), most_lanes, constant_of<T>(each.bits));
        }
      });
      ++place;
    }
  }

  /// A lane to each item.
  void run_items(Index first, Index lanes) {
    item_ = {first, 1};
    run(script_.once, lanes);
    store(first, lanes);
  }

  /// A lane to each step.
  void run_steps(Index item) {
    item_ = {item, 0};
    run(script_.once, std::min(most_lanes, nest_.loop.steps));
    if (!nest_.loop.is_written) return store(item, 1);
    over_steps(no_operand,
               [&](Index first, Index lanes) { store(item * nest_.loop.steps + first, lanes); });
  }

 private:
  /// A value for each lane.
  struct Ramp {
    Index first;
    Index slope;
  };

  template <class T>
  T* lanes_of(std::size_t place) {
    return reinterpret_cast<T*>(registers_ + place * most_lanes * sizeof(U));
  }

  void store(Index first, Index lanes) {
    with_dtype(nest_.output.dtype, [&]<class Stored>(Stored stored, auto widen, auto narrow) {
      const auto* values = lanes_of<decltype(widen(stored))>(nest_.results.front());
      std::transform(values, values + lanes,
                     reinterpret_cast<Stored*>(script_.buffers.output) + first, narrow);
    });
  }

  template <class Use>
  void over_steps(int total, const Use& use) {
    for (Index first = 0; first < nest_.loop.steps; first += most_lanes) {
      const Index lanes = std::min(most_lanes, nest_.loop.steps - first);
      step_ = {first, 1};
      run(script_.each_step.at(total), lanes);
      use(first, lanes);
    }
  }

  template <class T>
  void join_steps(const Instruction& each, int place, Index lanes) {
    const Code join = code_of(static_cast<Join>(each.bits));
    const T identity = constant_of<T>(identity_bits(static_cast<Join>(each.bits), each.type));
    const T* terms = lanes_of<T>(each.a);
    T* totals = lanes_of<T>(place);
    std::fill_n(totals, most_lanes, identity);
    if (script_.by_steps) {
      over_steps(place, [&](Index, Index count) { apply(join, totals, terms, totals, count); });
      for (Index half = most_lanes / 2; half > 0; half /= 2) {
        apply(join, totals, totals + half, totals, half);
      }
      std::fill_n(totals + 1, lanes - 1, totals[0]);
      return;
    }
    const Index* counts = each.b == no_operand ? nullptr : lanes_of<Index>(each.b);
    const Index steps =
        counts == nullptr ? nest_.loop.steps : *std::max_element(counts, counts + lanes);
    std::array<T, most_lanes> kept{};
    for (Index step = 0; step < steps; ++step) {
      step_ = {step, 0};
      run(script_.each_step.at(place), lanes);
      for (Index i = 0; counts != nullptr && i < lanes; ++i) {
        kept[i] = step < counts[i] ? terms[i] : identity;
      }
      apply(join, totals, counts == nullptr ? terms : kept.data(), totals, lanes);
    }
  }

  void run(const std::vector<int>& places, Index lanes) {
    for (const int place : places) {
      const Instruction& each = nest_.code[place];
      if (each.code == Code::load) {
        load(each, place, lanes);
      } else if (each.code <= Code::modulo || each.code == Code::rank) {
        find_places(each, lanes_of<Index>(place), lanes);
      } else if (each.code == Code::total) {
        with_number(each.type, [&]<class T>(T) { join_steps<T>(each, place, lanes); });
      } else {
        with_number(each.type, [&]<class T>(T) { compute(each, lanes_of<T>(place), lanes); });
      }
    }
  }

  void load(const Instruction& each, int place, Index lanes) {
    const Operand& input = nest_.inputs[each.bits];
    const U* offsets = lanes_of<U>(each.a);
    const U last = input.size - 1;
    with_dtype(input.dtype, [&]<class Stored>(Stored stored, auto widen, auto /*narrow*/) {
      const auto* values = reinterpret_cast<const Stored*>(script_.buffers.inputs[each.bits]);
      auto* result = lanes_of<decltype(widen(stored))>(place);
      for (Index i = 0; i < lanes; ++i) result[i] = widen(values[std::min(offsets[i], last)]);
    });
  }

  void find_places(const Instruction& each, Index* result, Index lanes) {
    if (each.code == Code::item || each.code == Code::step) {
      const Ramp ramp = each.code == Code::item ? item_ : step_;
      for (Index i = 0; i < lanes; ++i) result[i] = ramp.first + i * ramp.slope;
    } else if (each.code == Code::quotient || each.code == Code::modulo) {
      // Many times quicker than dividing integers, and exact in this range.
      const U divisor = *lanes_of<U>(each.b);
      const Index* places = lanes_of<Index>(each.a);
      for (Index i = 0; i < lanes; ++i) {
        result[i] =
            static_cast<Index>(static_cast<double>(places[i]) / static_cast<double>(divisor));
      }
      for (Index i = 0; each.code == Code::modulo && i < lanes; ++i) {
        result[i] = static_cast<Index>(places[i] - result[i] * divisor);
      }
    } else if (each.code == Code::rank) {
      std::transform(lanes_of<double>(each.a), lanes_of<double>(each.a) + lanes, result, rank_of);
    } else {
      const U* places = lanes_of<U>(each.a);
      const U* limits = lanes_of<U>(each.b);
      for (Index i = 0; i < lanes; ++i) {
        result[i] = places[i] < limits[i] ? static_cast<Index>(places[i]) : raise(each);
      }
    }
  }

  static Index rank_of(double value) {
    constexpr Index highest = std::numeric_limits<Index>::max();
    const auto bits = std::bit_cast<Index>(value);
    return std::isnan(value) ? highest : bits < 0 ? -(bits & highest) : bits;
  }

  Index raise(const Instruction& check) const {
    const std::atomic_ref fault(*script_.buffers.fault);
    const auto number = static_cast<Index>(check.bits);
    for (Index seen = fault; seen < number && !fault.compare_exchange_weak(seen, number);) {
    }
    return 0;
  }

  template <class T>
  void compute(const Instruction& each, T* result, Index lanes) {
    if (each.code == Code::convert) {
      with_number(nest_.code[each.a].type, [&]<class From>(From) {
        std::transform(lanes_of<From>(each.a), lanes_of<From>(each.a) + lanes, result,
                       converted<T, From>);
      });
    } else if (each.code == Code::select) {
      const Index* conditions = lanes_of<Index>(each.a);
      const T* yes = lanes_of<T>(each.b);
      const T* no = lanes_of<T>(each.c);
      for (Index i = 0; i < lanes; ++i) result[i] = conditions[i] != 0 ? yes[i] : no[i];
    } else {
      apply(each.code, lanes_of<T>(each.a), lanes_of<T>(each.b == no_operand ? each.a : each.b),
            result, lanes);
    }
  }

  const Script& script_;
  const LoopNest& nest_;
  std::byte* registers_;
  Ramp item_{};
  Ramp step_{};
};

Script script_of(const LoopNest& nest, const Buffers& buffers) {
  const Loop& loop = nest.loop;
  const bool by_steps = loop.is_written || (!nest.has_own_counts() && loop.steps >= 64 &&
                                            (loop.is_adjacent || nest.items() < 64));
  Script script{nest, buffers, {}, {}, by_steps};
  const std::vector<bool> varies = nest.varies();
  for (int place = 0; place < std::ssize(nest.code); ++place) {
    const Instruction& each = nest.code[place];
    if (each.code != Code::constant && !varies[place]) script.once.push_back(place);
    if (each.code == Code::total) script.each_step[place] = nest.each_step({each.a}, place);
  }
  script.each_step[no_operand] = nest.each_step(nest.results, nest.code.size());
  return script;
}

}  // namespace

Work plan_on_cpu(Context& /*context*/, const LoopNest& nest, const Buffers& buffers) {
  const auto script = std::make_shared<const Script>(script_of(nest, buffers));
  const Index steps = std::max<Index>(nest.loop.steps, 1);
  const Index block = script->by_steps ? ceil_div(64 * most_lanes, steps)
                                       : most_lanes * std::max<Index>(1, 64 / steps);
  return [script, block] {
    parallel_attempts(script->nest.items(), block, [&](Index begin, Index end) {
      // It grows to what the longest formula needs, and later runs allocate nothing.
      thread_local std::vector<U> registers;
      registers.resize(std::max(registers.size(), script->nest.code.size() * most_lanes));
      Machine machine(*script, reinterpret_cast<std::byte*>(registers.data()));
      for (Index item = begin; item < end; item += script->by_steps ? 1 : most_lanes) {
        if (script->by_steps) {
          machine.run_steps(item);
        } else {
          machine.run_items(item, std::min(most_lanes, end - item));
        }
      }
    });
  };
}

}  // namespace vicinal::ir
