#include "vicinal/graph/formats/same_files.hpp"

#include <algorithm>
#include <fstream>

#include "vicinal/graph/formats/mgg.hpp"
#include "vicinal/graph/shard.hpp"

namespace vicinal {
namespace {

/// Of a folder's files, so many are looked into.
constexpr Index most_opened = 16;

std::vector<Path> files_of(const Source& source) {
  std::vector<Path> paths{source.path};
  if (is_mgg_file(source.path)) {
    std::ranges::copy(mgg_files(source.path), std::back_inserter(paths));
  }
  if (is_folder(source.path) || is_parted_table(source.path)) {
    for (const Path& path : std::filesystem::recursive_directory_iterator(source.path)) {
      const bool is_read = source.manifest && is_folder(source.path)
                               ? is_stored_file(path.filename())
                               : !path.filename().string().starts_with('.');
      if (is_read) paths.push_back(path);
    }
  }
  std::erase_if(paths, [](const Path& path) { return !std::filesystem::is_regular_file(path); });
  std::ranges::sort(paths);
  return paths;
}

void require_same_source(Communicator& processes, std::string_view what, const Source& source) {
  const std::vector<Path> paths = files_of(source);
  std::vector<Index> sizes(paths.size());
  std::ranges::transform(paths, sizes.begin(), size_of_file);
  processes.require_same(what, Tensor::of(sizes));
  for (Index i = 0; i < std::ssize(paths); i += ceil_div(std::ssize(paths), most_opened)) {
    std::ifstream file(paths[i], std::ios::binary);
    require_alike(processes, what, sizes[i], [&](Index at, std::span<char> block) {
      file.seekg(at).read(block.data(), std::ssize(block));
    });
  }
}

}  // namespace

void require_same_files(const Holders& holders, const DatasetFiles& files) {
  if (!holders.are_several()) return;
  require_same_source(*holders, "the labels", files.labels);
  require_same_source(*holders, "the split", files.split);
  require_same_source(*holders, "the nodes' names", files.names);
  require_same_source(*holders, "the features", files.features);
  require_same_source(*holders, "the graph", files.edges);
  require_same_source(*holders, "the edge features", files.edge_features);
  require_same_source(*holders, "the labels", {files.graphs});
  require_same_files(holders, files.node_tables);
  require_same_files(holders, files.edge_tables);
}

void require_same_files(const Holders& holders, const std::vector<Path>& paths) {
  if (!holders.are_several()) return;
  holders->require_same("the number of its files", std::to_string(paths.size()));
  for (const Path& path : paths) require_same_source(*holders, "the graph", {path});
}

}  // namespace vicinal
