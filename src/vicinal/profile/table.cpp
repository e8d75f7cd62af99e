#include "vicinal/profile/table.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace vicinal::profiling {
namespace {

constexpr std::size_t most_text_rows = 20;
constexpr std::size_t longest_text = 48;

bool starts_letter(char byte) {
  return (byte & 0xc0) != 0x80;
}

TableCell number_cell(bool is_known, double number, std::string text) {
  return is_known ? TableCell{std::move(text), number} : TableCell{"-", -1};
}

TableCell amount_cell(bool is_known, double amount, std::string_view unit) {
  return number_cell(is_known, amount, format_amount(amount, unit));
}

std::string format_columns(const std::vector<TableColumn>& columns, std::size_t rows) {
  std::vector<std::string> lines(rows + 1);
  for (const TableColumn& column : columns) {
    std::vector<std::string> texts{column.heading};
    for (std::size_t row = 0; row < rows; ++row) texts.push_back(shortened(column.cells[row].text));
    Index width = 0;
    for (const std::string& text : texts) {
      width = std::max(width, std::ranges::count_if(text, starts_letter));
    }
    for (std::size_t i = 0; i <= rows; ++i) {
      lines[i] += column.holds_numbers ? fmt::format("{:>{}}  ", texts[i], width)
                                       : fmt::format("{:<{}}  ", texts[i], width);
    }
  }
  std::string text;
  for (const std::string& line : lines) {
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace

std::string shortened(std::string_view text) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (starts_letter(text[i])) starts.push_back(i);
  }
  if (starts.size() <= longest_text) return std::string(text);
  // Both ends tell rows apart.
  const std::size_t half = (longest_text - 3) / 2;
  return fmt::format("{}...{}", text.substr(0, starts[half]),
                     text.substr(starts[starts.size() - half]));
}

std::vector<TableColumn> table_columns(const Profile& profile) {
  std::vector<TableColumn> columns;
  const auto add = [&](const char* heading, bool holds_numbers,
                       const std::function<TableCell(const ProfileRow&)>& cell_of) {
    TableColumn& column = columns.emplace_back(TableColumn{heading, holds_numbers});
    for (const ProfileRow& row : profile.rows) column.cells.push_back(cell_of(row));
  };
  const auto whole = [](Index number) {
    return TableCell{std::to_string(number), static_cast<double>(number)};
  };
  const bool marks_costs = profile.counts() == Counts::counters;
  add("name", false, [](const ProfileRow& row) { return TableCell{row.name}; });
  add("kind", false, [&](const ProfileRow& row) {
    return TableCell{std::string(name_of(row.kind)) +
                     (marks_costs && row.counts == Counts::costs ? "*" : "")};
  });
  if (profile.has_ranks()) {
    add("rank", true, [&](const ProfileRow& row) { return whole(row.rank); });
  }
  add("calls", true, [&](const ProfileRow& row) { return whole(row.calls); });
  add("time", true, [](const ProfileRow& row) { return amount_cell(true, row.seconds, "s"); });
  if (!profile.wait_seconds.empty()) {
    add("waiting", true, [](const ProfileRow& row) {
      return amount_cell(row.wait_seconds > 0, row.wait_seconds, "s");
    });
  }
  add("FLOPs", true, [](const ProfileRow& row) {
    return amount_cell(row.counts != Counts::none, row.amounts.flops(), "");
  });
  add("bytes", true, [](const ProfileRow& row) {
    return amount_cell(row.counts != Counts::none, row.amounts.bytes(), "B");
  });
  add("FLOP/B", true, [](const ProfileRow& row) {
    return amount_cell(row.intensity().has_value(), row.intensity().value_or(0), "");
  });
  add("roof", false, [](const ProfileRow& row) {
    return TableCell{std::string(row.roof ? name_of(*row.roof) : "-")};
  });
  add("share", true, [](const ProfileRow& row) {
    return number_cell(row.roof.has_value(), row.fraction(), format_fraction(row.fraction()));
  });
  return columns;
}

std::string describe_waits(const Profile& profile) {
  std::string text;
  for (const auto& [rank, seconds] : profile.wait_seconds) {
    text += fmt::format("{} rank {} {}",
                        text.empty() ? "Waiting for other ranks, in ops and between them:" : ",",
                        rank, format_amount(seconds, "s"));
  }
  return text.empty() ? text : text + ".";
}

std::string to_text(const Ceilings& ceilings) {
  std::vector<TableColumn> columns{{"ceiling", false}, {"measured", true}};
  for (const Resource resource : resources) {
    if (ceilings.rates[resource] <= 0) continue;
    columns[0].cells.push_back({std::string(name_of(resource))});
    columns[1].cells.push_back({format_rate(ceilings.rates[resource], resource)});
  }
  return ceilings.device + "\n" + format_columns(columns, columns[0].cells.size());
}

std::string to_text(const Profile& profile) {
  const std::size_t shown = std::min(profile.rows.size(), most_text_rows);
  std::string text = format_columns(table_columns(profile), shown);
  if (shown < profile.rows.size()) {
    text += fmt::format("... and {} shorter ones\n", profile.rows.size() - shown);
  }
  text += profile.source() + "\n";
  if (!profile.wait_seconds.empty()) text += describe_waits(profile) + "\n";
  for (const std::string& note : profile.notes) text += note + "\n";
  return text;
}

}  // namespace vicinal::profiling
