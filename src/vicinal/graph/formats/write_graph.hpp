// Graphs and data sets in formats that other programs read.
#pragma once

#include <cstdint>
#include <optional>

#include "vicinal/graph/dataset.hpp"

namespace vicinal {

enum class GraphFormat : std::uint8_t { csv, tsv, snap, mtx, metis, mgg, npy, parquet, arrow };

GraphFormat parse_graph_format(std::string_view name);
/// The one that a file's name asks for, if any.
std::optional<GraphFormat> format_of_name(const Path& path);

/// All that `write_graph` may write or remove.
std::vector<Path> graph_files(const Path& path, GraphFormat format);

/// What the format cannot say of the nodes goes to `names_beside` it. Throws an InputError if it
/// cannot hold the edges.
void write_graph(const Path& path, GraphFormat format, const Dataset& data);

/// Whether `write_text_dataset` may write a file of this name.
bool is_text_dataset_file(const Path& name);

/// A folder with the graph in that format, and all else as tables.
void write_text_dataset(const Path& folder, GraphFormat format, const Dataset& data);

}  // namespace vicinal
