// What is slow to make, and is kept between runs.
#pragma once

#include <functional>
#include <string>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// Empty if the user has no home.
Path cache_folder();

/// What `make` gave for this key, now or in an earlier run. The cache may be emptied, damaged or
/// read-only: then it is only made again.
std::string cached(const std::string& key, const std::function<std::string()>& make);

}  // namespace vicinal
