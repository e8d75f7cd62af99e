#pragma once

#include <map>

#include "vicinal/gnn/views.hpp"
#include "vicinal/kernels/topology/topology.hpp"
#include "vicinal/nn/network.hpp"
#include "vicinal/runtime/bindings.hpp"

namespace vicinal {

/// One rank's part of a view. It keeps what it plans, for the next model. The ranks of a job make
/// all calls together.
class ViewShard {
 public:
  /// Of a whole graph without types, with labels on its nodes.
  explicit ViewShard(DatasetShard shard) : data(std::move(shard)) {}
  /// The first two must outlive this.
  ViewShard(const Dataset& whole, const View& view, GraphShard graph);

  /// Its labels and its split are those of this rank's nodes, or else of `items`.
  DatasetShard data;
  std::vector<NodeId> items;  ///< this rank's of the view's edges or graphs

  /// Scales and sorts the view's features, as this rank's own have been.
  std::function<Features(const Features&)> prepare;

  bool has_later_nodes() const {
    return view_ != nullptr && view_->cut < HUGE_VAL && !whole_->times.empty();
  }
  /// Binds which nodes are present, of this rank or of the whole graph, and gives how many of the
  /// whole graph's are.
  Index bind_present(const nn::Network& network, bool of_whole_graph, Bindings& bindings) const;
  /// Of each entry of the whole graph's matrix; empty without types.
  const std::vector<NodeId>& relations() const;
  bool trains() const { return view_ == nullptr || view_->trains; }
  bool scores() const { return view_ == nullptr || view_->scores; }
  // These two throw an Error if it was made without them.
  const Dataset& whole() const;
  const View& view() const;

  struct BindOptions {
    bool reads_weights;
    TopologyOptions topology;
    bool has_gradients;
  };
  /// All of the network's graphs and constants, but for the nodes' features.
  void bind(const nn::Network& network, Bindings& bindings, const BindOptions& options) const;
  /// Those of some listed edges, if the network reads any.
  void bind_head_features(const nn::Network& network, const std::vector<NodeId>& edges,
                          Bindings& bindings) const;

  using Plan = std::shared_ptr<const Topology>;
  /// What `make` gave when that key first came.
  Plan planned(const std::string& key, const std::function<Plan()>& make) const;
  void forget_plans() const { plans_->clear(); }

 private:
  void bind_graph(const nn::Network::RelationInputs& inputs, const std::string& key,
                  const std::function<GraphShard()>& graph,
                  const std::optional<Features>& edge_features, Bindings& bindings,
                  const BindOptions& options) const;
  void bind_relations(const nn::Network& network, Bindings& bindings,
                      const BindOptions& options) const;
  void bind_pairs(const nn::Network& network, Bindings& bindings) const;
  void bind_types(const nn::Network& network, Bindings& bindings) const;
  void bind_items(const nn::Network& network, Bindings& bindings) const;

  const Dataset* whole_ = nullptr;
  const View* view_ = nullptr;
  Index first_item_ = 0;  ///< among the view's
  std::shared_ptr<std::map<std::string, Plan>> plans_ =
      std::make_shared<std::map<std::string, Plan>>();
};

}  // namespace vicinal
