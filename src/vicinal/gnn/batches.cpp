#include "vicinal/gnn/batches.hpp"

#include <algorithm>

#include "vicinal/gnn/carrying.hpp"
#include "vicinal/gnn/link_scores.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/topology/listed.hpp"

namespace vicinal {
namespace {

using NodeList = std::vector<NodeId>;

NodeList distinct_nodes(std::initializer_list<const NodeList*> lists) {
  NodeList all;
  for (const NodeList* list : lists) all.insert(all.end(), list->begin(), list->end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

/// Each target reads the next `each` of these nodes, which are among the seeds.
void bind_picker(Bindings& bindings, ir::GraphRef graph, const NodeList& seeds, NodeList nodes,
                 Index each = 1) {
  NodeList targets(nodes.size());
  for (Index i = 0; NodeId& node : nodes) {
    node = static_cast<NodeId>(std::ranges::lower_bound(seeds, node) - seeds.begin());
    targets[i] = static_cast<NodeId>(i / each);
    ++i;
  }
  bindings.bind(graph, local_topology(bindings.context(), nodes, std::ssize(seeds), targets,
                                      std::ssize(nodes) / each));
}

Batches of_nodes(const ViewShard& view, const Objective& objective) {
  const bool has_all = view.data.graph.communicator().size() == 1;
  const Tensor& split = has_all ? view.data.split : view.view().data.split;
  const NodeList nodes = in_part(all_up_to(split.size()), split, Part::train);
  return {std::ssize(nodes),
          [nodes, &objective, labels = has_all ? view.data.labels : view.view().data.labels](
              const NodeList& items, RandomKey /*key*/) {
            NodeList seeds = take_items(nodes, items);
            std::ranges::sort(seeds);
            return SeedBatch{seeds, [&objective, own = take_rows(labels, Tensor::of(seeds))](
                                        const nn::Network& /*network*/,
                                        const nn::Training& training, Bindings& bindings) {
                               objective.bind_labels(own, training.trained.targets, bindings);
                             }};
          }};
}

Batches of_edges(const ViewShard& view, const Objective& objective) {
  const Dataset& data = view.whole();
  const NodeList edges = in_part(view.view().items, data.split, Part::train);
  return {std::ssize(edges), [edges, &data, &objective](const NodeList& items, RandomKey /*key*/) {
            const NodeList own = take_items(edges, items);
            const NodeList sources = take_items(listed_of(data).sources, own);
            const NodeList targets = take_items(listed_of(data).targets, own);
            const NodeList seeds = distinct_nodes({&sources, &targets});
            return SeedBatch{
                seeds,
                [=, &data, &objective, rows = Tensor::of(own)](
                    const nn::Network& network, const nn::Training& training, Bindings& bindings) {
                  Context& context = bindings.context();
                  bind_picker(bindings, network.to_items[0], seeds, sources);
                  bind_picker(bindings, network.to_items[1], seeds, targets);
                  bindings.set_ids(network.items, context.to_device(rows));
                  objective.bind_labels(take_rows(data.labels, rows), training.trained.targets,
                                        bindings);
                  if (!network.head_features) return;
                  bindings.bind(network.head_features,
                                to_device_as(context, take_rows(data.edge_features, rows),
                                             network.head_features.dtype()));
                }};
          }};
}

/// Each link is a query of its own, from either end that asks.
class LinkBatches {
 public:
  LinkBatches(const ViewShard& view, const nn::LinkForm& form)
      : queries_(view.whole(), in_part(view.view().items, view.whole().split, Part::train)),
        starts_(type_starts(view.whole())),
        form_(form) {
    for (NodeId query = 0; query < queries_.size(); ++query) {
      for (const NodeId answer : queries_.answers(query)) links_.emplace_back(query, answer);
    }
  }

  Index size() const { return std::ssize(links_); }

  SeedBatch operator()(const NodeList& items, RandomKey key) const {
    // The negatives of a type share a pool, since each needs its neighbours sampled too.
    const auto one_like = [&](NodeId node, RandomKey draw) {
      const auto end = std::ranges::upper_bound(starts_, node);
      return static_cast<NodeId>(
          end[-1] + key[-1][end[-1]][draw.below(std::ssize(items))].below(*end - end[-1]));
    };
    NodeList asking;
    NodeList relations;
    NodeList answers;
    NodeList negatives;
    NodeList strangers;
    for (const NodeId item : items) {
      const auto [query, answer] = links_[item];
      asking.push_back(queries_.node(query));
      relations.push_back(queries_.relation(query));
      answers.push_back(answer);
      for (Index i = 0; i < form_.negatives; ++i) {
        negatives.push_back(one_like(answer, key[item][i]));
      }
      if (form_.loss == LinkLoss::logistic) {
        strangers.push_back(one_like(asking.back(), key[item][-1]));
      }
    }
    const NodeList seeds = distinct_nodes({&asking, &answers, &negatives, &strangers});
    return {seeds, [=, each = form_.negatives](const nn::Network& network,
                                               const nn::Training& training, Bindings& bindings) {
              if (!training.links) return;
              const nn::LinkInputs& links = *training.links;
              bind_picker(bindings, network.to_items[0], seeds, seeds);
              bind_picker(bindings, links.queries, seeds, asking);
              bind_picker(bindings, links.relations, all_up_to(links.relations.sources().count),
                          relations);
              bind_picker(bindings, links.positives, seeds, answers);
              bind_picker(bindings, links.negatives, seeds, negatives, each);
              if (links.strangers) {
                bind_picker(bindings, *links.strangers, seeds,
                            strangers.empty() ? asking : strangers);
              }
            }};
  }

 private:
  Queries queries_;
  NodeList starts_;
  nn::LinkForm form_;
  std::vector<std::pair<NodeId, NodeId>> links_;
};

}  // namespace

Batches batches_of(const ViewShard& view, const Objective& objective, const Architecture& model) {
  if (model.level == Level::nodes) return of_nodes(view, objective);
  if (model.has_head()) return of_edges(view, objective);
  LinkBatches links(view, objective.form().links);
  return {links.size(), std::move(links)};
}

}  // namespace vicinal
