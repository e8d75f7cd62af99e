#include "vicinal/io/matrix_market.hpp"

#include <cstdint>
#include <limits>
#include <string>

#include <fmt/format.h>

#include "vicinal/io/line_reader.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

enum class Symmetry : std::uint8_t { general, symmetric, skew };

struct Banner {
  bool array = false;
  bool pattern = false;
  Symmetry symmetry = Symmetry::general;
};

Banner read_banner(LineReader& reader) {
  while (reader.next_line() && trim(reader.line()).empty()) {
  }
  reader.split(LineReader::blanks);
  const auto word = [&](Index i) { return lower_case(reader.field(i)); };
  if (word(0) != "%%matrixmarket" || word(1) != "matrix") {
    reader.file().fail("it does not start with '%%MatrixMarket matrix'; restore that line");
  }
  Banner banner{.array = word(2) == "array", .pattern = word(3) == "pattern"};
  if (!banner.array && word(2) != "coordinate") {
    reader.fail(fmt::format("the layout is {}; write coordinate or array", quote(word(2))));
  }
  const bool numbers = word(3) == "real" || word(3) == "double" || word(3) == "integer";
  if (!numbers && (!banner.pattern || banner.array)) {
    reader.fail(fmt::format("{} entries cannot be read; use real or integer", quote(word(3))));
  }
  if (word(4) == "symmetric") {
    banner.symmetry = Symmetry::symmetric;
  } else if (word(4) == "skew-symmetric" && numbers) {
    banner.symmetry = Symmetry::skew;
  } else if (word(4) != "general") {
    reader.fail(fmt::format("the symmetry is {}; write general or symmetric", quote(word(4))));
  }
  return banner;
}

class Parser {
 public:
  explicit Parser(const Path& path) : reader_(path), banner_(read_banner(reader_)) {}

  MarketMatrix parse() && {
    if (!reader_.next_content()) reader_.file().fail("it ends before its sizes; write it again");
    split_into(banner_.array ? 2 : 3);
    constexpr Index largest = std::numeric_limits<NodeId>::max();
    matrix_.rows = bounded(0, "the row count", 0, largest);
    matrix_.columns = bounded(1, "the column count", 0, largest);
    if (banner_.symmetry != Symmetry::general && matrix_.rows != matrix_.columns) {
      reader_.fail("a symmetric matrix must be square; correct the sizes or write general");
    }
    if (banner_.array) {
      read_array();
    } else {
      read_coordinates();
    }
    if (reader_.next_content()) {
      reader_.fail(fmt::format("this is more than the {} entries declared; correct the size line",
                               declared_));
    }
    return std::move(matrix_);
  }

 private:
  void read_coordinates() {
    declared_ = bounded(2, "the entry count", 0, std::numeric_limits<Index>::max());
    for (Index entry = 0; entry < declared_; ++entry) {
      next_entry(entry, banner_.pattern ? 2 : 3);
      const Index row = bounded(0, "the row", 1, matrix_.rows) - 1;
      const Index column = bounded(1, "the column", 1, matrix_.columns) - 1;
      add(row, column, banner_.pattern ? 1 : reader_.finite(2, "the value"));
    }
  }

  // Column by column; of a symmetric matrix only the lower triangle.
  void read_array() {
    const bool general = banner_.symmetry == Symmetry::general;
    const Index below = banner_.symmetry == Symmetry::skew ? 1 : 0;
    const Index side = matrix_.rows - below;
    declared_ = general ? matrix_.rows * matrix_.columns : side * (side + 1) / 2;
    for (Index column = 0, entry = 0; entry < declared_; ++column) {
      for (Index row = general ? 0 : column + below; row < matrix_.rows; ++row) {
        next_entry(entry++, 1);
        if (const float value = reader_.finite(0, "the value"); value != 0) add(row, column, value);
      }
    }
  }

  void next_entry(Index entry, Index fields) {
    if (!reader_.next_content()) {
      reader_.file().fail(fmt::format(
          "it declares {} entries but holds {}; restore the rest or correct the size line",
          declared_, entry));
    }
    split_into(fields);
  }

  void split_into(Index fields) {
    reader_.split(LineReader::blanks);
    if (reader_.field_count() != fields) {
      reader_.fail(fmt::format("{} is not {} separated by spaces; correct the line",
                               quote(reader_.line()),
                               fields == 1 ? "1 number" : fmt::format("{} numbers", fields)));
    }
  }

  Index bounded(Index field, std::string_view what, Index low, Index high) const {
    const Index number = reader_.integer(field, what);
    if (number < low || number > high) {
      reader_.fail(fmt::format("{} is {}, out of range; use {} to {}", what, number, low, high));
    }
    return number;
  }

  void add(Index row, Index column, float value) {
    const auto push = [&](Index i, Index j, float entry) {
      matrix_.row_ids.push_back(static_cast<NodeId>(i));
      matrix_.column_ids.push_back(static_cast<NodeId>(j));
      if (!banner_.pattern) matrix_.values.push_back(entry);
    };
    push(row, column, value);
    if (banner_.symmetry != Symmetry::general && row != column) {
      push(column, row, banner_.symmetry == Symmetry::skew ? -value : value);
    }
  }

  LineReader reader_;
  Banner banner_;
  MarketMatrix matrix_;
  Index declared_ = 0;
};

}  // namespace

MarketMatrix read_matrix_market(const Path& path) {
  return Parser(path).parse();
}

}  // namespace vicinal
