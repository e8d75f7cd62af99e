#include "vicinal/graph/formats/read_times.hpp"

#include <cmath>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/io/file_kind.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {

std::vector<double> read_times(const Path& path, Reading& reading) {
  const ReadOptions& options = reading.options;
  if (options.time_column.empty() || path.empty() || is_folder(path) ||
      kind_of_file(path) != FileKind::table) {
    return {};
  }
  TableRole role{"features"};
  role.expect({options.time_column});
  NodeTable rows(path, role, reading);
  const auto column = reading.edge_rows ? rows.table().find_chosen(options.time_column)
                                        : rows.table().find_named(options.time_column);
  if (!column) return {};
  rows.read(std::vector{*column}, Cells::words, "the time");
  std::vector<double> times(rows.place().rows(), NAN);
  DateEvidence dates;
  for (Index i = 0; i < std::ssize(times); ++i) dates.add(rows.word(i));
  const auto order = dates.order() ? dates.order() : options.text.date_order;
  if (!order && dates.is_open()) fail_in(path, fmt::format("its times {}", date_order_advice));
  parallel_attempts(std::ssize(times), 1 << 14, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const std::string_view word = rows.word(i);
      const auto time =
          dates.dates() > 0 ? parse_time(word, order.value_or(DateOrder::dmy)) : parse_real(word);
      times[i] = time.value_or(NAN);
      if (std::isfinite(times[i]) || !rows.has_row(i)) continue;
      rows.fail(i, fmt::format("the time is {}; write numbers, or dates such as 2020-04-30",
                               word.empty() ? "missing" : quote(word)));
    }
  });
  return times;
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
