// Where each value of a program lies in one arena, once the row counts are known.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "vicinal/compile/memory_plan.hpp"
#include "vicinal/compile/program.hpp"

namespace vicinal::ir {

/// The count of each of a function's symbolic rows.
class RowCounts {
 public:
  /// Throws an InputError if they have another count already.
  void set(const Function& function, Rows rows, Index count);
  /// Throws an InputError if they have none.
  Index operator[](Rows rows) const;
  bool has(Rows rows) const { return rows.symbol < 0 || counts_.contains(rows.symbol); }
  Layout layout_of(Value value) const;

 private:
  std::map<int, Index> counts_;
};

using IsGiven = std::function<bool(Value)>;

/// The steps that the outputs need, where some values are given and need none.
struct NeededSteps {
  NeededSteps(const Program& program, const IsGiven& is_given, bool folds = true);

  std::vector<const Step*> once;  ///< for constants
  std::vector<const Step*> each_run;
  std::vector<Value> constants;  ///< that the first give to the second
};

class Placement {
 public:
  struct Span {
    Index offset = 0;
    Index bytes = 0;
  };

  /// `kept` values last beyond the steps. Those that are given lie outside the arena. A step
  /// may come again, and then makes its outputs anew. No buffer is reused for `lingering` steps
  /// after its last use.
  Placement(const std::vector<const Step*>& steps, const std::vector<Index>& workspace_bytes,
            const std::vector<Value>& kept, const RowCounts& counts, const IsGiven& is_given,
            Index lingering = 0);

  Index bytes() const { return plan_.bytes; }
  bool holds_values() const { return !buffer_of_.empty(); }
  Span workspace(std::size_t step) const { return span_of(workspace_of_[step]); }
  /// For the step at that place, or after all. Absent unless a step has written it in the arena.
  std::optional<Span> place_of(Value value, Index step) const;

 private:
  std::size_t add_buffer(Index bytes, Index step);
  Span span_of(std::size_t buffer) const { return {plan_.offsets[buffer], buffers_[buffer].bytes}; }
  std::optional<std::size_t> buffer_at(Value value, Index step) const;
  std::optional<std::size_t> reusable(const Step& step, Index number,
                                      const RowCounts& counts) const;

  std::vector<Lifetime> buffers_;
  std::map<std::pair<Index, Index>, std::size_t> buffer_of_;  ///< by a value and its step
  std::vector<std::size_t> workspace_of_;
  MemoryPlan plan_;
};

}  // namespace vicinal::ir
