#include "vicinal/graph/formats/edge_array.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/together.hpp"
#include "vicinal/io/entry_pool.hpp"

namespace vicinal {
namespace {

/// The sources or the targets.
struct Ends {
  const NpyFile* file;
  Index first = 0;
  Index stride = 1;
  const char* name;
  std::shared_ptr<const StringList> strings = {};  ///< of this process's edges, where ids are names

  Index position(Index edge) const { return first + edge * stride; }
};

bool lies_in_two_rows(const NpyFile& file, std::optional<EdgeArray> stated) {
  const Shape& shape = file.shape();
  if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2)) {
    file.fail(fmt::format("its shape is {}; save edges as 2 by E or E by 2", to_string(shape)));
  }
  if (shape[0] != shape[1]) return shape[0] == 2;
  if (stated) return stated == EdgeArray::two_rows;
  if (const StringList ids = file.strings(); ids[1] == ids[2]) return true;
  file.fail(
      "a 2 by 2 array can be read two ways; add --edge-array 2xE if its first row holds the "
      "sources, or --edge-array Ex2 if that is an edge");
}

class ArrayReader {
 public:
  ArrayReader(const EdgeArrays& arrays, const Reading& reading)
      : arrays_(arrays),
        options_(reading.options),
        holders_(reading.holders),
        count_(arrays.ends.size() / (arrays.targets ? 1 : 2)),
        own_(holders_.part().of(count_)),
        sources_{.file = &arrays.ends, .name = "source"},
        targets_{.file = arrays.targets ? &*arrays.targets : &arrays.ends, .name = "target"} {
    if (!arrays.targets) {
      const bool in_rows =
          lies_in_two_rows(arrays.ends, options_.edge_array ? options_.edge_array : arrays.shape);
      targets_.first = in_rows ? count_ : 1;
      sources_.stride = targets_.stride = in_rows ? 1 : 2;
    }
    for (const auto* array : {&arrays.targets, &arrays.weights}) {
      if (!*array || (*array)->size() == count_) continue;
      (*array)->fail(fmt::format("it has {} values for {} edges; give each edge one",
                                 (*array)->size(), count_));
    }
  }

  Entries read(Nodes& nodes) {
    const bool is_text = sources_.file->holds_strings() || targets_.file->holds_strings();
    if (!nodes.count) {
      count_nodes(nodes, is_text);
      nodes.is_open = true;
    }
    // Beside a list of names, numbers are places in it.
    const bool by_name = is_text || (nodes.names && nodes.order != Nodes::Order::listed);
    if (by_name) read_strings();
    const Nodes known = by_name ? nodes : Nodes{nodes.count, nodes.first};

    Entries edges{nodes.count.value_or(0), nodes.count.value_or(0)};
    const auto fill = [&](Index begin, Index end, EntryBuffer& buffer) {
      for (Index e = own_.first + begin; e < own_.first + end; ++e) {
        const NodeId source = node_at(known, sources_, e);
        const NodeId target = node_at(known, targets_, e);
        buffer.add(source, target, arrays_.weights ? weight_at(*arrays_.weights, e) : 1);
      }
    };
    read_together(holders_, [&] { edges.gather(own_.size(), arrays_.weights.has_value(), fill); });
    return edges;
  }

 private:
  void count_nodes(Nodes& nodes, bool is_text) {
    if (!is_text && options_.ids != Ids::names) {
      Index highest = 0;
      read_together(holders_, [&] { highest = highest_id(); });
      highest = holders_->max(highest);
      if (options_.ids || !are_scattered(highest, count_)) {
        nodes.count =
            std::clamp<Index>(std::min(highest, most_nodes) + 1 - nodes.first, 0, most_nodes);
        return;
      }
    }
    read_strings();
    NameIndex names;
    for (Index e = 0; e < own_.size(); ++e) {
      for (const Ends* ends : {&sources_, &targets_}) {
        const std::string_view name = (*ends->strings)[e];
        if (!name.empty()) names.add(name);
      }
    }
    std::vector<NodeId> numbers;
    nodes = nodes_called(merge_names(holders_, std::move(names), numbers), Nodes::Order::made_up);
  }

  Index highest_id() const {
    Index highest = -1;
    std::mutex raising;
    for (const Ends* ends : {&sources_, &targets_}) {
      parallel_attempts(own_.size(), 1 << 17, [&](Index begin, Index end) {
        Index most = -1;
        for (Index e = begin; e < end; ++e) {
          const Index position = ends->position(own_.first + e);
          most = std::max(most, ends->file->real(position) >= most_nodes
                                    ? most_nodes
                                    : ends->file->whole(position));
        }
        const std::scoped_lock lock(raising);
        highest = std::max(highest, most);
      });
    }
    return highest;
  }

  void read_strings() {
    if (sources_.strings) return;
    read_together(holders_, [&] {
      for (Ends* ends : {&sources_, &targets_}) {
        ends->strings = std::make_shared<const StringList>(
            ends->file->strings(ends->position(own_.first), own_.size(), ends->stride));
      }
    });
  }

  NodeId node_at(const Nodes& nodes, const Ends& ends, Index edge) const {
    const Index position = ends.position(edge);
    const auto node = ends.strings ? row_of(nodes, (*ends.strings)[edge - own_.first])
                                   : row_of(nodes, ends.file->whole(position));
    if (node) return *node;
    const std::string id = ends.strings ? std::string((*ends.strings)[edge - own_.first])
                                        : std::to_string(ends.file->whole(position));
    ends.file->fail(id_complaint(nodes, fmt::format("the {} of edge {}", ends.name, edge), id));
  }

  float weight_at(const NpyFile& weights, Index edge) const {
    const auto weight = static_cast<float>(weights.real(edge));
    if (std::isfinite(weight) || (std::isinf(weight) && options_.allows_infinite_weights)) {
      return weight;
    }
    weights.fail(fmt::format("the weight of edge {} is {}; use finite numbers", edge, weight));
  }

  const EdgeArrays& arrays_;
  const ReadOptions& options_;
  const Holders& holders_;
  Index count_;
  ItemRange own_;
  Ends sources_;
  Ends targets_;
};

}  // namespace

Graph read_edge_arrays(const EdgeArrays& arrays, Reading& reading) {
  Entries edges = ArrayReader(arrays, reading).read(reading.nodes);
  if (reading.lists_edges) reading.listed = concatenate(reading.holders, edges);
  Graph graph(std::move(edges), reading.options.direction, reading.holders);
  if (graph.edges() > 0) reading.saw_ids(arrays.ends.path(), has_edge(graph, 0));
  return graph;
}

void write_edge_array(OutputFile& file, const Graph& graph, Index first) {
  const auto write = [&](const Tensor& rows) {
    if (first == 0) return file.write(rows);
    const Tensor ids = Tensor::host(DType::int32, rows.shape());
    std::ranges::transform(rows.span<const NodeId>(), ids.data<NodeId>(),
                           [&](NodeId row) { return static_cast<NodeId>(first + row); });
    file.write(ids);
  };
  write_npy_header(file, DType::int32, {2, graph.edges()});
  write(graph.incoming().indices);
  write(entry_rows(graph.incoming()));
}

}  // namespace vicinal
