#include "vicinal/graph/formats/mgg.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/parts.hpp"
#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {
namespace {

/// By its name alone, since bare numbers may start like gzip.
MappedFile open(const Path& path) {
  return is_named_gzip(path) ? unpacked(path) : MappedFile(path);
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
      !std::ranges::is_sorted(values) || offsets.size() > most_nodes) {
    file.fail("it must hold an int64 for each node and one more, rising from 0; write it again");
  }
  return offsets;
}

Tensor read_sources(const MappedFile& file, Index nodes, Index edges, ItemRange own) {
  if (file.storage().bytes % 8 != 0 || file.storage().bytes / 8 != edges) {
    file.fail(
        fmt::format("it has {} bytes, but must hold an int64 for each of {} edges; write it again",
                    file.storage().bytes, edges));
  }
  Tensor sources = Tensor::host(DType::int32, {own.size()});
  const Tensor wide = mapped<Index>(file);
  parallel_attempts(
      own.size(), 1 << 18,
      [&, to = sources.data<NodeId>(), from = wide.data<Index>()](Index begin, Index end) {
        for (Index e = own.first + begin; e < own.first + end; ++e) {
          if (from[e] < 0 || from[e] >= nodes) {
            file.fail(fmt::format("the source of edge {} is {}, out of range; use 0 to {}", e,
                                  from[e], nodes - 1));
          }
          to[e - own.first] = static_cast<NodeId>(from[e]);
        }
      });
  return sources;
}

Tensor read_weights(const MappedFile& file, Index edges, ItemRange own) {
  Tensor weights = Tensor::host(DType::float32, {own.size()});
  const auto convert = [&](auto whole) {
    const Tensor stored = mapped<decltype(whole)>(file);
    std::ranges::transform(stored.span<decltype(whole)>().subspan(own.first, own.size()),
                           weights.data<float>(),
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

template <class T>
void write_as(OutputFile& file, Index count, const auto& value) {
  constexpr Index block = 1 << 16;
  for (Index first = 0; first < count; first += block) {
    std::vector<T> values(std::min(block, count - first));
    for (Index i = first; T& one : values) one = static_cast<T>(value(i++));
    file.write({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }
}

}  // namespace

bool is_mgg_file(const Path& path) {
  return (is_named_gzip(path) ? path.stem() : path).string().ends_with(mgg_ending);
}

std::array<Path, 3> mgg_files(const Path& path) {
  const auto sibling = [&](std::string_view ending) {
    std::string name = path.string();
    return name.replace(name.rfind(mgg_ending), mgg_ending.size(), ending);
  };
  return {path, sibling("_csr.bin"), sibling("_weight.bin")};
}

Path weights_mark_of(const Path& path) {
  return path.string() + ".weighted";
}

Graph read_mgg(const Path& path, bool with_weights, const Holders& holders) {
  const auto [offsets, sources, weights] = mgg_files(path);
  Csr matrix{.offsets = read_offsets(open(offsets))};
  matrix.rows = matrix.columns = matrix.offsets.size() - 1;
  const Index edges = matrix.offsets.span<const Index>().back();
  const ItemRange own = entries_in_part(matrix.offsets, holders.part());
  matrix.offsets = offsets_within(matrix.offsets, own);
  matrix.indices = read_sources(open(sources), matrix.rows, edges, own);
  if (with_weights) matrix.values = read_weights(open(weights), edges, own);
  return Graph(matrix, holders);
}

void write_mgg(const Path& path, const Graph& graph, const std::function<void()>& before_commit) {
  const auto names = mgg_files(path);
  OutputFile offsets(names[0]);
  OutputFile sources(names[1]);
  OutputFile weights(names[2]);
  const CsrView rows = view_of(graph.incoming());
  offsets.write(graph.incoming().offsets);
  write_as<Index>(sources, graph.edges(), [&](Index e) { return rows.indices[e]; });
  write_as<std::int32_t>(weights, graph.edges(), [&](Index e) { return rows.value(e); });
  for (OutputFile* file : {&weights, &sources, &offsets}) file->finish();
  before_commit();
  // The first goes first and comes last, so that it never stands beside another graph's files.
  std::filesystem::remove(path);
  for (OutputFile* file : {&weights, &sources, &offsets}) file->commit();
}

}  // namespace vicinal
