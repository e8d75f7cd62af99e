// One table in many Parquet files, with the columns that folders such as month=3 stand for.
#pragma once

#include "vicinal/io/typed_table.hpp"

namespace vicinal {

/// Throws an InputError if such folders have taken a table's rows out of their order.
void require_row_order(const Path& path, std::string_view way_out);

/// It throws as Arrow's module does.
std::unique_ptr<TypedSource> open_parts(const ArrowModule& arrow, const Path& folder);

}  // namespace vicinal
