#pragma once

#include <string>

#include "vicinal/profile/profile.hpp"

namespace vicinal::profiling {

/// The hierarchical roofline as SVG. A row has a dot for each level of memory, all at one height,
/// and each dot's `data-row` is that row's place.
std::string draw_roofline(const Profile& profile);

}  // namespace vicinal::profiling
