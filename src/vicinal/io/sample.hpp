// The first rows of a table, from which its form is told.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "vicinal/io/row.hpp"

namespace vicinal {

enum class Kind : std::uint8_t {
  missing,
  digits,  ///< and nothing else
  number,
  word,
};

Kind kind_of(std::string_view cell);

/// Whether it may stand for an id of digits alone, as 3.0, 1,200 and 1e+05 do.
bool may_spell_whole_number(std::string_view cell);

struct SampleRow {
  std::vector<std::string> cells;
  std::vector<Kind> kinds;
  Index filled = 0;
  Index quoted = 0;  ///< how many of its cells were
  bool starts_quoted = false;
  Index line = 0;
  Index begin = 0;  ///< in bytes
  Index end = 0;

  Index size() const { return std::ssize(cells); }
  std::string_view cell(Index i) const { return i < size() ? cells[i] : std::string_view(); }
  Kind kind(Index i) const { return i < size() ? kinds[i] : Kind::missing; }
  Index count(Kind kind) const { return std::ranges::count(kinds, kind); }
  Index numbers() const { return count(Kind::digits) + count(Kind::number); }
};

using SampleRows = std::span<const SampleRow>;

/// The block's first rows, up to any that is at fault.
std::vector<SampleRow> sample_of(const TextBlock& block, const Dialect& dialect);
std::vector<SampleRow> sample_of(Row row);

/// The number of fields that most rows have. Of equals, that of the first row or of the last.
Index usual_size(SampleRows rows, bool first_counts_more);

/// Whether most cells of a column that are not missing are numbers, or words.
bool holds_numbers(SampleRows rows, Index column);
bool holds_words(SampleRows rows, Index column);

/// The delimiter under which the rows are most alike. `dialect` gives all else.
char find_delimiter(const TextBlock& block, Dialect dialect, bool may_be_undivided);

}  // namespace vicinal
