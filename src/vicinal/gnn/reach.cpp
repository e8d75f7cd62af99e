#include "vicinal/gnn/reach.hpp"

#include <algorithm>
#include <atomic>

#include <fmt/format.h>

#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/topology/listed.hpp"

namespace vicinal {
namespace {

/// On fewer, the kernels that pick rows take longer to launch than the edges to sum.
constexpr Index least_pruned_edges = 1 << 18;

Index edges_into(const Csr& graph, const std::vector<NodeId>& nodes) {
  Index edges = 0;
  for (const NodeId node : nodes) edges += view_of(graph).length(node);
  return edges;
}

/// The rows of this rank that any rank's `targets` read, or are.
std::vector<NodeId> next_level(const ShardEdges& edges, const std::vector<NodeId>& targets) {
  std::vector<NodeId> columns = with_sources(edges.matrix, targets);
  if (!edges.halo) return columns;
  const HaloPlan& halo = *edges.halo;
  std::vector<std::vector<NodeId>> remote(halo.communicator().size());
  const auto first = std::ranges::lower_bound(columns, halo.own_rows());
  for (const NodeId column : std::span(first, columns.end())) {
    const RemoteRow row = halo.needed()[column - halo.own_rows()];
    remote[row.owner].push_back(row.row);
  }
  columns.erase(first, columns.end());
  for (const auto& rows : halo.communicator().all_to_all<NodeId>({remote.begin(), remote.end()})) {
    columns.insert(columns.end(), rows.begin(), rows.end());
  }
  return distinct_nodes(std::move(columns));
}

}  // namespace

std::vector<NodeId> with_sources(const Csr& graph, const std::vector<NodeId>& nodes) {
  const CsrView in = view_of(graph);
  std::vector<std::uint8_t> is_reached(graph.columns);
  const auto mark = [&](NodeId node) {
    std::atomic_ref(is_reached[node]).store(1, std::memory_order_relaxed);
  };
  parallel_for(std::ssize(nodes), 4096, [&](Index i) {
    mark(nodes[i]);
    std::ranges::for_each(std::span(in.indices + in.offsets[nodes[i]], in.length(nodes[i])), mark);
  });
  return rows_where(graph.columns, [&](Index node) { return is_reached[node] != 0; });
}

Reach::Reach(const GraphShard& graph, std::vector<NodeId> rows, std::optional<bool> prunes) {
  Communicator& ranks = graph.communicator();
  if (!prunes.value_or(are_few(ranks.sum(std::ssize(rows)), graph.all_nodes()))) return;
  const ShardEdges& edges = graph.incoming();
  const Index all_edges = graph.whole().edges();
  const auto pays = [&](const std::vector<NodeId>& targets) {
    return prunes || (all_edges >= least_pruned_edges &&
                      are_few(ranks.sum(edges_into(edges.matrix, targets)), all_edges));
  };
  hops_ = pays(rows) ? 1 : 0;
  levels_ = {std::move(rows)};
  while (hops_ > 0 && hops_ < ir::Pruning::most_hops) {
    std::vector<NodeId> next = next_level(edges, levels_.back());
    if (!pays(next)) break;
    levels_.push_back(std::move(next));
    hops_ = static_cast<int>(levels_.size());
  }
  levels_.emplace_back();
}

Tensor Reach::pick(const Tensor& rows) const {
  return hops_ ? take_rows(rows, Tensor::of(levels_.front())) : rows;
}

void Reach::bind(const ir::Pruning& pruning, const ViewShard& view, const std::string& name,
                 Bindings& bindings) const {
  const GraphShard& graph = view.data.graph;
  Context& context = graph.context();
  for (int level = 0; level < pruning.last_level(); ++level) {
    std::vector<NodeId> ids = levels_[level];
    for (NodeId& id : ids) id = static_cast<NodeId>(graph.id_of(id));
    bindings.set_ids(pruning.levels()[level], context.to_device(Tensor::of(ids)));
  }
  for (const ir::Pruning::Picker& picker : pruning.pickers()) {
    const auto make = [&] {
      const std::vector<NodeId>& from = levels_[picker.from];
      const bool is_from_all = picker.from == pruning.last_level();
      const std::vector<NodeId>& to = levels_[picker.to];
      const std::vector<NodeId> rows = is_from_all ? to : places_among(from, to);
      return local_topology(context, rows, is_from_all ? graph.nodes() : std::ssize(from),
                            all_up_to(std::ssize(rows)), std::ssize(rows));
    };
    bindings.bind(picker.graph,
                  view.planned(fmt::format("{} {} to {}", name, picker.from, picker.to), make));
  }
  for (const ir::Pruning::Block& block : pruning.blocks()) {
    const ir::GraphInfo& whole = block.whole.function->info(block.whole);
    const bool has_loops = whole.without_loops >= 0;
    const std::string key =
        fmt::format("{} block {} of {} {} {}", name, block.level,
                    has_loops ? whole.without_loops : block.whole.id, has_loops, whole.is_weighted);
    bindings.bind(block.graph, view.planned(key, [&] {
      const bool is_from_all = block.level + 1 == pruning.last_level();
      return bindings.topology(block.whole)
          ->block(levels_[block.level], is_from_all ? nullptr : &levels_[block.level + 1]);
    }));
  }
}

}  // namespace vicinal
