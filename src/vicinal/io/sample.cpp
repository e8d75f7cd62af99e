#include "vicinal/io/sample.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr Index sample_rows = 200;

Index count_in(SampleRows rows, Index column, Kind kind) {
  return std::ranges::count(rows, kind, [&](const SampleRow& row) { return row.kind(column); });
}

Index count_numbers(SampleRows rows, Index column) {
  return count_in(rows, column, Kind::digits) + count_in(rows, column, Kind::number);
}

/// How well a delimiter divides the rows. All but `divided` count only rows of the usual size.
struct Fit {
  char delimiter;
  Index rows = 0;
  Index divided = 0;
  Index alike = 0;
  Index numbers = 0;
  Index words = 0;
  Index empty = 0;
  Index quoted = 0;
  Index decimal_rows = 0;  ///< that have commas, and only within numbers

  Fit(const TextBlock& block, Dialect dialect, char tried) : delimiter(tried) {
    dialect.delimiter = tried;
    const std::vector<SampleRow> sample = sample_of(block, dialect);
    const Index size = usual_size(sample, false);
    const auto has_comma = [](const std::string& cell) { return cell.find(',') < cell.size(); };
    for (const SampleRow& row : sample) {
      ++rows;
      divided += row.size() > 1 ? 1 : 0;
      if (row.size() != size) continue;
      ++alike;
      numbers += row.numbers();
      words += row.count(Kind::word);
      quoted += row.quoted;
      empty += std::ranges::count(row.cells, "");
      const auto commas = std::ranges::count_if(row.cells, has_comma);
      const auto is_decimal = [](const std::string& cell) { return has_decimal(cell, ','); };
      if (size > 1 && commas > 0 && commas == std::ranges::count_if(row.cells, is_decimal)) {
        ++decimal_rows;
      }
    }
  }

  bool divides(Index all_rows) const { return divided > 0 && 2 * divided >= all_rows; }
  bool has_decimal_commas() const { return 2 * decimal_rows >= divided && decimal_rows > 0; }

  bool beats(const Fit& other) const {
    // A wrong delimiter may find numbers by cutting a quoted name apart.
    if (alike >= other.alike && quoted != other.quoted) return quoted > other.quoted;
    return alike >= other.alike && numbers >= other.numbers &&
           (alike > other.alike || numbers > other.numbers || empty < other.empty);
  }
};

/// Whether the lines are such as "Neural Networks" and "Theory": their first words are no keys.
bool holds_phrases(const TextBlock& block, Dialect dialect) {
  dialect.delimiter = Dialect::blanks;
  const std::vector<SampleRow> rows = sample_of(block, dialect);
  std::set<std::string_view> firsts;
  for (const SampleRow& row : rows) firsts.insert(row.cell(0));
  if (!holds_words(rows, 0)) return false;
  return usual_size(rows, false) == 1 || 2 * firsts.size() <= rows.size() ||
         (rows.front().size() == 1 && firsts.size() < rows.size());
}

}  // namespace

Kind kind_of(std::string_view cell) {
  if (is_missing(cell)) return Kind::missing;
  if (cell.find_first_not_of("0123456789") == std::string_view::npos) return Kind::digits;
  const std::string word = lower_case(cell);
  return parse_real(cell) || has_decimal(cell, ',') || is_grouped(cell, ',') ||
                 is_grouped(cell, '.') || word == "true" || word == "false" || amount_in(cell)
             ? Kind::number
             : Kind::word;
}

bool may_spell_whole_number(std::string_view cell) {
  constexpr auto nowhere = std::string_view::npos;
  const std::size_t sign = cell.starts_with('-') ? 1 : 0;
  const std::size_t mark = cell.find_first_not_of("0123456789", sign);
  if (mark == sign || mark == nowhere || kind_of(cell) != Kind::number || amount_in(cell)) {
    return false;
  }
  return cell.find("e+") != nowhere || cell.find("E+") != nowhere || is_grouped(cell, ',') ||
         is_grouped(cell, '.') || cell.find_first_not_of('0', mark + 1) == nowhere;
}

std::vector<SampleRow> sample_of(Row row) {
  std::vector<SampleRow> rows;
  try {
    while (std::ssize(rows) < sample_rows && row.next()) {
      SampleRow& kept = rows.emplace_back(SampleRow{.filled = row.filled(),
                                                    .starts_quoted = row.is_quoted(0),
                                                    .line = row.line(),
                                                    .begin = row.begin(),
                                                    .end = row.end()});
      for (Index i = 0; i < row.size(); ++i) {
        kept.cells.emplace_back(row.field(i));
        kept.kinds.push_back(kind_of(row.field(i)));
        kept.quoted += row.is_quoted(i) ? 1 : 0;
      }
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the delimiter may be a wrong guess
  }
  return rows;
}

std::vector<SampleRow> sample_of(const TextBlock& block, const Dialect& dialect) {
  const Path nameless;
  return sample_of(Row(nameless, dialect, block));
}

Index usual_size(SampleRows rows, bool first_counts_more) {
  if (rows.empty()) return 0;
  std::map<Index, Index> counts;
  for (const SampleRow& row : rows) counts[row.size()] += 2;
  ++counts[(first_counts_more ? rows.front() : rows.back()).size()];
  return std::ranges::max_element(counts, {}, &std::pair<const Index, Index>::second)->first;
}

bool holds_numbers(SampleRows rows, Index column) {
  return count_numbers(rows, column) > count_in(rows, column, Kind::word);
}

bool holds_words(SampleRows rows, Index column) {
  return count_in(rows, column, Kind::word) > count_numbers(rows, column);
}

char find_delimiter(const TextBlock& block, Dialect dialect, bool may_be_undivided) {
  const Fit blanks(block, dialect, Dialect::blanks);
  std::vector<Fit> fits;
  Index rows = blanks.rows;
  for (const char delimiter : {';', '\t', ',', '|'}) {
    if (delimiter == ',' && dialect.decimal == Decimal::comma) continue;
    if (block.text.find(delimiter) == std::string_view::npos) continue;
    rows = std::max(rows, fits.emplace_back(block, dialect, delimiter).rows);
  }
  const Fit* best = nullptr;
  for (const Fit& fit : fits) {
    const bool is_decimal = fit.delimiter == ',' && best != nullptr && best->has_decimal_commas();
    if (fit.divides(rows) && !is_decimal && (best == nullptr || fit.beats(*best))) best = &fit;
  }
  if (best == nullptr) {
    const bool is_undivided = may_be_undivided && holds_phrases(block, dialect);
    return is_undivided ? Dialect::undivided : Dialect::blanks;
  }
  if (!blanks.divides(rows)) return best->delimiter;
  // Columns of bare numbers are often lined up with a mixture of tabs and spaces.
  if (best->delimiter == '\t' && blanks.words < blanks.numbers && blanks.beats(*best)) {
    return Dialect::blanks;
  }
  if (best->delimiter == ',' && blanks.has_decimal_commas() && blanks.alike >= best->alike) {
    return Dialect::blanks;
  }
  return best->delimiter;
}

}  // namespace vicinal
