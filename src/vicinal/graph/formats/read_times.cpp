#include "vicinal/graph/formats/read_times.hpp"

#include <cmath>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// A number means a column of the edges.
std::optional<Index> find_time_column(const Table& table, const ReadOptions& options,
                                      bool is_of_edges) {
  for (const std::string& name : options.time_columns) {
    if (const auto column = is_of_edges ? table.find_chosen(name) : table.find_named(name)) {
      return column;
    }
  }
  return std::nullopt;
}

bool may_hold_times(const Table& table, Index column) {
  DateEvidence dates;
  for (const SampleRow& row : table.sample()) dates.add(row.cell(column));
  const auto names_it = [&](const char* name) { return fits_name(table.name(column), name); };
  return table.holds_times(column) || 2 * dates.dates() > std::ssize(table.sample()) ||
         std::ranges::any_of(std::array{"time", "timestamp", "ts", "date", "day", "year"},
                             names_it);
}

/// Edges whose times go unread would carry messages from the future.
void refuse_unread_times(const Table& table, const ReadOptions& options) {
  for (Index column = 0; column < table.columns(); ++column) {
    const auto is_it = [&](const std::string& name) { return table.find_chosen(name) == column; };
    if (!may_hold_times(table, column) || std::ranges::any_of(options.ignored_columns, is_it) ||
        std::ranges::any_of(options.edge_feature_columns, is_it)) {
      continue;
    }
    fail_in(table.path(),
            fmt::format("{0} may hold its edges' times; give --time-column {1},{2}, or name it in "
                        "--ignore-columns or --edge-feature-columns",
                        table.describe(column), printable(options.time_columns.front()),
                        table.name(column).empty() ? std::to_string(column + 1)
                                                   : printable(table.name(column))));
  }
}

}  // namespace

std::vector<double> read_times(const Path& path, Reading& reading) {
  const ReadOptions& options = reading.options;
  if (options.time_columns.empty() || path.empty() || is_folder(path) ||
      kind_of_file(path) != FileKind::table) {
    return {};
  }
  TableRole role{"features"};
  role.expect(options.time_columns);
  NodeTable rows(path, role, reading);
  const auto column = find_time_column(rows.table(), options, reading.edge_rows.has_value());
  if (!column && reading.edge_rows && !options.trained) refuse_unread_times(rows.table(), options);
  if (!column) return {};
  rows.read(std::vector{*column}, Cells::words, "the time");
  std::vector<double> times(rows.place().rows(), NAN);
  DateEvidence dates;
  for (Index i = 0; i < std::ssize(times); ++i) dates.add(rows.word(i));
  const auto order = dates.order() ? dates.order() : options.text.date_order;
  if (!order && dates.is_open()) fail_in(path, fmt::format("its times {}", date_order_advice));
  const bool counts_days = has_serials(rows.table(), *column, options);
  const auto time_of = [&](std::string_view word) {
    const auto number = parse_real(word);
    if (number && counts_days) return time_of_serial(*number);
    return dates.dates() > 0 ? parse_time(word, order.value_or(DateOrder::dmy)) : number;
  };
  parallel_attempts(std::ssize(times), 1 << 14, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const std::string_view word = rows.word(i);
      times[i] = time_of(word).value_or(NAN);
      if (std::isfinite(times[i]) || !rows.has_row(i)) continue;
      rows.fail(i, fmt::format("the time is {}; write numbers, or dates such as 2020-04-30",
                               word.empty() ? "missing" : quote(word)));
    }
  });
  return times;
}

bool has_serials(const Table& table, Index column, const ReadOptions& options) {
  return std::ranges::any_of(options.date_columns, [&](const std::string& choice) {
    return table.find_chosen(choice) == column;
  });
}

void refuse_open_serials(const Table& table, Index column, const ReadOptions& options) {
  const std::string_view name = table.name(column);
  if (!options.date_columns.empty() || options.as_format_1 || !is_named_like_date(name)) return;
  Index days = 0;
  for (const SampleRow& row : table.sample()) {
    const std::string_view cell = row.cell(column);
    if (is_missing(cell)) continue;
    const auto whole = parse_integer(cell.substr(0, cell.find_first_of(".,")));
    if (!whole || *whole < 10'000 || *whole >= 60'000) return;  // 1927 to 2064
    ++days;
  }
  if (days == 0) return;
  fail_in(table.path(), fmt::format("the numbers in {} may be dates, as a spreadsheet counts them; "
                                    "add --date-columns {} or --date-columns none",
                                    table.describe(column), printable(name)));
}

std::vector<double> time_cuts(const ReadOptions& options) {
  std::vector<double> cuts;
  for (const std::string& text : options.split_at) {
    DateEvidence date;
    date.add(text);
    const auto order = date.order() ? date.order() : options.text.date_order;
    const auto time =
        date.dates() > 0 ? parse_time(text, order.value_or(DateOrder::dmy)) : parse_real(text);
    if (!time || std::isnan(*time) || (!order && date.is_open()) || options.split_at.size() > 2) {
      throw InputError(
          fmt::format("--split-at has {}; give one or two numbers, or dates such as "
                      "2020-04-30",
                      quote(text)));
    }
    cuts.push_back(*time);
  }
  return cuts;
}

}  // namespace vicinal
