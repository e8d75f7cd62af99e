// A formula that is being written, and the memory that it reads.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/import/stage.hpp"
#include "vicinal/ir/expr.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::imported {

using ir::Code;
using ir::Expr;
using ir::Join;
using ir::Number;

class Array;
class Sketch;

/// Contiguous elements: a constant on the host, or a value of a stage.
struct Buffer {
  Tensor constant = {};
  Stage* stage = nullptr;
  Value value = {};
};

/// An op that waits until its result is read, since it may yet take in what follows it.
class Pending {
 public:
  Pending() = default;
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  virtual ~Pending() = default;

  virtual Buffer run() const = 0;
  /// The reader as a view of an op that does the work of both, or an empty Array. `load` is where
  /// it reads this one's result.
  virtual Array absorb(const Sketch& reader, Expr load) const;
};

/// A Buffer, or the promise of one.
struct Memory {
  ir::Operand form;
  Buffer held;
  std::shared_ptr<const Pending> pending = {};
  /// It leads to more than one scatter, or past one. A scatter does not make it again.
  bool has_other_uses = false;

  Stage* stage() const { return held.stage; }
  /// Runs what is pending.
  const Buffer& buffer();
  /// Whether an array of that type loses nothing here that the chosen precision would keep.
  bool may_hold(DType dtype) const;
};

using SharedMemory = std::shared_ptr<Memory>;

/// Without a stage it reads constants alone, and runs at once.
SharedMemory defer(Stage* stage, ir::Operand form, std::shared_ptr<const Pending> pending);

/// Adds an op to the stage of its inputs; or, if they are all constants, runs it now. Its tensors
/// are contiguous, but of any shape. With a recipe, it runs once for the same constants.
Buffer add_op(const std::vector<Buffer>& inputs, DType dtype, const Shape& shape,
              const std::function<Op(Stage&)>& make, const std::function<Shape()>& recipe = {});

/// What stands in a copy for each of these places.
using Substitutions = std::map<int, Expr>;

struct Kernel : ir::Builder {
  std::vector<SharedMemory> memories;
  std::vector<std::string> faults;
  int visits = 0;  ///< to arrays
  /// For comparing values: stored formulas are written out again, and an index is checked once.
  bool sees_through = false;

  Expr load(const SharedMemory& memory, Expr position);
  Expr check(Expr index, Expr extent, const std::string& fault);
  const SharedMemory& memory_of(Expr load) const { return memories[load.made().bits]; }
  /// Null if it reads constants alone.
  Stage* stage() const;

  /// Another kernel's value, written in this one. `bound` gains all that was copied.
  Expr copy(Expr value, Substitutions& bound);
  /// The same, after every check of that kernel.
  Expr copy_with_checks(Expr value, Substitutions bound);

  /// Adds the kernel that gives `value` for each element.
  Buffer run(Expr value, const std::string& name, DType dtype, const Shape& shape,
             ir::Loop loop = {}) const;
};

inline const Kernel& kernel_of(Expr value) {
  return static_cast<const Kernel&>(*value.builder);
}

}  // namespace vicinal::imported
