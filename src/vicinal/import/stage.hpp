// The op graph of one plan, while it is being built.
#pragma once

#include <any>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "vicinal/import/weights.hpp"
#include "vicinal/ops/dnn/dnn.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal {
class ListedPlan;
}

namespace vicinal::imported {

/// The errors that kernels may raise.
class Faults {
 public:
  explicit Faults(Context& context) : context_(&context), flag_(context.zeros(DType::int64, {1})) {}

  /// Gives the number by which a kernel raises it.
  Index add(std::string message);
  Index* flag() const { return flag_.data<Index>(); }
  /// Waits for the device, and throws a RangeError if one has been raised since the last call.
  void throw_any() const;

 private:
  Context* context_;
  Tensor flag_;
  std::vector<std::string> messages_;
};

/// A plan holds only while a value that it was made from is the same.
struct Guard {
  Program program;
  Tensor expected;
};

struct StageOptions {
  SharedWeights* weights = nullptr;  ///< without them, the context is the host's
  Precision precision = Precision::fp32;
  /// Opens cuDNN when it is first wanted. It gives null where there is none.
  std::function<const dnn::Library*()> cudnn = {};
  bool keeps_graphs = true;
};

class Stage {
 public:
  Stage(Context& context, StageOptions options);

  Context& context() const { return graph_.context(); }
  OpGraph& graph() { return graph_; }
  Faults& faults() { return faults_; }
  /// What a product, or what is made from one, holds values of that type in.
  DType storage_for(DType dtype) const {
    return dtype == DType::float32 ? storage_of(options_.precision) : dtype;
  }

  template <class Form>
  std::optional<dnn::Planned> plan_with_cudnn(const Form& form) const {
    if constexpr (dnn::is_built) {
      if (const dnn::Library* library = options_.cudnn()) return library->plan(form);
    }
    return std::nullopt;
  }

  /// The model's input of that number.
  Value input(Index number, const Tensor& tensor);
  Value constant(const Tensor& tensor);
  Value add(Node node, const Layout& output);

  /// What a value was made from, for a pass that looks back.
  void set_origin(Value value, std::any origin) { origins_[value.id()] = std::move(origin); }
  template <class T>
  const T* origin(Value value) const {
    const auto found = origins_.find(value.id());
    return found == origins_.end() ? nullptr : std::any_cast<T>(&found->second);
  }

  /// Runs what they need on the present inputs. Each is then in memory of its own on the device.
  std::vector<Tensor> compute(const std::vector<Value>& values);
  /// The same into host memory, and guards the plan with the result.
  Tensor evaluate(Value value);
  /// A plan of these edges, if they follow from integer inputs alone; or else null. Those inputs
  /// are then settled: the whole plan holds only while they stay the same.
  std::shared_ptr<const ListedPlan> keep_graph(Value sources, Value targets, Index source_count,
                                               Index target_count);

  struct Finished {
    Program program;
    std::vector<Guard> guards;
    std::set<Index> settled;
  };
  /// What follows from settled inputs alone is computed now, and never again.
  Finished finish(const std::vector<Value>& outputs);

 private:
  const std::set<Index>& inputs_of(Value value) { return inputs_of_[value.id()]; }
  bool is_settled(Value value);

  StageOptions options_;
  OpGraph graph_;
  Faults faults_;
  std::map<const std::byte*, std::pair<Tensor, Value>> constants_;
  std::map<Index, std::any> origins_;
  std::map<Index, std::set<Index>> inputs_of_;
  std::set<Index> integer_inputs_;
  std::set<Index> settled_;
  std::vector<std::pair<Value, Tensor>> evaluated_;
  std::map<std::array<std::uint64_t, 4>, std::shared_ptr<const ListedPlan>> graphs_;
};

}  // namespace vicinal::imported
