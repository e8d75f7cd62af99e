// The function of one plan, while it is being built.
#pragma once

#include <any>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "vicinal/import/weights.hpp"
#include "vicinal/kernels/dnn/dnn.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/runtime/executable.hpp"
#include "vicinal/runtime/op.hpp"

namespace vicinal::imported {

using ir::Value;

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

/// A plan holds only while a value that it was made from is the same. Its guards run in order, and
/// each leaves behind what later programs read.
struct Guard {
  Executable program;
  Tensor expected;
  Index number;  ///< among all the values that planning asked for
};

struct StageOptions {
  SharedWeights* weights = nullptr;  ///< without them, the context is the host's
  Precision precision = Precision::fp32;
  /// Opens cuDNN when it is first wanted. It gives null where there is none.
  std::function<const dnn::Library*()> cudnn = {};
  bool keeps_graphs = true;
  Storage spare = {};  ///< the arena of a plan that never runs at the same time
};

class Stage {
 public:
  Stage(Context& context, StageOptions options);

  Context& context() const { return bindings_.context(); }
  bool allows_tf32() const { return options_.precision == Precision::tf32; }
  Faults& faults() { return faults_; }
  /// What a product, or what is made from one, holds values of that type in.
  DType storage_for(DType dtype) const {
    return dtype == DType::float32 ? storage_of(options_.precision) : dtype;
  }

  /// Null on a GPU, and where it is not installed.
  const dnn::OneDnn* onednn() const;
  /// With cuDNN or oneDNN. Absent if that is not there, or has no way.
  std::optional<dnn::Planned> plan_in_library(const dnn::Convolution& op) const;
  std::optional<dnn::Planned> plan_in_library(const DenseAttention& op) const;

  /// The model's input of that number.
  Value input(Index number, const Tensor& tensor);
  /// The same for one that is not the model's, and is never settled.
  Value changing(const Tensor& tensor);
  Value constant(const Tensor& tensor);
  /// An array that is on the device already.
  Value held(const Tensor& tensor);
  Value add(Op op, std::vector<Value> inputs, DType dtype, const Shape& shape);

  /// What a value was made from, for a pass that looks back.
  void set_origin(Value value, std::any origin) { origins_[value.id()] = std::move(origin); }
  template <class T>
  const T* origin(Value value) const {
    const auto found = origins_.find(value.id());
    return found == origins_.end() ? nullptr : std::any_cast<T>(&found->second);
  }

  /// Runs what they need on the present inputs. Each is then in memory of its own on the device.
  std::vector<Tensor> compute(const std::vector<Value>& values) {
    return compute(values, bindings_);
  }
  /// The same into host memory, and guards the plan with the result.
  Tensor evaluate(Value value);
  /// Whether they follow from integer inputs alone. Those are then settled: the whole plan holds
  /// only while they stay the same.
  bool settle(const std::vector<Value>& values);
  /// The graph of these edges, if they can be settled.
  std::optional<ir::GraphRef> keep_graph(Value sources, Value targets, Index source_count,
                                         Index target_count);
  const Topology& topology(ir::GraphRef graph) { return *bindings_.topology(graph); }

  struct Finished {
    Executable program;
    std::vector<Guard> guards;
    std::set<Index> settled;
  };
  /// What follows from settled inputs alone is computed now, and never again. The guards need not
  /// run for the present inputs.
  Finished finish(const std::vector<Value>& outputs);

 private:
  std::set<Index> inputs_of(const std::vector<Value>& values);
  bool is_settled(Value value);
  std::vector<Tensor> compute(const std::vector<Value>& values, Bindings& bindings);
  /// The values that a guard computes and a later program reads, for each guard.
  std::vector<std::vector<Value>> handed_on(const std::vector<Value>& guarded,
                                            const std::vector<Value>& outputs) const;

  StageOptions options_;
  ir::Function function_;
  Bindings bindings_;
  Faults faults_;
  std::map<const std::byte*, std::pair<Tensor, Value>> constants_;
  std::map<Index, std::any> origins_;
  std::vector<std::set<Index>> inputs_of_;  ///< of the first values, by their ids
  std::map<Index, Index> input_numbers_;
  std::set<Index> integer_inputs_;
  std::set<Index> settled_;
  std::size_t nodes_seen_ = 0;  ///< for `inputs_of_`
  std::vector<std::pair<Value, Tensor>> evaluated_;
  std::vector<Value> computed_;  ///< on the way to those, and bound until the plan is finished
  Index computed_bytes_ = 0;
  std::map<std::array<std::uint64_t, 4>, ir::GraphRef> graphs_;
};

}  // namespace vicinal::imported
