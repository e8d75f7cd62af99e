#include "vicinal/graph/formats/column_survey.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/schema.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// 3.0 is 3, and 03 is not.
std::optional<Index> whole_number_in(std::string_view cell) {
  if (cell.size() > 1 && cell[0] == '0' && is_digit(cell[1])) return std::nullopt;
  if (cell.ends_with(",0")) cell.remove_suffix(2);
  return parse_integer(cell);
}

std::uint64_t hash_of_cell(std::string_view cell) {
  const auto number = whole_number_in(cell);
  return number ? RandomKey(*number).bits() : std::hash<std::string_view>()(unguarded(cell));
}

bool looks_measured(std::string_view cell) {
  const bool ends_with_year = cell.size() > 5 && cell[cell.size() - 5] == ' ' &&
                              std::ranges::all_of(cell.substr(cell.size() - 4), is_digit);
  return ends_with_year || is_digit(cell[cell.size() > 1 && cell[0] == '-' ? 1 : 0]);
}

/// Of some rows, or of all so far.
struct ColumnTally {
  ColumnSurvey found;
  std::vector<std::uint64_t> hashes;
  std::vector<Index> wholes;

  void add_category(const std::string& key, const std::string& spelling) {
    if (std::ssize(found.categories) > most_categories) return;
    std::string& kept = found.categories.try_emplace(key, spelling).first->second;
    kept = std::min(kept, spelling);
  }

  void add_unit(std::string_view unit) {
    if (!unit.empty() && std::ranges::count(found.units, unit) == 0) found.units.emplace_back(unit);
  }

  void add(const Row& row, Index column) {
    ++found.rows;
    const std::string_view cell = row.field(column);
    if (cell.empty()) return;
    hashes.push_back(hash_of_cell(cell));
    found.measures += looks_measured(cell) ? 1 : 0;
    if (const auto number = whole_number_in(cell)) {
      wholes.push_back(*number);
    } else if (const auto amount = amount_in(cell)) {
      add_unit(amount->unit);
    }
    found.numbers += kind_of(cell) == Kind::word ? 0 : 1;
    if (std::ssize(found.categories) > most_categories) return;
    // Text that turns out to be no category may be of any length and in any encoding.
    std::string spare;
    const std::string text(row.unquoted(column, spare).substr(0, most_name_bytes));
    add_category(category_key(text), text);
  }

  void add(const ColumnTally& more) {
    found.rows += more.found.rows;
    found.numbers += more.found.numbers;
    found.measures += more.found.measures;
    for (const auto& [key, spelling] : more.found.categories) add_category(key, spelling);
    for (const std::string& unit : more.found.units) add_unit(unit);
    if (hashes.size() + more.hashes.size() > hashes.capacity()) {
      require_host_bytes(32 * std::ssize(hashes));
    }
    hashes.insert(hashes.end(), more.hashes.begin(), more.hashes.end());
    wholes.insert(wholes.end(), more.wholes.begin(), more.wholes.end());
  }

  ColumnSurvey finish(const StringList& ids) && {
    found.filled = std::ssize(hashes);
    for (const std::uint64_t hash : hashes) found.hash = RandomKey(found.hash ^ hash).bits();
    std::ranges::sort(hashes);
    hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
    found.distinct = std::ssize(hashes);
    for (Index i = 0; i < ids.size(); ++i) {
      found.known_ids += std::ranges::binary_search(hashes, hash_of_cell(ids[i])) ? 1 : 0;
    }
    if (found.rows > 0 && found.is_distinct() && std::ssize(wholes) == found.rows) {
      const auto [least, most] = std::ranges::minmax(wholes);
      if (least >= 0 && most - least == found.rows - 1) found.counts_from = least;
      found.is_in_order = found.counts_from && std::ranges::is_sorted(wholes);
    }
    return std::move(found);
  }
};

}  // namespace

std::map<Index, ColumnSurvey> survey_columns(Table table, const std::vector<Index>& columns,
                                             const StringList& ids) {
  std::vector<ColumnTally> all(columns.size());
  const bool starts_with_numbers = holds_numbers(table.sample(), 0);
  table.each_block([&](Row& row) -> Commit {
    std::vector<ColumnTally> block(columns.size());
    while (row.next()) {
      if (is_row_of_totals(row, starts_with_numbers)) continue;
      for (std::size_t i = 0; i < columns.size(); ++i) block[i].add(row, columns[i]);
    }
    return [&all, block = std::move(block)] {
      for (std::size_t i = 0; i < all.size(); ++i) all[i].add(block[i]);
    };
  });
  std::map<Index, ColumnSurvey> surveys;
  for (std::size_t i = 0; i < all.size(); ++i) surveys[columns[i]] = std::move(all[i]).finish(ids);
  return surveys;
}

}  // namespace vicinal
