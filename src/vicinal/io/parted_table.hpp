// One table in many Parquet files, with the columns that folders such as month=3 stand for.
#pragma once

#include "vicinal/io/typed_table.hpp"

namespace vicinal {

/// It throws as Arrow's module does.
std::unique_ptr<TypedSource> open_parts(const ArrowModule& arrow, const Path& folder);

}  // namespace vicinal
