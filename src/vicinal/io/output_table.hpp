// Writing a table in the format that its name asks for.
#pragma once

#include "vicinal/io/output_file.hpp"
#include "vicinal/io/typed_table.hpp"

namespace vicinal {

/// By the extension, which is the file's own unless given: as Parquet, as Arrow (.arrow or
/// .feather), with tabs (.tsv), or else as CSV. It commits the file.
void write_table(OutputFile& file, Index rows, const std::vector<OutputColumn>& columns,
                 std::string_view extension = {});

/// Throws an Error, before any work, if this build cannot write a table of that name.
void require_table_writer(const Path& path);

/// A column for each of a host matrix's.
std::vector<OutputColumn> columns_of(const Tensor& matrix, const std::vector<std::string>& names);

/// NAME_0, NAME_1 and so on.
std::vector<std::string> numbered(std::string_view name, Index count);

}  // namespace vicinal
