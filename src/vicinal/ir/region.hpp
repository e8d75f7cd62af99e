// What one generated kernel computes: scalar instructions for each row of some matrices, or for
// each edge of a graph, whose results are stored or reduced.
#pragma once

#include <vector>

#include "vicinal/ir/attributes.hpp"
#include "vicinal/ir/scalar.hpp"
#include "vicinal/ir/sink.hpp"
#include "vicinal/ir/value.hpp"

namespace vicinal::ir {

/// Which row of an operand an instruction reads.
enum class At : std::uint8_t {
  once,      ///< its only one
  row,       ///< the row at hand, which on edges is the end that they are reduced to
  neighbor,  ///< an edge's other end
  edge,      ///< by the edge's id
  entry,     ///< by the edge's place in the traversal
};

struct Region {
  // A kernel's arguments have room for so many.
  static constexpr int most_operands = 32;
  static constexpr int most_numbers = 32;
  static constexpr int most_masks = 4;
  static constexpr int most_sinks = 6;

  struct Operand {
    At at;
    Extent extent;
    DType dtype;
    bool is_factor = false;  ///< of a projection or an outer product, and so of any width

    /// These travel between ranks, and several are packed into one row.
    bool is_narrow_neighbor() const { return at == At::neighbor && extent != Extent::column; }
  };

  struct Sink {
    SinkKind kind;
    int value;
    Extent extent;
    int other = no_operand;  ///< a softmax's logit, or the operand that is an outer product's left
    Extent logit_extent = Extent::head;
    bool has_read_statistics = true;  ///< of a softmax; if not, they may stay unwritten
  };

  bool is_on_edges = false;
  Index heads = 1;
  Index channels = 1;
  std::vector<Instruction> code = {};
  std::vector<Extent> extents = {};  ///< of each instruction
  std::vector<Operand> operands = {};
  std::vector<float> numbers = {};
  std::vector<DropoutRate> masks = {};
  std::vector<Sink> sinks = {};

  Index width() const { return heads * channels; }
  bool is_outer() const { return sinks.front().kind == SinkKind::outer; }
  bool has(Code wanted) const;
  bool has(SinkKind wanted) const;
  bool reads(At wanted) const;
  /// Floats that each head has in a packed row of narrow neighbours: a size that one load takes.
  int packed_floats() const;
  /// The channels that one launch takes. A wide message whose columns never meet runs in bands,
  /// which bounds what is kept for chunks and for the halo.
  Index band_channels() const;
};

}  // namespace vicinal::ir
