#include "vicinal/kernels/sample/sampler.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

/// Each row's entries by relation, and then by time. Absent if there are neither.
Tensor order_within_rows(const Csr& matrix, const SamplerOptions& options) {
  if (!options.relations && !options.times) return {};
  Tensor order = Tensor::host(DType::int64, {matrix.entries()});
  const auto key = [relations = options.relations.data<NodeId>(),
                    times = options.times.data<Index>()](Index e) {
    return std::tuple(relations != nullptr ? relations[e] : 0, times != nullptr ? times[e] : 0, e);
  };
  parallel_for(matrix.rows, 256, [&, in = view_of(matrix), all = order.data<Index>()](Index row) {
    const std::span own(all + in.offsets[row], in.length(row));
    std::iota(own.begin(), own.end(), in.offsets[row]);
    std::ranges::sort(own, {}, key);
  });
  return order;
}

Tensor in_order(const Tensor& values, const Tensor& order) {
  if (!values || !order) return values;
  Tensor sorted = Tensor::host(values.dtype(), values.shape());
  Context host(Device::cpu());
  run(host, TakeRows::between(values, order, sorted));
  return sorted;
}

Tensor end_of(const Tensor& starts) {
  return starts.slice(0, starts.size() - 1, 1);
}

Index length_of(Recording& recording, const Tensor& starts) {
  const Index room = recording.room_for(end_of(starts)).front();
  if (room <= Index{1} << 29) return room;
  throw InputError("a sample has too many edges; take fewer seeds or neighbours");
}

DrawnLists lists_of(const DrawnEdges& edges) {
  return {edges.sources.data<NodeId>(),   edges.targets.data<NodeId>(), edges.entries.data<Index>(),
          edges.relations.data<NodeId>(), edges.scales.data<float>(),   edges.shares.data<float>()};
}

DrawnEdges joined(Recording& recording, const std::vector<DrawnEdges>& hops, Index room) {
  if (hops.size() == 1) return hops.front();
  DrawnEdges all = DrawnEdges::of_each(
      [&](auto list) { return recording.vector((hops.front().*list).dtype(), room); });
  Index* starts =
      recording.hold(recording.context().zeros(DType::int64, {std::ssize(hops) + 1})).data<Index>();
  for (const DrawnEdges& hop : hops) {
    const Index own = hop.sources.size();
    room -= own;
    record(
        recording, own + 1,
        AppendDraws{lists_of(hop), hop.length.data<Index>(), own, lists_of(all), starts++, room});
  }
  return all;
}

}  // namespace

Sampler::Sampler(Context& context, const Csr& incoming, const SamplerOptions& options,
                 Budget& budget) {
  for (const auto& [values, dtype] : {std::pair(options.relations, DType::int32),
                                      {options.weights, DType::float32},
                                      {options.times, DType::int64}}) {
    if (values && (values.size() != incoming.entries() || values.dtype() != dtype)) {
      throw InputError("a sampler's relations, weights and times need a value for each edge");
    }
  }
  const auto relations = options.relations.span<const NodeId>();
  if (!relations.empty()) relation_count_ = std::ranges::max(relations) + 1;
  const auto reached = [&](const Tensor& array) {
    const Tensor near = within_reach(context, array, budget);
    return arrays_.emplace_back(near ? near : context.to_device(array));
  };
  const Tensor order = order_within_rows(incoming, options);
  draws_ = {reached(incoming.offsets).data<Index>(),
            reached(in_order(options.relations, order)).data<NodeId>(),
            reached(in_order(options.weights, order)).data<float>(),
            reached(in_order(options.times, order)).data<Index>(),
            reached(order).data<Index>(),
            options.replaces,
            options.takes_latest};
  sources_ = RowStore(context, incoming.indices, budget);
  // In the long run, a walk takes every edge as often.
  sources_.cache_first(context, budget);
}

DrawnEdges Sampler::draw(Recording& recording, const Seeds& seeds, Index first,
                         const std::vector<Index>& fanouts) const {
  if (fanouts.empty() || (fanouts.size() > 1 && std::ssize(fanouts) < relation_count_) ||
      std::ranges::min(fanouts) < all_neighbors) {
    throw InputError(
        "each hop needs a fan-out, or one for each relation; give -1 for all neighbours");
  }
  Draws draws = draws_;
  draws.fanout = fanouts.front();
  if (fanouts.size() > 1) {
    draws.fanouts =
        recording.hold(recording.context().to_device(Tensor::of(fanouts))).data<Index>();
  }
  draws.nodes = seeds.nodes.data<NodeId>() + first;
  if (seeds.roots) draws.roots = seeds.roots.data<NodeId>() + first;
  draws.root_times = seeds.times.data<Index>();
  const Index nodes = seeds.nodes.size() - first;
  const Tensor starts =
      starts_of(recording, nodes, [&](Index* counts) { return CountDraws{draws, counts}; });
  const Index room = length_of(recording, starts);
  DrawnEdges edges{.targets = recording.vector(DType::int32, room),
                   .entries = recording.vector(DType::int64, room),
                   .relations = recording.vector(DType::int32, room),
                   .scales = recording.vector(DType::float32, room),
                   .shares = recording.vector(DType::float32, room),
                   .length = end_of(starts)};
  record(recording, std::max(nodes, room),
         WriteDraws{draws, seeds.key.data<Index>(), nodes, static_cast<NodeId>(first),
                    starts.data<Index>(), room, lists_of(edges)});
  edges.sources = sources_.take(recording, edges.entries);
  return edges;
}

DrawnEdges Sampler::entries_of(Recording& recording, const Tensor& rows) const {
  return draw(recording, {rows}, 0, {all_neighbors});
}

Sample Sampler::operator()(Recording& recording, const Seeds& seeds, const Fanouts& fanouts) const {
  if ((draws_.times != nullptr) != (seeds.times && seeds.roots)) {
    throw InputError("seeds need a time if, and only if, the edges have one");
  }
  Sample sample{seeds.nodes, seeds.roots, {seeds.nodes.size()}};
  std::vector<DrawnEdges> hops;
  for (Index first = 0; const std::vector<Index>& of_hop : fanouts) {
    DrawnEdges& edges = hops.emplace_back(
        draw(recording, {sample.nodes, seeds.key, sample.roots, seeds.times}, first, of_hop));
    first = sample.nodes.size();
    edges.sources = add_nodes(recording, sample, edges.sources, edges.targets);
    sample.edge_ends.push_back(sample.edge_ends.back() + edges.sources.size());
  }
  if (hops.empty()) hops.push_back(draw(recording, seeds, seeds.nodes.size(), {0}));
  sample.edges = joined(recording, hops, sample.edge_ends.back());
  return sample;
}

Tensor add_nodes(Recording& recording, Sample& sample, const Tensor& sources,
                 const Tensor& targets) {
  const Index known = sample.nodes.size();
  const Index edges = sources.size();
  const Tensor table = recording.vector(
      DType::int32, static_cast<Index>(std::bit_ceil<std::uint64_t>(3 * (known + edges) / 2 + 1)));
  const auto words = [](const Tensor& list) {
    return reinterpret_cast<unsigned*>(list.data<NodeId>());
  };
  const MetNodes met{sample.nodes.data<NodeId>(),
                     sample.roots.data<NodeId>(),
                     known,
                     sources.data<NodeId>(),
                     targets.data<NodeId>(),
                     words(table),
                     table.size(),
                     words(recording.vector(DType::int32, edges))};
  recording.add(
      [&context = recording.context(), table] { context.fill(table.storage(), std::byte{0xff}); });
  record(recording, known + edges, ClaimSlots{met});
  const Tensor new_before =
      starts_of(recording, edges, [&](Index* marks) { return MarkNew{met, marks}; });
  const Index room = length_of(recording, new_before);
  Tensor places = recording.vector(DType::int32, edges);
  sample.nodes = recording.vector(DType::int32, known + room);
  if (sample.roots) sample.roots = recording.vector(DType::int32, known + room);
  sample.node_ends.push_back(known + room);
  record(recording, std::max(edges, known + room),
         PlaceNodes{met, edges, new_before.data<Index>(), room, places.data<NodeId>(),
                    sample.nodes.data<NodeId>(), sample.roots.data<NodeId>()});
  return places;
}

}  // namespace vicinal
