// Turns the cells of some rows of a table into numbers.
#pragma once

#include <map>

#include "vicinal/graph/schema.hpp"
#include "vicinal/io/names.hpp"
#include "vicinal/io/row.hpp"

namespace vicinal {

/// What the cells of a node table may hold. A gap is NaN.
enum class Cells : std::uint8_t {
  finite,
  features,  ///< or a gap, in a row that is not cut short
  numbers,   ///< or nothing
  words,     ///< of one column. Each is kept as text, and as a number where it is one.
};

/// What has been seen of one column.
struct CellCounts {
  Index gaps = 0;
  Index known = 0;  ///< categories
  Index unknown = 0;
  Index line = 0;  ///< of the first that is unknown
  std::string stranger = {};

  void add(const CellCounts& more);
};

/// It serves all threads.
class CellReader {
 public:
  /// `what` names a cell in errors: "the label".
  CellReader(std::vector<FeatureColumn> columns, Cells cells, std::string_view what);

  /// Without the flags.
  Index width() const { return width_; }

  struct Block {
    std::vector<float> values = {};
    StringList words = {};
    std::vector<CellCounts> counts = {};
    /// For each column the spellings so far, and each one's category or -1.
    std::vector<std::pair<NameIndex, std::vector<Index>>> spellings = {};
  };
  Block new_block() const;
  void add(const Row& row, Block& block) const;

 private:
  Index category_in(const Row& row, std::size_t i, Block& block) const;
  bool is_gap(const Row& row, std::size_t i) const;
  /// False for a gap.
  bool read_values(const Row& row, std::size_t i, float* to) const;

  std::vector<FeatureColumn> columns_;
  Cells cells_;
  std::vector<std::string> whats_;
  std::vector<std::map<std::string, Index>> places_;  ///< of each column's categories, by key
  Index width_ = 0;
};

}  // namespace vicinal
