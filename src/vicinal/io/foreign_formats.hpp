// Formats that Vicinal knows by sight and does not read. Some would pass for a table.
#pragma once

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// Throws an InputError that names the format and a way to convert it, if the file is of one.
void refuse_foreign_format(const Path& path);

}  // namespace vicinal
