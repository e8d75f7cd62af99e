#pragma once

#include <string>
#include <vector>

#include "vicinal/program/op_graph.hpp"

namespace vicinal {

/// An op graph made ready to run: pruned, fused, placed in one arena and, on a GPU, captured as one
/// CUDA graph, or as one for each stretch between ops that communicate.
/// Running allocates nothing. It keeps its inputs alive, and needs the OpGraph no more.
class Program {
 public:
  struct Step {
    std::string name;  ///< the op, its finish and its result's shape
    Cost cost;
    Work work;
    bool communicates;
    Index width = 0;  ///< of its result's rows
  };

  /// Programs that never run at once can share an arena: `spare` is used if it is large enough.
  /// The results of one then last only until the other runs.
  Program(const OpGraph& graph, const std::vector<Value>& outputs, const Storage& spare = {});

  /// Queues one run on the context's stream. While that is traced, the ops go one by one.
  void run() const;
  /// Where each run leaves output `i`.
  const Tensor& result(Index i) const { return results_.at(i); }

  const Storage& arena() const { return arena_; }
  /// What `run` does, in order.
  const std::vector<Step>& steps() const { return steps_; }

 private:
  void record() const;

  Context* context_;
  Storage arena_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> results_;
  std::vector<Step> steps_;
  mutable std::vector<Work> stretches_;  ///< under a trace, put off until the first run without one
};

}  // namespace vicinal
