// The handles that layers are written in. They describe a computation, and hold no data.
#pragma once

#include <cstdint>
#include <string>

#include "vicinal/core/tensor.hpp"

namespace vicinal::ir {

class Function;
struct Node;

/// What indexes a value's rows: nodes, edges or graphs, whose count is known when a program is
/// bound; or a fixed count. One fixed row stands for all the rows that it meets.
struct Rows {
  int symbol = -1;
  Index count = 1;

  static Rows fixed(Index count) { return {-1, count}; }
  /// Of a table of `count` rows, those that a sparse factor names. All ranks have the same.
  bool is_of_table() const { return symbol >= 0 && count > 0; }
  bool is_one() const { return symbol < 0 && count == 1; }
  bool operator==(const Rows&) const = default;
};

/// What a row holds a number for. A lesser extent broadcasts to a greater one.
enum class Extent : std::uint8_t {
  scalar,
  head,
  column,  ///< each channel of each head
};

struct Type {
  /// In which it is stored, if it is. Arithmetic is float32, as are scalars and heads.
  DType dtype = DType::float32;
  Rows rows = {};
  Index heads = 1;
  Index channels = 1;
  Extent extent = Extent::column;
  Shape array = {};  ///< of an imported model's value, which is contiguous and of any rank

  static Type matrix(Rows rows, Index width, DType dtype = DType::float32) {
    return {dtype, rows, 1, width};
  }
  static Type per_head(Rows rows, Index heads) {
    return {DType::float32, rows, heads, 1, Extent::head};
  }
  static Type scalar(Rows rows = {}, DType dtype = DType::float32) {
    return {dtype, rows, 1, 1, Extent::scalar};
  }

  Index width() const { return heads * channels; }
  bool operator==(const Type&) const = default;
};

/// Good for as long as its Function lives.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return function_ != nullptr; }
  bool operator==(const Value&) const = default;

  Function& function() const;
  Index id() const { return id_; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  Rows rows() const { return type().rows; }
  Index width() const { return type().width(); }
  Extent extent() const { return type().extent; }

  /// Whether it is the same in every run, and so is computed once.
  bool is_constant() const;
  /// Whether it is a sparse or streamed input, which can only be dropped out and multiplied.
  bool is_factor() const;
  const Node& producer() const;

 private:
  friend class Function;
  Value(Function* function, Index id) : function_(function), id_(id) {}

  Function* function_ = nullptr;
  Index id_ = -1;
};

/// Stands for a Topology, which is given when a program is bound.
struct GraphRef {
  Function* function = nullptr;
  int id = -1;

  Rows sources() const;
  Rows targets() const;
  Rows edges() const;
  bool operator==(const GraphRef&) const = default;
};

/// Such as "float32 [edges, 8, 16]".
std::string describe(Value value);

}  // namespace vicinal::ir
