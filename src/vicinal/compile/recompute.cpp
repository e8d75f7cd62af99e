// It plays the steps through, and when one does not fit, drops the value that is cheapest to make
// again for its bytes and the time until its next use (Kirisame et al., 2021).
#include "vicinal/compile/recompute.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "vicinal/ir/training.hpp"

namespace vicinal::ir {
namespace {

/// Beyond this many times its steps, a program would be too slow to be of use.
constexpr Index most_runs = 8;

class Rehearsal {
 public:
  Rehearsal(Index budget, const std::vector<const Step*>& steps, const std::vector<StepSize>& sizes,
            std::vector<Value> kept)
      : budget_(budget), sizes_(sizes), end_(std::ssize(steps)), reads_(end_), writes_(end_) {
    std::map<Index, Index> numbers;
    for (Index step = 0; step < end_; ++step) {
      Index valid_until = changed_at(steps, step);
      for (const Value value : steps[step]->reads()) {
        const auto found = numbers.find(storage_of(value).id());
        if (found == numbers.end()) continue;
        reads_[step].push_back(found->second);
        buffers_[found->second].uses.push_back(step);
        valid_until = std::min(valid_until, buffers_[found->second].valid_until);
      }
      for (std::size_t i = 0; const Value output : steps[step]->outputs) {
        writes_[step].push_back(numbers[output.id()] = std::ssize(buffers_));
        buffers_.push_back({step, sizes[step].output_bytes[i++], valid_until});
      }
    }
    // One row costs nothing to keep, and may be a sum over all nodes and ranks.
    for (const Step* step : steps) {
      std::ranges::copy_if(step->outputs, std::back_inserter(kept),
                           [](Value output) { return output.rows().is_one(); });
    }
    for (const Value value : kept) {
      const auto found = numbers.find(storage_of(value).id());
      if (found != numbers.end()) buffers_[found->second].uses.push_back(end_);
    }
  }

  std::vector<Index> play() && {
    for (; now_ < end_; ++now_) {
      std::set<Index> steps{now_};
      add_missing(now_, now_, steps);
      for (const Index step : steps) {
        for (const Index read : reads_[step]) ++buffers_[read].pins;
      }
      for (const Index step : steps) run(step);
    }
    return std::move(order_);
  }

 private:
  struct Buffer {
    Index step;
    Index bytes;
    Index valid_until;  ///< the last step before which it can be made again
    std::vector<Index> uses = {};
    int pins = 0;  ///< by the steps that are about to run
    bool is_held = false;

    Index last_use() const { return uses.empty() ? step : uses.back(); }
  };

  /// The first effect after which the step would give something else.
  static Index changed_at(const std::vector<const Step*>& steps, Index step) {
    if (steps[step]->primitive->has_effect()) return step;
    const std::vector<Value> reads = steps[step]->reads();
    const auto is_read = [&](Value changed) {
      return made_by<Input>(changed) != nullptr &&
             std::ranges::count(reads, changed, storage_of) > 0;
    };
    // Dropout draws by a counter that is no step's input.
    const auto changes_it = [&](const Step* later) {
      return later->primitive->has_effect() &&
             (later->as<Increment>() != nullptr || std::ranges::any_of(later->inputs, is_read));
    };
    return std::find_if(steps.begin() + step + 1, steps.end(), changes_it) - steps.begin();
  }

  /// The steps behind what this one reads, as far as that will not be held at the step `when`.
  void add_missing(Index step, Index when, std::set<Index>& steps) const {
    for (const Index read : reads_[step]) {
      const Buffer& buffer = buffers_[read];
      if (buffer.is_held && buffer.last_use() >= when) continue;
      if (steps.insert(buffer.step).second) add_missing(buffer.step, when, steps);
    }
  }

  /// Infinite if it must stay.
  double cost_of_dropping(const Buffer& buffer) const {
    if (buffer.pins > 0 || buffer.bytes == 0 || buffer.last_use() == end_ ||
        buffer.last_use() > buffer.valid_until) {
      return HUGE_VAL;
    }
    const Index next_use = *std::ranges::upper_bound(buffer.uses, now_);
    std::set<Index> steps{buffer.step};
    add_missing(buffer.step, next_use, steps);
    double time = 0;
    for (const Index step : steps) time += static_cast<double>(sizes_[step].time);
    return time / static_cast<double>(buffer.bytes) / static_cast<double>(next_use - now_);
  }

  void make_room(Index bytes) {
    while (held_bytes_ + bytes > budget_ && std::ssize(order_) < most_runs * end_) {
      Buffer* cheapest = nullptr;
      double least = HUGE_VAL;
      for (Buffer& buffer : buffers_) {
        const double cost = buffer.is_held ? cost_of_dropping(buffer) : HUGE_VAL;
        if (cost < least) std::tie(cheapest, least) = std::tuple(&buffer, cost);
      }
      if (cheapest == nullptr) return;
      hold(*cheapest, false);
    }
  }

  void hold(Buffer& buffer, bool is_held) {
    if (std::exchange(buffer.is_held, is_held) == is_held) return;
    held_bytes_ += is_held ? buffer.bytes : -buffer.bytes;
  }

  void run(Index step) {
    Index bytes = sizes_[step].workspace_bytes;
    for (const Index written : writes_[step]) bytes += buffers_[written].bytes;
    make_room(bytes);
    order_.push_back(step);
    for (const Index written : writes_[step]) hold(buffers_[written], true);
    for (const Index read : reads_[step]) --buffers_[read].pins;
    for (const auto* touched : {&reads_[step], &writes_[step]}) {
      for (const Index number : *touched) {
        Buffer& buffer = buffers_[number];
        if (buffer.pins == 0 && buffer.last_use() <= now_) hold(buffer, false);
      }
    }
  }

  Index budget_;
  const std::vector<StepSize>& sizes_;
  Index end_;
  std::vector<std::vector<Index>> reads_;
  std::vector<std::vector<Index>> writes_;
  std::vector<Buffer> buffers_;
  Index now_ = 0;
  Index held_bytes_ = 0;
  std::vector<Index> order_;
};

}  // namespace

std::vector<Index> order_within(Index budget, const std::vector<const Step*>& steps,
                                const std::vector<StepSize>& sizes,
                                const std::vector<Value>& kept) {
  return Rehearsal(budget, steps, sizes, kept).play();
}

}  // namespace vicinal::ir
