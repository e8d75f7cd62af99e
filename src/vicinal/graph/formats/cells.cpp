#include "vicinal/graph/formats/cells.hpp"

#include <cmath>

#include <fmt/format.h>

#include "vicinal/graph/encoders.hpp"
#include "vicinal/io/cell.hpp"

namespace vicinal {

void CellCounts::add(const CellCounts& more) {
  if (unknown == 0) std::tie(line, stranger) = std::tie(more.line, more.stranger);
  gaps += more.gaps;
  known += more.known;
  unknown += more.unknown;
}

CellReader::CellReader(std::vector<FeatureColumn> columns, Cells cells, std::string_view what)
    : columns_(std::move(columns)), cells_(cells) {
  for (const FeatureColumn& column : columns_) {
    width_ += column.values();
    const bool is_named = cells == Cells::features && !column.name.empty();
    whats_.emplace_back(is_named ? "the feature " + column.describe() : what);
    auto& places = places_.emplace_back();
    for (const std::string& category : column.categories) {
      places.emplace(category_key(category), std::ssize(places));
    }
  }
}

CellReader::Block CellReader::new_block() const {
  Block block{.counts = std::vector<CellCounts>(columns_.size())};
  block.spellings.resize(columns_.size());
  return block;
}

void CellReader::add(const Row& row, Block& block) const {
  block.values.resize(block.values.size() + width_);
  float* to = block.values.data() + block.values.size() - width_;
  for (std::size_t i = 0; i < columns_.size(); to += columns_[i++].values()) {
    const FeatureColumn& column = columns_[i];
    if (cells_ == Cells::words) {
      std::string spare;
      block.words.push_back(row.text(column.place, whats_[i], spare));
      *to = static_cast<float>(row.number(column.place).value_or(NAN));
    } else if (!column.categories.empty()) {
      if (const Index place = category_in(row, i, block); place >= 0) to[place] = 1;
    } else if (!read_values(row, i, to)) {
      std::fill_n(to, column.values(), NAN);
      ++block.counts[i].gaps;
    }
  }
}

Index CellReader::category_in(const Row& row, std::size_t i, Block& block) const {
  const std::string_view cell = row.field(columns_[i].place);
  if (cell.empty()) return -1;
  auto& [spellings, places] = block.spellings[i];
  const NodeId spelling = spellings.add(cell);
  if (spelling == std::ssize(places)) {
    std::string spare;
    const auto found =
        places_[i].find(category_key(row.text(columns_[i].place, "the category", spare)));
    places.push_back(found == places_[i].end() ? -1 : found->second);
  }
  CellCounts& counts = block.counts[i];
  if (places[spelling] >= 0) {
    ++counts.known;
  } else if (!is_missing(cell) && counts.unknown++ == 0) {
    counts.line = row.line();
    counts.stranger = cell;
  }
  return places[spelling];
}

bool CellReader::is_gap(const Row& row, std::size_t i) const {
  const Index place = columns_[i].place;
  const bool may_lack =
      cells_ == Cells::numbers || (cells_ == Cells::features && place < row.size());
  return may_lack && is_missing(row.field(place));
}

bool CellReader::read_values(const Row& row, std::size_t i, float* to) const {
  const FeatureColumn& column = columns_[i];
  if (column.is_date) {
    auto seconds = row.time(column.place, column.date_order);
    if (!seconds && column.has_serials) {
      seconds = time_of_serial(row.number(column.place).value_or(NAN));
    }
    if (seconds) encode_date(*seconds, to);
    if (seconds || is_gap(row, i)) return seconds.has_value();
    row.reject(column.place, whats_[i],
               "a date such as 2020-04-30, or name it in --date-columns if it counts days");
  }
  if (column.values() > 1) {
    const auto numbers = row.vector(column.place).value_or(std::vector<float>());
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (std::ssize(numbers) == column.values() && std::ranges::all_of(numbers, is_finite)) {
      return std::ranges::copy(numbers, to), true;
    }
    if (is_gap(row, i)) return false;
    row.reject(column.place, whats_[i],
               fmt::format("{} finite numbers, as in the others", column.values()));
  }
  *to = static_cast<float>(row.number(column.place).value_or(NAN));
  if (std::isfinite(*to)) return true;
  if (is_gap(row, i)) return false;
  const auto answer = parse_answer(row.field(column.place));
  *to = answer ? static_cast<float>(*answer) : row.real(column.place, whats_[i]);
  return true;
}

}  // namespace vicinal
