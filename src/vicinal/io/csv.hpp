// Writing tables as text.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// Users' text as a field that reads back the same under any delimiter. What a spreadsheet would
/// take for a formula, or a reader of ids for a whole number, is guarded by an apostrophe.
std::string csv_field(std::string_view text);

/// Without that apostrophe.
std::string_view unguarded(std::string_view text);

/// Has `write(i, text)` append the lines for each i under `count`, on all threads. `size` is about
/// how many fields each gives.
void write_lines(OutputFile& file, Index count, Index size,
                 const std::function<void(Index, std::string&)>& write);

}  // namespace vicinal
