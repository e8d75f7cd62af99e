#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/program/program.hpp"

namespace vicinal::imported {

/// A model's constants on its device, which all its plans share.
class DeviceWeights {
 public:
  Tensor on_device(Context& context, const Tensor& constant);

 private:
  struct Copy {
    std::weak_ptr<std::byte> of;
    Tensor tensor;
  };
  std::map<const std::byte*, Copy> copies_;
};

/// A plan holds only while a value that it was made from is the same.
struct Guard {
  Program program;
  Tensor expected;
};

/// The op graph of one plan, while it is being built.
class Stage {
 public:
  Stage(Context& context, DeviceWeights& weights);

  OpGraph& graph() { return graph_; }
  Value constant(const Tensor& tensor);
  /// Runs what the value needs on the present inputs, and guards the plan with the result.
  Tensor evaluate(Value value);
  bool guards_hold() const;

  /// Gives the number by which a kernel raises it.
  Index add_fault(std::string message);
  Index* fault() const { return fault_.data<Index>(); }
  /// Waits for the device, and throws an InputError if a fault has been raised since the last call.
  void throw_any_fault() const;

 private:
  OpGraph graph_;
  DeviceWeights* weights_;
  Tensor fault_;
  std::vector<std::string> faults_;
  std::vector<Guard> guards_;
};

}  // namespace vicinal::imported
