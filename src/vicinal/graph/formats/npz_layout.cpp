#include "vicinal/graph/formats/npz_layout.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/formats/edge_array.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/together.hpp"

namespace vicinal {
namespace {

using Keys = NpzFile::Keys;
using Words = std::initializer_list<std::string_view>;

constexpr Keys edge_keys = "edge_index edges edge_list edge";
constexpr Keys source_keys = "src source sources senders";
constexpr Keys target_keys = "dst target targets receivers";
constexpr Keys weight_keys = "edge_weight edge_weights weights weight";
constexpr Keys edge_feature_keys = "edge_attr edge_features edge_feat edge_feats";
constexpr Keys adjacency_patterns = "adj_* adj_matrix.* adj.* adjacency_* *";
constexpr Keys count_keys = "num_nodes num_nodes_list n_nodes";

constexpr Keys feature_keys =
    "node_features node_feat node_feats features feature feats feat x attr_matrix node_attr";
constexpr Keys feature_patterns = "attr_* attr_matrix.* features_* feature_* feat_*";
constexpr Keys label_keys = "node_labels node_label labels label y";
constexpr Keys label_patterns = "labels_* label_* labels.*";

/// Such as train_mask, val_masks and idx_test.
std::optional<std::string> member_key(const NpzFile& file, Words parts) {
  for (const std::string_view part : parts) {
    for (const char* form : {"{}_mask", "{}_masks", "{}_idx", "idx_{}", "{}_index", "{}_indices",
                             "{}_nodes", "mask_{}", "{}_ids", "{}"}) {
      std::string key = fmt::format(fmt::runtime(form), part);
      if (file.has(key)) return key;
    }
  }
  return std::nullopt;
}

/// Some authors call the labels so, and others the edges' ends.
bool has_labels_as_target(const NpzFile& file) {
  return file.has("target") && !file.has(source_keys);
}

NodeArray node_array(const NpzFile& file, Keys keys, Keys patterns, std::string_view what,
                     FilePart part) {
  if (auto array = file.find(keys)) return *array;
  if (auto matrix = file.find_sparse(patterns, false, part)) return *matrix;
  if (auto matrix = file.find_sparse("*", false, part)) return *matrix;
  if (auto array = file.only_array()) return *array;
  file.fail_missing(what, what);
}

void count_stated_nodes(const NpzFile& file, Nodes& nodes) {
  const auto count = file.find(count_keys);
  if (!count) return;
  if (count->size() != 1 || count->whole(0) < 0) {
    count->fail("it must be the node count of one graph; Vicinal reads one graph at a time");
  }
  count_rows(nodes, file.path(), count->whole(0), "nodes");
}

}  // namespace

bool has_features(const NpzFile& file) {
  return file.has(feature_keys) || file.has_sparse(feature_patterns);
}

std::optional<NpyFile> edge_features_in(const NpzFile& file) {
  return file.find(edge_feature_keys);
}

bool has_labels(const NpzFile& file) {
  return file.has(label_keys) || file.has_sparse(label_patterns) || has_labels_as_target(file);
}

bool has_split(const NpzFile& file) {
  return file.has("split") || member_key(file, {"train"});
}

bool lists_pairs_once(const NpzFile& file) {
  return file.has("edges") && file.has("node_features") && file.has("node_labels");
}

Graph graph_in(const NpzFile& file, Reading& reading) {
  const ReadOptions& options = reading.options;
  count_stated_nodes(file, reading.nodes);
  // Arrays that come with their features index those.
  if (file.has("edge_index") || has_features(file)) reading.knows_first_id = true;
  if (auto ends = file.find(edge_keys)) {
    const auto shape = file.has("edge_index") ? std::optional(EdgeArray::two_rows) : std::nullopt;
    return read_edge_arrays({*ends, {}, file.find(weight_keys), shape}, reading);
  }
  if (auto sources = file.has(target_keys) ? file.find(source_keys) : std::nullopt) {
    return read_edge_arrays({*sources, file.find(target_keys), file.find(weight_keys)}, reading);
  }
  std::optional<Entries> matrix;
  read_together(reading.holders, [&] {
    matrix = file.find_sparse(adjacency_patterns, options.allows_infinite_weights,
                              reading.holders.part());
  });
  if (matrix) {
    reading.knows_first_id = true;
    return graph_of_matrix(file.path(), *std::move(matrix), reading);
  }
  if (auto ends = file.only_array()) return read_edge_arrays({*ends}, reading);
  file.fail_missing("graph", "edge_index");
}

NodeArray features_in(const NpzFile& file, FilePart part) {
  return node_array(file, feature_keys, feature_patterns, "features", part);
}

NodeArray labels_in(const NpzFile& file, FilePart part) {
  if (!file.has(label_keys) && has_labels_as_target(file)) {
    return node_array(file, "target", "", "labels", part);
  }
  return node_array(file, label_keys, label_patterns, "labels", part);
}

std::optional<NpyFile> parts_in(const NpzFile& file) {
  if (member_key(file, {"train"})) return std::nullopt;
  if (auto parts = file.find("split")) return parts;
  if (auto parts = file.only_array()) return parts;
  file.fail_missing("split", "train_mask");
}

std::array<std::optional<NpyFile>, 3> members_in(const NpzFile& file) {
  const auto members = [&](Words parts) {
    const auto key = member_key(file, parts);
    return key ? file.find(*key) : std::nullopt;
  };
  return {members({"train"}), members({"val", "valid", "validation"}), members({"test"})};
}

Graph graph_of_matrix(const Path& path, Entries matrix, Reading& reading) {
  if (matrix.rows != matrix.columns) {
    fail_in(path, fmt::format("the matrix is {} by {}; a graph needs a square one", matrix.rows,
                              matrix.columns));
  }
  count_rows(reading.nodes, path, matrix.rows, "nodes");
  return {std::move(matrix), reading.options.direction, reading.holders};
}

}  // namespace vicinal
