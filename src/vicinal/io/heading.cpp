#include "vicinal/io/heading.hpp"

#include <algorithm>
#include <set>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr Index most_titles = 20;

/// Whether its cells from `first` on are whole numbers, each one more than the last.
bool counts_up(const SampleRow& row, Index first) {
  const Index start = row.cell(first).size() < 9 ? parse_integer(row.cell(first)).value_or(0) : 0;
  for (Index i = first; i < row.filled; ++i) {
    if (row.cell(i) != std::to_string(start + i - first)) return false;
  }
  return row.filled > first;
}

/// Train Mask, train_mask and trainMask are one name, but _start is not start.
std::string without_gaps(std::string_view name) {
  std::string joined;
  for (const char c : lower_case(name)) {
    if (joined.empty() || (c != ' ' && c != '_' && c != '-')) joined += c;
  }
  return joined;
}

/// As a header's are, where one of groups above it has gaps or repeats.
bool has_distinct_cells(const SampleRow& row) {
  const std::set<std::string_view> cells(row.cells.begin(), row.cells.begin() + row.filled);
  return std::ssize(cells) == row.filled;
}

bool any_has(SampleRows rows, Kind kind) {
  return std::ranges::any_of(rows, [&](const SampleRow& row) { return row.count(kind) > 0; });
}

/// Judges each row against those below it.
class Judge {
 public:
  Judge(SampleRows rows, char delimiter, const TableRole& role)
      : rows_(rows), delimiter_(delimiter), role_(role), size_(usual_size(rows, false)) {}

  Index titles() const {
    const Index last = std::min(std::ssize(rows_) - 1, most_titles);
    for (Index i = 0; i <= last && rows_[i].count(Kind::word) > 0; ++i) {
      const bool fits =
          rows_[i].size() == size_ || delimiter_ != Dialect::blanks || lacks_first_name(i);
      if (fits && known_names(i) >= std::min<Index>(2, size_) && !is_last_title(i)) return i;
      const bool could_be_data = rows_[i].filled >= size_ && size_ > 1 && !is_prose(rows_[i]);
      const bool is_over_header = is_last_title(i) && names_numbers(i + 1);
      if (recurs(i) || (could_be_data && !names_numbers(i) && !is_over_header)) break;
    }
    Index titles = 0;
    while (titles < last && is_title(titles)) ++titles;
    return titles;
  }

  FirstRow first_row(Index i) const {
    const SampleRow& row = rows_[i];
    if (known_names(i) >= role_.least_columns || names_numbers(i) || lacks_first_name(i)) {
      return FirstRow::header;
    }
    // As pandas heads its index and the columns that have no names.
    const bool heads_index = row.cell(0).empty()
                                 ? below(i).empty() || !below(i).front().cell(0).empty()
                                 : row.kind(0) == Kind::word && holds_numbers(below(i), 0);
    if (heads_index && row.cell(1) == "0" && counts_up(row, 1)) return FirstRow::header;
    if (counts_up(row, 0)) return counting_row(i);
    if (role_.is_ambiguous_count && row.filled > 2 && counts_up(row, 1) &&
        !any_has(below(i), Kind::digits) && !below(i).empty()) {
      return FirstRow::counting;
    }
    if (row.numbers() > 0 || recurs(i)) return FirstRow::data;
    return row.cell(0).empty() && heads_index ? FirstRow::header : FirstRow::words;
  }

  bool lacks_first_name(Index i) const {
    const SampleRow& row = rows_[i];
    const SampleRows body = below(i);
    if (body.empty() || row.size() + 1 != body.front().size() || row.numbers() > 0) return false;
    if (row.starts_quoted && body.front().starts_quoted) return true;
    if (delimiter_ == ',' || (body.size() < 8 && known_names(i) < role_.least_columns)) {
      return false;
    }
    return std::ranges::all_of(body, [&](const SampleRow& other) {
      return other.cell(0) == std::to_string(&other - body.data() + 1);
    });
  }

 private:
  SampleRows below(Index i) const { return rows_.subspan(i + 1); }

  /// A header's names are not met again among the rows.
  bool recurs(Index i) const {
    const SampleRow& row = rows_[i];
    for (Index column = 0; column < std::min<Index>(row.size(), 2); ++column) {
      const auto has_it = [&](const SampleRow& other) {
        return other.cell(0) == row.cell(column) || other.cell(1) == row.cell(column);
      };
      if (row.kind(column) == Kind::word && std::ranges::any_of(below(i), has_it)) return true;
    }
    return false;
  }

  Index known_names(Index i) const {
    const bool may_be_data = recurs(i);
    Index known = 0;
    for (Index column = 0; column < rows_[i].size(); ++column) {
      const std::string_view cell = rows_[i].cell(column);
      const bool so_is_next = !below(i).empty() && role_.knows(below(i).front().cell(column));
      const bool is_likely =
          role_.knows(cell) && std::ranges::count(cell, ' ') < 3 && !so_is_next && !may_be_data;
      known += role_.is_sure_of(cell) || is_likely ? 1 : 0;
    }
    return known;
  }

  /// Such as "Edges from source", right above a header.
  bool is_last_title(Index i) const {
    return !below(i).empty() && known_names(i + 1) > known_names(i);
  }

  /// Whether it has words over columns of numbers. One word beside numbers is a damaged row.
  bool names_numbers(Index i) const {
    Index words = 0;
    Index numbers = 0;
    for (Index column = 0; column < rows_[i].size(); ++column) {
      if (!holds_numbers(below(i), column)) continue;
      const Kind kind = rows_[i].kind(column);
      words += kind == Kind::word ? 1 : 0;
      numbers += kind == Kind::digits || kind == Kind::number ? 1 : 0;
    }
    return words > 1 || (words == 1 && numbers == 0 && !recurs(i));
  }

  bool is_prose(const SampleRow& row) const {
    const auto has_blank = [](const std::string& cell) { return cell.find(' ') < cell.size(); };
    return delimiter_ == Dialect::blanks || std::ranges::any_of(row.cells, has_blank);
  }

  bool is_title(Index i) const {
    const SampleRow& row = rows_[i];
    if (row.count(Kind::word) == 0 || recurs(i) || lacks_first_name(i)) return false;
    const auto has_several = [](const SampleRow& other) { return other.filled > 1; };
    if (row.filled == 1 && size_ > 1) return std::ranges::any_of(below(i), has_several);
    // Under a header, a row of units has words over numbers too.
    const bool is_whole_header = size_ > 1 && row.filled == size_ && has_distinct_cells(row);
    return (is_prose(row) && row.size() != size_ && row.filled != size_) ||
           (names_numbers(i) && names_numbers(i + 1) && !is_whole_header);
  }

  FirstRow counting_row(Index i) const {
    const SampleRow& row = rows_[i];
    const SampleRows body = below(i);
    const bool from_0 = row.cell(0) == "0";
    Index of_words = 0;
    for (Index column = 0; column < row.filled; ++column) {
      of_words += holds_words(body, column) ? 1 : 0;
    }
    if (from_0 && row.filled > 1 && of_words * std::ssize(body) > 1) return FirstRow::counting;
    if (!role_.is_ambiguous_count || body.empty() ||
        std::ranges::count(body, row.cells, &SampleRow::cells) > 0) {
      return FirstRow::data;
    }
    // Bare digits stand out over fractions.
    if (!any_has(body, Kind::digits)) {
      if (from_0 && (row.filled > 2 || body.size() >= 16)) return FirstRow::header;
      return from_0 || row.filled > 1 ? FirstRow::counting : FirstRow::data;
    }
    const bool is_long = body.size() >= 16 || row.filled >= 8;
    const bool is_chance = row.filled == 1 || (!from_0 && row.filled == 2);
    return !is_chance && (is_long || (from_0 && any_has(body, Kind::number))) ? FirstRow::counting
                                                                              : FirstRow::data;
  }

  SampleRows rows_;
  char delimiter_;
  const TableRole& role_;
  Index size_;
};

}  // namespace

bool fits_name(std::string_view cell, std::string_view known) {
  // Neo4j's headers give a column's role or type after a colon: user:ID(People), weight:float.
  if (const std::size_t colon = cell.find(':'); colon != std::string_view::npos) {
    const std::string type = lower_case(cell.substr(colon, cell.find('(', colon) - colon));
    if (known.starts_with(':') && type == known) return true;
    for (const char* number : {":int", ":long", ":float", ":double", ":boolean", ":string"}) {
      if (type == number && fits_name(cell.substr(0, colon), known)) return true;
    }
  }
  if (!known.ends_with('*')) return !cell.empty() && without_gaps(cell) == without_gaps(known);
  return lower_case(cell.substr(0, known.size() - 1)) == known.substr(0, known.size() - 1);
}

void TableRole::expect(const std::vector<std::string>& choices) {
  for (const std::string& choice : choices) {
    if (kind_of(choice) == Kind::word) known.push_back(lower_case(choice));
  }
}

bool TableRole::knows(std::string_view cell) const {
  return std::ranges::any_of(known, [&](const std::string& one) { return fits_name(cell, one); });
}

bool TableRole::is_sure_of(std::string_view cell) const {
  const std::string word = lower_case(cell);
  return std::ranges::count(known, word) > std::ranges::count(weak, word);
}

Heading find_heading(SampleRows rows, char delimiter, const TableRole& role,
                     std::optional<bool> has_header) {
  if (rows.empty()) return {};
  const Judge judge(rows, delimiter, role);
  const Index titles = judge.titles();
  const FirstRow stated = has_header == true ? FirstRow::header : FirstRow::data;
  return {titles, has_header ? stated : judge.first_row(titles), judge.lacks_first_name(titles)};
}

}  // namespace vicinal
