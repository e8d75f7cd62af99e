// A model's values. An Array is a formula of its coordinates until something needs it in memory, so
// chains of views and elementwise ops become one kernel, and what reads no input becomes a
// constant.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/import/kernel.hpp"

namespace vicinal::imported {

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
  Array(const Buffer& buffer, const Shape& shape);
  /// The memory may be of a narrower type.
  Array(const SharedMemory& memory, DType dtype, Shape shape);
  /// `name` is what a profile calls its kernel.
  Array(DType dtype, Shape shape, Element element, std::string name = "copy");

  explicit operator bool() const { return state_ != nullptr; }
  DType dtype() const { return state_->dtype; }
  const Shape& shape() const { return state_->shape; }
  Index rank() const { return std::ssize(shape()); }
  Index size() const { return count_of(shape()); }
  const std::string& name() const { return state_->name; }
  /// Whether it is all of some memory, which may be pending, and no formula.
  bool is_whole_memory() const { return state_->memory != nullptr; }
  Array named(std::string name) const;

  /// Outside the array this is any value, but never a fault.
  Expr at(const Place& place) const;

  // These change how it is held, for this handle and all others.

  /// Leaves its arithmetic to a pending op that it reads, if that op can do it. Gives what it then
  /// is.
  Sketch absorb() const;
  /// Puts it in memory, unless it is a view of some. Its axes lie there as those of what it reads
  /// do, and in the type that the precision allows.
  const Array& store() const;
  /// The same, given what `absorb` has just given.
  const Array& store(const Sketch& sketch) const;
  /// The same, if reading an element twice would repeat arithmetic.
  const Array& make_cheap() const;
  /// In its own order and type.
  const SharedMemory& memory() const;
  const Buffer& buffer() const { return memory()->buffer(); }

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
    SharedMemory memory = {};  ///< in place of the element
  };

  void become(const Array& equal) const { *state_ = *equal.state_; }

  std::shared_ptr<State> state_;
};

using Arrays = std::vector<Array>;
using Axes = std::vector<Index>;

/// An index that may count from the end, as one from the start. One outside fails the run.
Expr checked(const Place& place, Expr index, Index extent, const std::string& fault);

}  // namespace vicinal::imported
