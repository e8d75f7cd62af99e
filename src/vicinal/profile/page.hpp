#pragma once

#include <string>

#include "vicinal/profile/profile.hpp"

namespace vicinal::profiling {

/// One HTML page that needs no other file.
std::string to_html(const Profile& profile);

}  // namespace vicinal::profiling
