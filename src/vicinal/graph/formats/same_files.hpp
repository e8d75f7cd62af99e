#pragma once

#include "vicinal/graph/formats/files.hpp"

namespace vicinal {

/// Each holder may read a part of a copy of its own. Throws an InputError unless those are alike.
void require_same_files(const Holders& holders, const DatasetFiles& files);
/// The same of further files of the graph.
void require_same_files(const Holders& holders, const std::vector<Path>& paths);

}  // namespace vicinal
