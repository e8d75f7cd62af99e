#include "vicinal/graph/labels.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include "vicinal/core/random.hpp"
#include "vicinal/graph/node_ids.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/table.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

template <class T>
Tensor filled(Index count, T value) {
  Tensor tensor = Tensor::host(dtype_of<T>(), {count});
  std::ranges::fill(tensor.span<T>(), value);
  return tensor;
}

[[noreturn]] void fail_count(const Path& path, Index found, Index nodes) {
  fail_in(path, fmt::format("it has {} rows for {} nodes; give every node one row", found, nodes));
}

Tensor read_node_array(const Path& path, Index nodes, DType dtype) {
  const NpyFile file(path);
  const Shape& shape = file.shape();
  if (shape.size() != 1 && (shape.size() != 2 || shape[1] != 1)) {
    file.fail(fmt::format("its shape is {}; save one number for each node", to_string(shape)));
  }
  if (shape[0] != nodes) fail_count(path, shape[0], nodes);
  return file.read(dtype).reshape({nodes});
}

/// Calls `take(node, row, column)` for each row of a table of nodes and their values, or of values
/// alone, in node order. `names` are what the values' column may be called.
template <class Take>
void read_node_table(const Path& path, Index nodes, std::initializer_list<std::string_view> names,
                     const Take& take) {
  Table table(path);
  if (table.columns() == 0) fail_in(path, "the file is empty; fill it or remove it");
  auto key = table.find({"node", "node_id", "id"});
  auto value = table.find(names);
  if (table.columns() == 2) {
    if (!key) key = 1 - value.value_or(1);
    value = 1 - *key;
  } else if (table.columns() == 1 && !key) {
    value = 0;
  } else if (!key || !value) {
    table.row().fail(fmt::format("it is not clear what the columns hold; use the header node,{}",
                                 *names.begin()));
  }

  const NodeIds ids(nodes);
  std::vector<bool> seen(nodes);
  Index rows = 0;
  for (; table.next(); ++rows) {
    const Index node = key ? ids.read(table.row(), *key, "the node") : rows;
    if (node >= nodes) continue;
    if (seen[node]) table.row().fail(fmt::format("node {} is listed again; list it once", node));
    seen[node] = true;
    take(node, table.row(), *value);
  }
  if (!key && rows != nodes) fail_count(path, rows, nodes);
}

bool is_label(Index label) {
  return label >= unlabelled && label < max_classes;
}

std::string label_complaint(Index node, Index label) {
  return fmt::format(
      "the label of node {} is {}; number the classes from 0 to {}, or use -1 for none", node,
      label, max_classes - 1);
}

Part parse_part(const LineReader& row, Index column) {
  const std::string word = lower_case(row.field(column));
  if (word == "train" || word == "training") return Part::train;
  if (word == "valid" || word == "val" || word == "validation") return Part::valid;
  if (word == "test" || word == "testing") return Part::test;
  if (word.empty() || word == "none") return Part::none;
  row.fail(fmt::format("the split is {}; write train, valid or test", quote(row.field(column))));
}

}  // namespace

Tensor read_labels(const Path& path, Index nodes) {
  if (extension_of(path) == ".npy") {
    Tensor labels = read_node_array(path, nodes, DType::int32);
    for (Index node = 0; const Index label : labels.span<const std::int32_t>()) {
      if (!is_label(label)) fail_in(path, label_complaint(node, label));
      ++node;
    }
    return labels;
  }
  Tensor labels = filled(nodes, unlabelled);
  read_node_table(path, nodes, {"label", "labels", "class", "y"},
                  [&](Index node, const LineReader& row, Index column) {
                    if (row.field(column).empty()) return;
                    const Index label = row.integer(column, "the label");
                    if (!is_label(label)) row.fail(label_complaint(node, label));
                    labels.data<std::int32_t>()[node] = static_cast<std::int32_t>(label);
                  });
  return labels;
}

Tensor read_split(const Path& path, const Tensor& labels) {
  const Index nodes = labels.size();
  Tensor split;
  if (extension_of(path) == ".npy") {
    if (NpyFile(path).holds_booleans()) {
      fail_in(
          path,
          "a mask does not say which part is which; use 0 for train, 1 for valid and 2 for test");
    }
    split = read_node_array(path, nodes, DType::int8);
  } else {
    split = filled(nodes, Part::none);
    read_node_table(path, nodes, {"split", "part", "set"},
                    [&](Index node, const LineReader& row, Index column) {
                      split.data<Part>()[node] = parse_part(row, column);
                    });
  }
  const auto classes = labels.span<const std::int32_t>();
  for (Index node = 0; const Part part : split.span<const Part>()) {
    if (part < Part::none || part > Part::test) {
      fail_in(path, fmt::format("node {} has {}; use 0 for train, 1 for valid, 2 for test or -1",
                                node, static_cast<int>(part)));
    }
    if (part != Part::none && classes[node] == unlabelled) {
      fail_in(path,
              fmt::format("node {} has no label; label it or take it out of the split", node));
    }
    ++node;
  }
  return split;
}

Tensor stratified_split(const Tensor& labels, std::uint64_t seed) {
  const RandomKey key = random_key(seed, RandomUse::split);
  std::vector<std::tuple<std::int32_t, std::uint32_t, NodeId>> shuffled;
  for (NodeId node = 0; const std::int32_t label : labels.span<const std::int32_t>()) {
    if (label != unlabelled) shuffled.emplace_back(label, key.word(node), node);
    ++node;
  }
  std::ranges::sort(shuffled);

  // Starting each class afresh gives even the rarest one a training node.
  constexpr std::array deal{Part::train, Part::valid, Part::test, Part::train, Part::train};
  Tensor split = filled(labels.size(), Part::none);
  std::int32_t dealing = unlabelled;
  std::size_t turn = 0;
  for (const auto& [label, rank, node] : shuffled) {
    if (label != dealing) turn = 0;
    dealing = label;
    split.data<Part>()[node] = deal[turn++ % deal.size()];
  }
  return split;
}

Index count_part(const Tensor& split, Part part) {
  return std::ranges::count(split.span<const Part>(), part);
}

}  // namespace vicinal
