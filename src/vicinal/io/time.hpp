// Dates and times in a table's cells, as seconds since 1970.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "vicinal/core/base.hpp"

namespace vicinal {

inline constexpr double seconds_in_day = 86'400;

/// Of a date such as 3/4/2020.
enum class DateOrder : std::uint8_t { dmy, mdy };

/// Such as 2020-04-03T10:30:00Z, 3.4.2020 10:30, 4/3/2020 1:30 PM, 3 Apr 2020 or April 3, 2020. A
/// time without an offset counts as UTC.
std::optional<double> parse_time(std::string_view cell, DateOrder order);

/// Of a spreadsheet's count of days, in which 43831.5 is noon on 1 January 2020.
std::optional<double> time_of_serial(double days);

/// Whether a name such as "opened" or "due_date" suggests dates.
bool is_named_like_date(std::string_view name);

/// As ISO 8601 has it, and without the time at midnight.
std::string spell_time(double seconds);

/// What a column's cells show of their order.
struct DateEvidence {
  Index day_first = 0;  ///< cells that are dates in that order
  Index month_first = 0;
  Index ambiguous = 0;  ///< cells that are another date in each

  void add(std::string_view cell);
  void add(const DateEvidence& more);
  Index dates() const { return std::max(day_first, month_first); }
  bool is_open() const { return ambiguous > 0 && day_first == month_first; }
  /// None where they do not show it.
  std::optional<DateOrder> order() const;
};

inline constexpr const char* date_order_advice =
    "may have the day or the month first; add --date-order dmy or --date-order mdy";

}  // namespace vicinal
