#include "vicinal/io/time.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/io/cell.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

class TimeParser {
 public:
  explicit TimeParser(std::string_view text) : text_(text) {}

  std::optional<double> parse(DateOrder order) {
    const auto days = date(order);
    if (!days || text_.empty()) return days ? std::optional(*days * seconds_in_day) : days;
    if (!skip("T ,")) return std::nullopt;
    const double seconds = time_of_day() - offset();
    if (!text_.empty() || std::isnan(seconds)) return std::nullopt;
    return *days * seconds_in_day + seconds;
  }

 private:
  struct Part {
    int value = -1;
    std::size_t digits = 0;  ///< none for the name of a month
  };

  bool skip(std::string_view marks) {
    const std::size_t count = std::min(text_.find_first_not_of(marks), text_.size());
    text_.remove_prefix(count);
    return count > 0;
  }

  Part number(std::size_t most_digits) {
    Part part{0};
    for (; part.digits < most_digits && !text_.empty() && is_digit(text_[0]); ++part.digits) {
      part.value = 10 * part.value + (text_[0] - '0');
      text_.remove_prefix(1);
    }
    return part.digits > 0 ? part : Part();
  }

  Part number_or_month() {
    if (text_.empty() || is_digit(text_[0])) return number(4);
    constexpr auto months = std::to_array<std::string_view>(
        {"january", "february", "march", "april", "may", "june", "july", "august", "september",
         "october", "november", "december"});
    const std::string word = lower_case(text_.substr(0, text_.find_first_of(" .,-/")));
    for (int month = 1; const std::string_view name : months) {
      if (word.size() >= 3 && name.starts_with(word)) {
        text_.remove_prefix(word.size());
        return {month};
      }
      ++month;
    }
    return {};
  }

  std::optional<double> date(DateOrder order) {
    std::array<Part, 3> parts;
    const std::string_view all = text_;
    for (Part& part : parts) {
      if (&part != parts.data() && !skip("-/., ")) return std::nullopt;
      part = number_or_month();
      if (part.value < 0) return std::nullopt;
    }
    const auto [first, second, third] = parts;
    const bool has_name = first.digits == 0 || second.digits == 0;
    const char mark = all[first.digits];
    if (!has_name && (mark == ' ' || mark == ',')) return std::nullopt;  // as in a vector
    const bool is_month_first =
        first.digits == 0 || (!has_name && mark != '.' && order == DateOrder::mdy);
    const auto [year, month, day] = first.digits == 4 ? parts
                                    : is_month_first  ? std::array{third, first, second}
                                                      : std::array{third, second, first};
    const auto found = std::chrono::year(year.value) / month.value / day.value;
    if (year.digits != 4 || month.digits > 2 || day.digits == 0 || day.digits > 2 || !found.ok()) {
      return std::nullopt;
    }
    return std::chrono::sys_days(found).time_since_epoch().count();
  }

  double time_of_day() {
    int hour = number(2).value;
    const int minute = skip(":") ? number(2).value : -1;
    double second = 0;
    if (skip(":")) {
      const std::string_view digits = text_.substr(0, text_.find_first_not_of("0123456789."));
      second = parse_real(digits).value_or(NAN);
      text_.remove_prefix(digits.size());
    }
    skip(" ");
    if (const std::string half = lower_case(text_.substr(0, 2)); half == "am" || half == "pm") {
      hour = hour >= 1 && hour <= 12 ? hour % 12 + (half == "pm" ? 12 : 0) : -1;
      text_.remove_prefix(2);
      skip(" ");
    }
    const bool fits = hour >= 0 && hour < 24 && minute >= 0 && minute < 60 && second < 61;
    return fits ? 3600.0 * hour + 60 * minute + second : NAN;
  }

  double offset() {
    if (text_ == "Z" || text_ == "UTC" || text_ == "GMT") text_ = {};
    const int sign = text_.starts_with('-') ? -1 : 1;
    if (!skip("+-")) return 0;
    const int hours = number(2).value;
    skip(":");
    return hours < 0 ? NAN : sign * (3600.0 * hours + 60 * std::max(number(2).value, 0));
  }

  std::string_view text_;
};

}  // namespace

std::optional<double> parse_time(std::string_view cell, DateOrder order) {
  return cell.size() < 8 ? std::nullopt : TimeParser(cell).parse(order);
}

std::optional<double> time_of_serial(double days) {
  // Earlier days are off by a 29 February 1900, and the last is in 9999.
  if (std::isnan(days) || days < 61 || days >= 2'958'466) return std::nullopt;
  constexpr double days_to_1970 = 25'569;
  return std::round((days - days_to_1970) * seconds_in_day);
}

bool is_named_like_date(std::string_view name) {
  const std::string lower = lower_case(name);
  const auto has = [&](const char* part) { return lower.find(part) != std::string::npos; };
  const auto ends_in = [&](const char* part) { return lower.ends_with(part); };
  return std::ranges::any_of(std::array{"date", "datum", "fecha", "day", "time", "birth", "born",
                                        "since", "until", "start", "due", "expir"},
                             has) ||
         std::ranges::any_of(std::array{"ed", "dob", "_at", " at", "_on", " on", "_dt"}, ends_in) ||
         name.ends_with("At");
}

std::string spell_time(double seconds) {
  // The calendar has a range, which nothing but a damaged file leaves.
  seconds = std::clamp(seconds, -1e12, 9e11);
  const double days = std::floor(seconds / seconds_in_day);
  const std::chrono::year_month_day date(
      std::chrono::sys_days(std::chrono::days(static_cast<int>(days))));
  std::string text = fmt::format("{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()},
                                 unsigned{date.day()});
  const Index micro =
      std::min<Index>(std::llround((seconds - days * seconds_in_day) * 1e6), 86'399'999'999);
  if (micro == 0) return text;
  const Index whole = micro / 1'000'000;
  text += fmt::format("T{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
  return micro % 1'000'000 == 0 ? text : fmt::format("{}.{:06}", text, micro % 1'000'000);
}

void DateEvidence::add(std::string_view cell) {
  const auto by_day = parse_time(cell, DateOrder::dmy);
  const bool is_year_first = by_day && cell[4] == '-' && cell[1] != '-' && cell[2] != '-';
  const auto by_month = is_year_first ? by_day : parse_time(cell, DateOrder::mdy);
  add({by_day ? 1 : 0, by_month ? 1 : 0, by_day && by_month && by_day != by_month ? 1 : 0});
}

void DateEvidence::add(const DateEvidence& more) {
  day_first += more.day_first;
  month_first += more.month_first;
  ambiguous += more.ambiguous;
}

std::optional<DateOrder> DateEvidence::order() const {
  if (day_first == month_first) return std::nullopt;
  return day_first > month_first ? DateOrder::dmy : DateOrder::mdy;
}

}  // namespace vicinal
