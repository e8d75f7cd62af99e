#include "vicinal/graph/read_mgg.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>

#include "vicinal/graph/node_ids.hpp"

namespace vicinal {
namespace {

constexpr std::string_view offsets_ending = "_beg_pos.bin";

Path sibling(const Path& path, std::string_view ending) {
  std::string name = path.string();
  return name.replace(name.size() - offsets_ending.size(), offsets_ending.size(), ending);
}

template <class T>
Tensor mapped(const MappedFile& file) {
  return {file.storage(),
          Layout::contiguous(dtype_of<T>(), {file.storage().bytes / Index{sizeof(T)}})};
}

Tensor read_offsets(const MappedFile& file) {
  Tensor offsets = mapped<Index>(file);
  const auto values = offsets.span<const Index>();
  if (file.storage().bytes % 8 != 0 || values.empty() || values.front() != 0 ||
      !std::ranges::is_sorted(values) || offsets.size() > std::numeric_limits<NodeId>::max()) {
    file.fail("it must hold an int64 for each node and one more, rising from 0; write it again");
  }
  return offsets;
}

Tensor read_sources(const MappedFile& file, Index nodes, Index edges) {
  if (file.storage().bytes % 8 != 0 || file.storage().bytes / 8 != edges) {
    file.fail(
        fmt::format("it has {} bytes, but must hold an int64 for each of {} edges; write it again",
                    file.storage().bytes, edges));
  }
  const NodeIds ids(nodes);
  Tensor sources = Tensor::host(DType::int32, {edges});
  auto* narrow = sources.data<NodeId>();
  const Tensor wide = mapped<Index>(file);
  for (Index e = 0; const Index id : wide.span<const Index>()) {
    if (!ids.allows(id)) file.fail(ids.complaint(fmt::format("the source of edge {}", e), id));
    narrow[e++] = static_cast<NodeId>(id);
  }
  return sources;
}

Tensor read_weights(const MappedFile& file, Index edges) {
  Tensor weights = Tensor::host(DType::float32, {edges});
  const auto convert = [&](auto whole) {
    const Tensor stored = mapped<decltype(whole)>(file);
    std::ranges::transform(stored.span<decltype(whole)>(), weights.data<float>(),
                           [](auto weight) { return static_cast<float>(weight); });
  };
  if (file.storage().bytes == 4 * edges) {
    convert(std::int32_t{});
  } else if (file.storage().bytes == 8 * edges) {
    convert(Index{});
  } else {
    file.fail(fmt::format(
        "it has {} bytes, but must hold an int32 or int64 for each of {} edges; write it again",
        file.storage().bytes, edges));
  }
  return weights;
}

}  // namespace

bool is_mgg_file(const Path& path) {
  return path.string().ends_with(offsets_ending);
}

Graph read_mgg(const Path& path, const GraphFileOptions& options) {
  Csr matrix{.offsets = read_offsets(MappedFile(path))};
  matrix.rows = matrix.columns = matrix.offsets.size() - 1;
  require_nodes(path, matrix.rows, options.nodes);
  const Index edges = matrix.offsets.span<const Index>().back();
  matrix.indices = read_sources(MappedFile(sibling(path, "_csr.bin")), matrix.rows, edges);
  if (options.mgg_weights) {
    matrix.values = read_weights(MappedFile(sibling(path, "_weight.bin")), edges);
  }
  return Graph(matrix).in_direction(options.direction);
}

}  // namespace vicinal
