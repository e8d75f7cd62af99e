// MGG's binary CSR: NAME_beg_pos.bin, NAME_csr.bin and NAME_weight.bin, without headers.
#pragma once

#include "vicinal/graph/read_graph.hpp"

namespace vicinal {

bool is_mgg_file(const Path& path);

/// `path` is the first of the three. Row i lists the sources that are summed into i.
Graph read_mgg(const Path& path, const GraphFileOptions& options);

}  // namespace vicinal
