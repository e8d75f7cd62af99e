#include "vicinal/io/heading.hpp"

#include <algorithm>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr Index most_titles = 20;

bool counts_from(const SampleRow& row, Index first) {
  for (Index i = first; i < row.filled; ++i) {
    if (row.cell(i) != std::to_string(i - first)) return false;
  }
  return row.filled > 1;
}

/// Judges each row against those below it.
class Judge {
 public:
  Judge(SampleRows rows, char delimiter, const TableRole& role)
      : rows_(rows), delimiter_(delimiter), role_(role), size_(usual_size(rows, false)) {}

  Index titles() const {
    const Index last = std::min(std::ssize(rows_) - 1, most_titles);
    for (Index i = 0; i <= last && rows_[i].count(Kind::word) > 0; ++i) {
      const bool fits = rows_[i].size() == size_ || delimiter_ != Dialect::blanks;
      if (fits && known_names(i) >= std::min<Index>(2, size_) && !is_last_title(i)) return i;
      if (recurs(i) ||
          (rows_[i].filled >= size_ && size_ > 1 && !is_prose(rows_[i]) && !names_numbers(i)))
        break;
    }
    Index titles = 0;
    while (titles < last && is_title(titles)) ++titles;
    return titles;
  }

  FirstRow first_row(Index i) const {
    const SampleRow& row = rows_[i];
    if (known_names(i) >= role_.least_columns || names_numbers(i)) return FirstRow::header;
    const bool heads_index =
        row.cell(0).empty() || (row.kind(0) == Kind::word && holds_numbers(below(i), 0));
    if (heads_index && counts_from(row, 1)) return FirstRow::header;
    if (counts_from(row, 0)) return counting_row(i);
    if (row.numbers() > 0 || recurs(i)) return FirstRow::data;
    return row.cell(0).empty() ? FirstRow::header : FirstRow::words;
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
      known += role_.is_sure_of(cell) || (role_.knows(cell) && !so_is_next && !may_be_data) ? 1 : 0;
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
    return words > 1 || (words == 1 && numbers == 0);
  }

  bool is_prose(const SampleRow& row) const {
    const auto has_blank = [](const std::string& cell) { return cell.find(' ') < cell.size(); };
    return delimiter_ == Dialect::blanks || std::ranges::any_of(row.cells, has_blank);
  }

  bool is_title(Index i) const {
    const SampleRow& row = rows_[i];
    if (row.count(Kind::word) == 0 || recurs(i) || lacks_first_name(row, below(i))) return false;
    if (row.filled == 1 && size_ > 1) return true;
    return (is_prose(row) && row.size() != size_) || (names_numbers(i) && names_numbers(i + 1));
  }

  FirstRow counting_row(Index i) const {
    const Index columns = rows_[i].filled;
    Index of_words = 0;
    for (Index column = 0; column < columns; ++column)
      of_words += holds_words(below(i), column) ? 1 : 0;
    if (of_words * std::ssize(below(i)) > 1) return FirstRow::counting;
    if (!role_.doubts_counting || below(i).empty()) return FirstRow::data;
    const auto any = [&](Kind kind) {
      return std::ranges::any_of(below(i), [&](const SampleRow& row) { return row.count(kind); });
    };
    if (columns > 2 && !any(Kind::digits)) return FirstRow::header;
    return columns >= 8 || any(Kind::number) ? FirstRow::counting : FirstRow::data;
  }

  SampleRows rows_;
  char delimiter_;
  const TableRole& role_;
  Index size_;
};

}  // namespace

bool fits_name(std::string_view cell, std::string_view known) {
  if (!known.ends_with('*')) return cell.size() == known.size() && lower_case(cell) == known;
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
  const std::string name = lower_case(cell);
  return std::ranges::count(known, name) > std::ranges::count(weak, name);
}

Heading find_heading(SampleRows rows, char delimiter, const TableRole& role,
                     std::optional<bool> has_header) {
  if (rows.empty()) return {};
  const Judge judge(rows, delimiter, role);
  const Index titles = judge.titles();
  if (has_header) return {titles, *has_header ? FirstRow::header : FirstRow::data};
  return {titles, judge.first_row(titles)};
}

bool lacks_first_name(const SampleRow& header, SampleRows body) {
  return header.starts_quoted && !body.empty() && body.front().starts_quoted &&
         header.size() + 1 == body.front().size() && header.numbers() == 0;
}

}  // namespace vicinal
