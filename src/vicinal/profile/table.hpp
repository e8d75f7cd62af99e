// A profile as text.
#pragma once

#include <string>
#include <vector>

#include "vicinal/profile/profile.hpp"

namespace vicinal::profiling {

struct TableCell {
  std::string text;
  double order = 0;  ///< what a column of numbers is sorted by
};

struct TableColumn {
  std::string heading;
  bool holds_numbers;
  std::vector<TableCell> cells = {};  ///< one for each row of the profile
};

/// Short enough for a terminal or a legend.
std::string shortened(std::string_view text);

/// The columns that the terminal and the page both show.
std::vector<TableColumn> table_columns(const Profile& profile);

/// A sentence on how long each rank waited in all, or nothing if none did.
std::string describe_waits(const Profile& profile);

/// For a terminal.
std::string to_text(const Ceilings& ceilings);
std::string to_text(const Profile& profile);

}  // namespace vicinal::profiling
