// What whole columns of a table hold, where its first rows cannot tell.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "vicinal/io/limits.hpp"
#include "vicinal/io/names.hpp"
#include "vicinal/io/table.hpp"

namespace vicinal {

struct ColumnSurvey {
  Index rows = 0;
  Index filled = 0;
  Index distinct = 0;
  Index numbers = 0;
  Index measures = 0;   ///< cells that start with a digit or end with a year, as dates and 5 kg do
  Index known_ids = 0;  ///< of those that were looked for
  Index missing = 0;    ///< of the numbers: NA and the like
  DateEvidence dates = {};
  /// By its key, each category's first spelling and its count; unless there are too many.
  std::map<std::string, std::pair<std::string, Index>> categories = {};
  bool has_all_categories = false;
  std::vector<std::string> units = {};
  /// The least, if they are whole numbers without a gap or a repeat.
  std::optional<Index> counts_from = {};
  bool is_in_order = false;  ///< whether they also rise
  std::uint64_t hash = 0;    ///< of all its cells in their order

  bool is_distinct() const { return distinct == rows; }
  /// Such as names or titles, a few of which may be the same.
  bool is_nearly_distinct() const {
    return 10 * (has_all_categories ? std::ssize(categories) : distinct) >= 9 * filled;
  }
  bool holds_dates() const { return 2 * dates.dates() > filled - missing; }
  /// The spellings of those that get a feature, in the order of their keys.
  std::vector<std::string> commonest() const;
};

/// Reads the table. A row of totals under numbers does not count.
std::map<Index, ColumnSurvey> survey_columns(Table table, const std::vector<Index>& columns,
                                             const StringList& ids);

/// Whether a row is headed Total where the others have numbers.
inline bool is_row_of_totals(const Row& row, bool starts_with_numbers) {
  return starts_with_numbers && row.digits(0) < 0 && is_total(row.field(0));
}

}  // namespace vicinal
