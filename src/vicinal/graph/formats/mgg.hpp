// MGG's binary CSR: NAME_beg_pos.bin, NAME_csr.bin and NAME_weight.bin, without headers.
#pragma once

#include <array>
#include <functional>

#include "vicinal/graph/graph.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

inline constexpr std::string_view mgg_ending = "_beg_pos.bin";

/// Whether this is the first of the three, which stands for all.
bool is_mgg_file(const Path& path);
std::array<Path, 3> mgg_files(const Path& path);

/// An empty file beside them, which says that their weights count. MGG's own tools write weights
/// that do not.
Path weights_mark_of(const Path& path);

/// Row i lists the sources that are summed into i.
Graph read_mgg(const Path& path, bool with_weights, const Holders& holders);

/// The weights must be whole. Without any they are written as ones. `before_commit` runs once all
/// three are on the disk.
void write_mgg(const Path& path, const Graph& graph, const std::function<void()>& before_commit);

}  // namespace vicinal
