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

NodeList seeds_of(std::initializer_list<const NodeList*> lists) {
  NodeList all;
  for (const NodeList* list : lists) all.insert(all.end(), list->begin(), list->end());
  return distinct_nodes(std::move(all));
}

Lists labelled(const Objective& objective, const Tensor& all, const NodeList& rows) {
  const auto [labels, weights] = objective.targets_for(take_rows(all, Tensor::of(rows)));
  Lists lists{{"labels", labels}, {"split", Tensor::of(std::vector(rows.size(), Part::train))}};
  if (weights) lists["weights"] = weights;
  return lists;
}

void bind_labels(const Lists& lists, const nn::Network& /*network*/, const nn::Training& training,
                 BoundSample& sample) {
  const ir::Targets& targets = training.trained.targets;
  sample.bindings().bind(targets.labels, lists.at("labels"));
  sample.bindings().bind(targets.split, lists.at("split"));
  if (targets.weights) sample.bindings().bind(targets.weights, lists.at("weights"));
}

Batches of_nodes(const ViewShard& view, const Objective& objective) {
  const bool has_all = view.data.graph.communicator().size() == 1;
  const NodeList nodes =
      rows_up_to(has_all ? view.data.split : view.view().data.split, Part::train);
  return {std::ssize(nodes),
          [nodes, &objective, labels = has_all ? view.data.labels : view.view().data.labels](
              const NodeList& items, RandomKey /*key*/) {
            const NodeList seeds = take_items(nodes, items);
            Lists lists = labelled(objective, labels, seeds);
            lists["seeds"] = Tensor::of(seeds);
            return lists;
          },
          bind_labels};
}

void bind_edges(const Lists& lists, const nn::Network& network, const nn::Training& training,
                BoundSample& sample) {
  const Index seeds = lists.at("seeds").size();
  const Tensor& items = lists.at("items");
  sample.bind_picker(network.to_items[0], seeds, lists.at("sources"), items.size());
  sample.bind_picker(network.to_items[1], seeds, lists.at("targets"), items.size());
  sample.bindings().set_ids(network.items, items);
  bind_labels(lists, network, training, sample);
  if (network.head_features) sample.bindings().bind(network.head_features, lists.at("features"));
}

Batches of_edges(const ViewShard& view, const Objective& objective, bool has_features,
                 DType dtype) {
  const Dataset& data = view.whole();
  const NodeList edges = in_part(view.view().items, data.split, Part::train);
  return {std::ssize(edges),
          [=, &data, &objective](const NodeList& items, RandomKey /*key*/) {
            const NodeList own = take_items(edges, items);
            const NodeList sources = take_items(listed_of(data).sources, own);
            const NodeList targets = take_items(listed_of(data).targets, own);
            const NodeList seeds = seeds_of({&sources, &targets});
            Lists lists = labelled(objective, data.labels, own);
            lists.insert({{"seeds", Tensor::of(seeds)},
                          {"items", Tensor::of(own)},
                          {"sources", Tensor::of(places_among(seeds, sources))},
                          {"targets", Tensor::of(places_among(seeds, targets))}});
            if (has_features) {
              lists["features"] =
                  convert(edge_features_of(data).of_rows(lists["items"]).dense(), dtype);
            }
            return lists;
          },
          bind_edges};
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

  Lists operator()(const NodeList& items, RandomKey key) const {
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
    const NodeList seeds = seeds_of({&asking, &answers, &negatives, &strangers});
    return {{"seeds", Tensor::of(seeds)},
            {"asking", Tensor::of(places_among(seeds, asking))},
            {"relations", Tensor::of(relations)},
            {"answers", Tensor::of(places_among(seeds, answers))},
            {"negatives", Tensor::of(places_among(seeds, negatives))},
            {"strangers", Tensor::of(places_among(seeds, strangers))}};
  }

 private:
  Queries queries_;
  NodeList starts_;
  nn::LinkForm form_;
  std::vector<std::pair<NodeId, NodeId>> links_;
};

void bind_links(const Lists& lists, ir::GraphRef to_items, const nn::LinkInputs& links,
                Index negatives, BoundSample& sample) {
  const Index seeds = lists.at("seeds").size();
  const Index queries = lists.at("asking").size();
  const NodeList all = all_up_to(seeds);
  Bindings& bindings = sample.bindings();
  bindings.bind(to_items, local_topology(bindings.context(), all, seeds, all, seeds));
  sample.bind_picker(links.queries, seeds, lists.at("asking"), queries);
  sample.bind_picker(links.relations, links.relations.sources().count, lists.at("relations"),
                     queries);
  sample.bind_picker(links.positives, seeds, lists.at("answers"), queries);
  sample.bind_picker(links.negatives, seeds, lists.at("negatives"), queries, negatives);
  if (links.strangers) sample.bind_picker(*links.strangers, seeds, lists.at("strangers"), queries);
}

}  // namespace

Batches batches_of(const ViewShard& view, const Objective& objective, const Architecture& model,
                   DType dtype) {
  if (model.level == Level::nodes) return of_nodes(view, objective);
  if (model.has_head()) return of_edges(view, objective, model.head_features > 0, dtype);
  const nn::LinkForm& form = objective.form().links;
  LinkBatches links(view, form);
  return {links.size(), std::move(links),
          [each = form.negatives](const Lists& lists, const nn::Network& network,
                                  const nn::Training& training, BoundSample& sample) {
            if (training.links) {
              bind_links(lists, network.to_items[0], *training.links, each, sample);
            }
          }};
}

}  // namespace vicinal
