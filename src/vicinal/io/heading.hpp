// Where a table's titles and header end, and its rows begin.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vicinal/io/sample.hpp"

namespace vicinal {

/// What a reader expects of its table.
struct TableRole {
  std::string name;  ///< as --header takes it
  /// Names of columns, in lower case. One that ends in * stands for any that starts so.
  std::vector<std::string> known = {};
  Index least_columns = 1;
  /// Whether a first row of 0, 1, 2 and so on may be the header that pandas gives by default.
  bool is_ambiguous_count = false;
  /// Known names, such as u and v, that nodes are as likely to have.
  std::vector<std::string> weak = {};

  /// Adds the names among the columns that a user chose.
  void expect(const std::vector<std::string>& choices);
  bool knows(std::string_view cell) const;
  /// Whether it is a known name in full, and no weak one.
  bool is_sure_of(std::string_view cell) const;
};

bool fits_name(std::string_view cell, std::string_view known);

enum class FirstRow : std::uint8_t {
  data,
  header,
  words,     ///< like the rows below, so that only the reader can tell which it is
  counting,  ///< 0, 1, 2 and so on, which may be either
};

struct Heading {
  Index titles = 0;  ///< rows above the first
  FirstRow first = FirstRow::data;
  bool lacks_first_name = false;  ///< as a header does that R wrote
};

/// `has_header` is what the user said.
Heading find_heading(SampleRows rows, char delimiter, const TableRole& role,
                     std::optional<bool> has_header);

}  // namespace vicinal
