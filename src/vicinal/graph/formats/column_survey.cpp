#include "vicinal/graph/formats/column_survey.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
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

/// Of some rows, or of all so far. Each spelling is looked at once, while there are few.
class ColumnTally {
 public:
  void add(const Row& row, Index column, bool has_many) {
    ++found_.rows;
    const std::string_view cell = row.field(column);
    if (cell.empty()) return;
    ++found_.filled;
    const Index digits = row.digits(column);
    const bool is_plain = digits >= 0 && (cell[0] != '0' || cell.size() == 1);
    const std::uint64_t hash = is_plain ? RandomKey(digits).bits() : hash_of_cell(cell);
    found_.hash += RandomKey(hash)[row.line()].bits();
    if (const auto whole = is_plain ? digits : whole_number_in(cell)) add_whole(*whole, *whole, 1);
    if (has_many) {
      hashes_.push_back(hash);
      return is_plain ? count_digits() : examine(cell, 1);
    }
    // Text that turns out to be no category may be of any length and in any encoding.
    std::string spare;
    count(row.unquoted(column, spare).substr(0, most_name_bytes), 1, hash);
  }

  void add(const ColumnTally& more) {
    found_.rows += more.found_.rows;
    found_.filled += more.found_.filled;
    found_.numbers += more.found_.numbers;
    found_.measures += more.found_.measures;
    found_.missing += more.found_.missing;
    found_.hash += more.found_.hash;
    found_.dates.add(more.found_.dates);
    for (const std::string& unit : more.found_.units) add_unit(unit);
    if (more.wholes_ > 0) add_whole(more.least_, more.most_, more.wholes_);
    rises_ = rises_ && more.rises_;
    for (Index i = 0; i < more.spellings_.size(); ++i) {
      count(more.spellings_.names()[i], more.counts_[i].first, more.counts_[i].second);
    }
    if (hashes_.size() + more.hashes_.size() > hashes_.capacity()) {
      require_host_bytes(32 * std::ssize(hashes_));
    }
    hashes_.insert(hashes_.end(), more.hashes_.begin(), more.hashes_.end());
  }

  bool has_many() const { return spellings_.size() > most_spellings; }

  ColumnSurvey finish(const StringList& ids) && {
    for (Index i = 0; i < spellings_.size(); ++i) {
      examine(spellings_.names()[i], counts_[i].first);
      hashes_.push_back(counts_[i].second);
      if (!has_many()) add_category(std::string(spellings_.names()[i]), counts_[i].first);
    }
    found_.has_all_categories = !has_many();
    if (wholes_ == found_.rows && wholes_ > 0 && rises_) {
      found_.distinct = found_.rows;
    } else {
      std::ranges::sort(hashes_);
      hashes_.erase(std::ranges::unique(hashes_).begin(), hashes_.end());
      found_.distinct = std::ssize(hashes_);
    }
    count_known(ids);
    if (found_.rows > 0 && found_.is_distinct() && wholes_ == found_.rows) {
      if (least_ >= 0 && most_ - least_ == found_.rows - 1) found_.counts_from = least_;
      found_.is_in_order = found_.counts_from && rises_;
    }
    return std::move(found_);
  }

 private:
  void count(std::string_view spelling, Index times, std::uint64_t hash) {
    const NodeId place = spellings_.add(spelling);
    if (place == std::ssize(counts_)) counts_.emplace_back(0, hash);
    counts_[place].first += times;
  }

  void add_whole(Index least, Index most, Index count) {
    rises_ = rises_ && (wholes_ == 0 || least > most_);
    least_ = std::min(least_, least);
    most_ = std::max(most_, most);
    wholes_ += count;
  }

  void add_unit(std::string_view unit) {
    if (!unit.empty() && std::ranges::count(found_.units, unit) == 0) {
      found_.units.emplace_back(unit);
    }
  }

  void add_category(const std::string& spelling, Index count) {
    auto& kept = found_.categories.try_emplace(category_key(spelling), spelling, 0).first->second;
    kept = {std::min(kept.first, spelling), kept.second + count};
  }

  void count_digits() {
    ++found_.measures;
    ++found_.numbers;
  }

  void examine(std::string_view cell, Index times) {
    if (cell.empty()) return;
    found_.measures += looks_measured(cell) ? times : 0;
    DateEvidence dates;
    dates.add(cell);
    found_.dates.add({times * dates.day_first, times * dates.month_first, times * dates.ambiguous});
    if (dates.dates() > 0) return;
    if (const auto amount = amount_in(cell)) add_unit(amount->unit);
    const Kind kind = kind_of(cell);
    found_.numbers += kind == Kind::word ? 0 : times;
    found_.missing += kind == Kind::missing ? times : 0;
  }

  void count_known(const StringList& ids) {
    std::vector<std::uint64_t> wanted(ids.size());
    for (Index i = 0; i < ids.size(); ++i) wanted[i] = hash_of_cell(ids[i]);
    std::ranges::sort(wanted);
    for (const std::uint64_t hash : wanted.empty() ? wanted : hashes_) {
      found_.known_ids += std::ssize(std::ranges::equal_range(wanted, hash));
    }
  }

  ColumnSurvey found_;
  NameIndex spellings_;
  std::vector<std::pair<Index, std::uint64_t>> counts_;  ///< of each of those, with its hash
  std::vector<std::uint64_t> hashes_;                    ///< of the other cells
  Index wholes_ = 0;
  Index least_ = std::numeric_limits<Index>::max();
  Index most_ = std::numeric_limits<Index>::min();
  bool rises_ = true;
};

}  // namespace

std::vector<std::string> ColumnSurvey::commonest() const {
  std::vector<std::pair<Index, std::string>> keys;
  keys.reserve(categories.size());
  for (const auto& [key, category] : categories) keys.emplace_back(-category.second, key);
  std::ranges::sort(keys);
  keys.resize(std::min<std::size_t>(keys.size(), most_categories));
  std::ranges::sort(keys, {}, &std::pair<Index, std::string>::second);
  std::vector<std::string> spellings;
  spellings.reserve(keys.size());
  for (const auto& [count, key] : keys) spellings.push_back(categories.at(key).first);
  return spellings;
}

std::map<Index, ColumnSurvey> survey_columns(Table table, const std::vector<Index>& columns,
                                             const StringList& ids) {
  std::vector<ColumnTally> all(columns.size());
  std::vector<std::atomic<bool>> have_many(columns.size());
  const bool starts_with_numbers = holds_numbers(table.sample(), 0);
  table.each_block(columns, [&](Row& row) -> Commit {
    std::vector<ColumnTally> block(columns.size());
    while (row.next()) {
      if (is_row_of_totals(row, starts_with_numbers)) continue;
      for (std::size_t i = 0; i < columns.size(); ++i) block[i].add(row, columns[i], have_many[i]);
    }
    return [&, block = std::move(block)] {
      for (std::size_t i = 0; i < all.size(); ++i) {
        all[i].add(block[i]);
        have_many[i] = all[i].has_many();
      }
    };
  });
  std::vector<ColumnSurvey> finished(all.size());
  parallel_attempts(std::ssize(all), 1,
                    [&](Index i, Index /*end*/) { finished[i] = std::move(all[i]).finish(ids); });
  std::map<Index, ColumnSurvey> surveys;
  for (std::size_t i = 0; i < all.size(); ++i) surveys[columns[i]] = std::move(finished[i]);
  return surveys;
}

}  // namespace vicinal
