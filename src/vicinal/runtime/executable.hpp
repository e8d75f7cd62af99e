#pragma once

#include <string>
#include <vector>

#include "vicinal/core/cost.hpp"
#include "vicinal/runtime/bindings.hpp"

namespace vicinal {

struct ExecutableOptions {
  /// Those that never run at once can share an arena: this is used if it is large enough. The
  /// results of one then last only until the other runs.
  Storage spare = {};
  /// On a GPU: as one CUDA graph, or as one for each stretch between steps that communicate.
  bool captures = true;
  /// Where memory is short: see Arrangement. The ranks then make theirs together.
  bool recomputes = false;
  /// A GPU runs independent steps at once.
  bool overlaps = false;
  /// Without this the constants are computed in each run, since they are a sample's.
  bool folds = true;
};

/// A program, bound to row counts and tensors and placed in one arena. Running allocates nothing.
/// It keeps what it reads alive, and needs neither the program nor the bindings any more.
class Executable {
 public:
  struct Step {
    std::string name;  ///< the op, its epilogue and its result's shape
    Cost cost;
    Work work;
    bool communicates;
    Index width = 0;                ///< of its result's rows
    std::vector<Index> after = {};  ///< the places of the steps that it waits for
  };

  /// The constants that the bindings lack are computed now, and added to them.
  Executable(const ir::Program& program, Bindings& bindings, ExecutableOptions options = {});

  /// Queues one run on the context's stream. While that is traced, the steps go one by one.
  void run() const;
  /// The same, as one op of that name and width in a trace.
  void run_as(std::string_view name, Index width) const;
  /// Where each run leaves output `i`.
  const Tensor& result(Index i) const { return results_.at(i); }

  const Storage& arena() const { return arena_; }
  /// What `run` does, in order.
  const std::vector<Step>& steps() const { return steps_; }
  /// How many of those repeat an earlier one.
  Index recomputed_steps() const { return recomputed_steps_; }

 private:
  explicit Executable(Context& context) : context_(&context) {}
  /// A constant's step runs at once, since a later one may be planned by what it gives.
  void place(const std::vector<const ir::Step*>& steps, const std::vector<ir::Value>& results,
             Bindings& bindings, ExecutableOptions options);
  void record() const;

  Context* context_;
  bool captures_ = false;
  Index recomputed_steps_ = 0;
  Storage arena_;
  std::vector<Tensor> held_;
  std::vector<Tensor> results_;
  std::vector<Step> steps_;
  mutable std::vector<Work> stretches_;  ///< under a trace, put off until the first run without one
};

}  // namespace vicinal
