// A model's values. An Array is a formula of its coordinates until something needs it in memory, so
// chains of views and elementwise ops become one kernel, and what reads no input becomes a
// constant.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/import/stage.hpp"
#include "vicinal/ops/formula/expr.hpp"

namespace vicinal::imported {

using formula::Code;
using formula::Expr;
using formula::Join;
using formula::Number;

/// Contiguous elements: a constant on the host, or a value of a stage.
struct Buffer {
  Tensor constant = {};
  Stage* stage = nullptr;
  Value value = {};
};

/// A formula that is being written, with what it reads.
struct Kernel : formula::Builder {
  std::vector<std::shared_ptr<const Buffer>> buffers;
  std::vector<formula::Operand> operands;
  std::vector<std::string> faults;
  int visits = 0;  ///< to arrays
};

/// An element's coordinates.
struct Place {
  Kernel* kernel;
  std::vector<Expr> axes;

  Expr operator[](Index axis) const { return axes.at(axis); }
  Expr whole(Index value) const { return kernel->whole(value); }
  Place with(Index axis, Expr coordinate) const;
  Place of(std::vector<Expr> others) const { return {kernel, std::move(others)}; }
  /// Its axes from `first` to before `end`, and those followed by another's.
  Place part(Index first, Index end) const;
  Place operator+(const Place& more) const;
};

using Element = std::function<Expr(const Place&)>;

Index count_of(const Shape& shape);

/// A handle: copies share the elements, which never change.
class Array {
 public:
  Array() = default;
  /// A constant.
  explicit Array(const Tensor& tensor);
  Array(Stage& stage, Value value, Shape shape);
  /// `name` is what a profile calls its kernel.
  Array(DType dtype, Shape shape, Element element, std::string name = "copy");

  explicit operator bool() const { return state_ != nullptr; }
  DType dtype() const { return state_->dtype; }
  const Shape& shape() const { return state_->shape; }
  Index rank() const { return std::ssize(shape()); }
  Index size() const { return count_of(shape()); }
  const std::string& name() const { return state_->name; }
  Array named(std::string name) const;
  bool is_stored() const { return state_->buffer != nullptr; }

  /// Outside the array this is any value, but never a fault.
  Expr at(const Place& place) const;

  /// What it takes to compute one element.
  struct Effort {
    bool is_constant = true;
    bool has_arithmetic = false;
    bool is_large = false;
    std::vector<bool> varies_along;
  };
  Effort effort() const;

  /// Puts it in memory, for this handle and all others.
  const Array& store() const;
  /// The same, if reading an element twice would repeat arithmetic.
  const Array& make_cheap() const;
  const Buffer& buffer() const { return *store().state_->buffer; }
  /// Of the same size.
  Array reshape(const Shape& shape) const;

  /// Its values now, on the host. Unless it is a constant, the plan then depends on them.
  Tensor values() const;

 private:
  struct State {
    DType dtype;
    Shape shape;
    std::string name;
    Element element = {};
    std::shared_ptr<const Buffer> buffer = {};
  };

  std::shared_ptr<State> state_;
};

/// Adds an op to the stage of its inputs; or, if they are all constants, runs it now. Its tensors
/// are contiguous, but of any shape.
Array add_op(const std::vector<Buffer>& inputs, DType dtype, const Shape& shape,
             const std::function<Op(Stage&)>& make);

struct Steps {
  Join join;
  Index count;  ///< for each element, or on average if `own` is given
  bool are_adjacent = false;
  Element own = {};
};

/// Each element joins `term` over its steps. It is stored at once.
Array fold(const std::string& name, DType dtype, const Shape& shape, const Steps& steps,
           const std::function<Expr(const Place&, Expr step)>& term);

/// An index that may count from the end, as one from the start. One outside fails the run.
Expr checked(const Place& place, Expr index, Index extent, const std::string& fault);

}  // namespace vicinal::imported
