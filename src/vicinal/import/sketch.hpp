// An array's formula at unknown coordinates. The passes look for their patterns here and not among
// layers, so it does not matter how an exporter spelt them.
#pragma once

#include <optional>

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

inline constexpr double largest_float16 = 65504;

/// A multiple of strided elements.
struct View {
  SharedMemory memory;
  Index offset;
  Shape strides;  ///< 0 along an axis of one entry
  double scale = 1;

  /// Whether it is all of its memory, in order and unscaled.
  bool is_whole(const Shape& shape) const;
  /// Without the scale.
  Array array(DType dtype, const Shape& shape) const;
};

/// A value times a constant.
struct Scaled {
  Expr value;
  double scale = 1;
};

/// Without the roundings to a 16-bit type at its top.
Expr unrounded(Expr value);

/// A handle: copies share the formula.
class Sketch {
 public:
  explicit Sketch(const Array& array, bool sees_through = false);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Kernel& kernel() const { return *kernel_; }
  const Place& place() const { return place_; }
  Expr value() const { return value_; }
  /// Null if it reads constants alone.
  Stage* stage() const { return kernel_->stage(); }

  /// All that a value is made from, and itself. The search does not go past `but`.
  static std::vector<Expr> parts_of(Expr value, Expr but = {});
  static bool is_load(Expr value) { return value.made().code == Code::load; }
  std::vector<Expr> loads() const;
  const SharedMemory& memory_of(Expr load) const { return kernel_->memory_of(load); }
  bool has_checks() const { return !kernel_->faults.empty(); }
  bool is_constant(Expr value) const;
  /// For each axis, whether the value varies along it, other than through `but`.
  std::vector<bool> axes_of(Expr value, Expr but = {}) const;
  /// The same for the whole, with its checks.
  std::vector<bool> axes_of() const;

  Index instructions() const { return std::ssize(kernel_->finish({value_}).code); }
  /// Past this a kernel is slow to compile, and its formula deep to write.
  bool is_large() const;
  /// On floats, beyond comparing them.
  bool has_arithmetic() const;

  /// The value as a load times a constant, if it is one.
  std::optional<Scaled> scaled_load() const;
  /// The strides by which a position follows the axes, if it does; they may be 0 but not negative.
  std::optional<View> view_at(Expr load) const;
  std::optional<View> view() const;
  /// The memory that it is all of, in order, or null.
  SharedMemory whole_memory() const;
  /// The axes from the slowest to the fastest, in the largest memory that it reads.
  Axes memory_order() const;
  /// Narrow, if it is made from as many values that the precision has narrowed.
  DType storage_type() const;

  /// A part of the formula as an array. Axis i of it stands for `variables[i]`, which may be any
  /// value, and other axes for 0. Only the checks that the part is made from go with it.
  Array array(Expr part, DType dtype, const Shape& shape, const std::vector<Expr>& variables) const;
  /// With the same axes, but for those that the part does not vary along, which have one entry.
  Array array(Expr part, DType dtype) const;

 private:
  std::shared_ptr<Kernel> kernel_ = std::make_shared<Kernel>();
  DType dtype_;
  Shape shape_;
  Place place_;
  Expr value_;
};

/// Whether it is known to be all zeros.
bool is_zero(const Array& array);
/// The same for integers, whose constants it reads.
bool are_all_zero(const Array& integers);

/// The array as strided memory of that type: where it lies, if `suits` takes that, or else a copy.
View view_in(const Array& array, DType dtype, const std::function<bool(const View&)>& suits);
/// The same, as all of its memory and in order.
View packed(const Array& array, DType dtype);

/// The type in which a library gives the products of that one.
inline DType sums_of(DType dtype) {
  return dtype == DType::uint8 ? DType::int32 : dtype;
}

/// Adds an op that a library has planned for these views.
Buffer add_planned(const std::string& name, Cost cost, const dnn::Planned& planned,
                   const std::vector<View>& views, DType dtype, const Shape& shape);

}  // namespace vicinal::imported
