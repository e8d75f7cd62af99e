#pragma once

#include <string>
#include <string_view>

#include "vicinal/profile/profile.hpp"

namespace vicinal::profiling {

/// docs/profiling.md lists the keys.
std::string to_json(const Ceilings& ceilings);
std::string to_json(const Profile& profile);
/// Throws unless `to_json` made the text from ceilings.
Amounts parse_rates(std::string_view json);

/// For another process of the same job.
std::string pack(const Findings& findings);
Findings unpack(std::string_view packed);

/// In quotes.
std::string json_string(std::string_view text);

}  // namespace vicinal::profiling
