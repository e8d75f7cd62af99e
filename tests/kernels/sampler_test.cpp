// Samples that are drawn again into the same arrays, and rows from wherever they lie.
#include "vicinal/kernels/sample/sampler.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal::test {
namespace {

std::vector<NodeId> some_nodes(Index count, Index among, int seed) {
  std::vector<NodeId> nodes(count);
  for (Index i = 0; NodeId& node : nodes) {
    node = static_cast<NodeId>(RandomKey(seed)[i++].below(among));
  }
  return nodes;
}

/// Each edge's source, target and entry, and then each node, without the padding.
std::vector<Index> contents_of(Context& context, const Sample& sample) {
  const auto nodes = values_of<NodeId>(context.download(sample.nodes));
  const auto sources = values_of<NodeId>(context.download(sample.edges.sources));
  const auto targets = values_of<NodeId>(context.download(sample.edges.targets));
  std::vector<Index> all;
  for (Index e = 0; const Index entry : values_of<Index>(context.download(sample.edges.entries))) {
    if (entry >= 0) all.insert(all.end(), {nodes.at(sources[e]), nodes.at(targets[e]), entry});
    ++e;
  }
  std::ranges::copy_if(nodes, std::back_inserter(all), [](NodeId node) { return node >= 0; });
  return all;
}

struct Drawn {
  Drawn(Context& context, const Sampler& sampler, const std::vector<Tensor>& uploads,
        const Fanouts& fanouts, const std::vector<Index>& room = {})
      : recording(context, room),
        sample(sampler(recording, {recording.upload(uploads[0]), recording.upload(uploads[1])},
                       fanouts)) {}

  Recording recording;
  Sample sample;
};

std::vector<Tensor> batch_of(Index seeds, int seed) {
  return {Tensor::of(some_nodes(seeds, 5000, seed)), Tensor::of(std::vector<Index>{seed})};
}

using Samples = OnRanks;

TEST_P(Samples, AReplayDrawsWhatTheHostDraws) {
  Context host(Device::cpu());
  const Graph graph = random_graph({.nodes = 5000, .edges = 100'000}, 1);
  for (int kind = 0; kind < 12; ++kind) {
    const SamplerOptions options{
        .relations = kind % 2 == 0 ? Tensor() : Tensor::of(some_nodes(100'000, 3, 2)),
        .replaces = kind >= 10};
    const Fanouts fanouts = kind % 4 == 1 ? Fanouts{{2, 0, 70}, {3}} : Fanouts{{100}, {3}, {2}};
    Budget all;
    const Sampler on_host(host, graph.incoming(), options, all);
    // On the device, pinned, or with the sources gathered by the host.
    Budget budget = std::array{all, Budget{0, 1 << 30}, Budget{0, 0}}.at(kind % 3);
    // The offsets, and some of the sources in a cache.
    if (kind % 3 > 0 && kind % 4 == 0) budget.on_device = 200'000;
    const Sampler sampler(context(), graph.incoming(), options, budget);
    ASSERT_EQ(sampler.residence() == Residence::device, kind % 3 == 0);
    const std::array batches{std::pair(200, 3), std::pair(50, 7), std::pair(0, 0),
                             std::pair(200, 1)};
    std::vector<std::vector<Index>> seen;
    seen.reserve(batches.size());
    for (const auto& [seeds, seed] : batches) {
      seen.push_back(Drawn(context(), sampler, batch_of(seeds, seed), fanouts).recording.room());
    }
    Drawn padded(context(), sampler, batch_of(100, 0), fanouts, room_for_more(seen));
    context().synchronize();
    for (const auto& [seeds, seed] : batches) {
      padded.recording.replay(batch_of(seeds, seed));
      EXPECT_EQ(contents_of(context(), padded.sample),
                contents_of(host, Drawn(host, on_host, batch_of(seeds, seed), fanouts).sample));
      EXPECT_TRUE(padded.recording.fits());
      EXPECT_TRUE(
          std::ranges::is_sorted(values_of<NodeId>(context().download(padded.sample.edges.targets)),
                                 {}, [](NodeId target) { return static_cast<unsigned>(target); }));
    }
  }
}

TEST_P(Samples, AListThatOutgrowsItsRoomIsNoticed) {
  Budget all;
  const Sampler sampler(context(), random_graph({.nodes = 5000, .edges = 100'000}, 1).incoming(),
                        {}, all);
  const Fanouts fanouts{{all_neighbors}, {3}};
  const std::vector<Index> room =
      Drawn(context(), sampler, batch_of(20, 0), fanouts).recording.room();
  for (std::size_t list = 2; list < room.size(); ++list) {
    std::vector<Index> less = room;
    less[list] -= 1;
    Drawn drawn(context(), sampler, batch_of(1, 0), fanouts, less);
    context().synchronize();
    for (const Index seeds : {20, 1, 30}) {
      drawn.recording.replay(batch_of(seeds, 0));
      context().synchronize();
      EXPECT_EQ(drawn.recording.fits(), seeds == 1) << list;
    }
  }
}

TEST_P(Samples, RowsAreTheSameWhereverTheyLie) {
  constexpr Index count = 3000;
  const std::vector<NodeId> ids = some_nodes(5000, count, 0);
  for (const auto& [width, dtype] : {std::pair(100, DType::float32),
                                     {7, DType::float32},
                                     {6, DType::float32},
                                     {33, DType::bfloat16},
                                     {300, DType::float16}}) {
    const Tensor values = rounded(random_matrix(count, width, 0), dtype);
    const Tensor rows = convert(values, dtype);
    const Index bytes = rows.layout().bytes();
    for (const Budget given :
         {Budget(), {0, 0}, {0, 2 * bytes}, {bytes / 3, 0}, {bytes / 3, 2 * bytes}}) {
      on_ranks(3, [&](const SharedCommunicator& ranks) {
        Context& own = ranks->context();
        Budget budget = given;
        RowStore store(own, rows, budget);
        store.cache(*ranks, budget, [](Index most) { return all_up_to(most); });
        EXPECT_EQ(store.cached_rows() > count / 3, given.on_device == bytes / 3);
        Recording recording(own, {5008});
        const Tensor taken = store.take(recording, recording.upload(Tensor::of(all_up_to(9))));
        own.synchronize();
        recording.replay({Tensor::of(ids)});
        const Tensor found = convert(own.download(taken), DType::float32);
        EXPECT_TRUE(same_bits(found.slice(0, 0, 5000), take_rows(values, Tensor::of(ids))));
        EXPECT_TRUE(same_bits(found.slice(0, 5000, 8), blank(8, width)));
      });
    }
  }
}

TEST_P(Samples, TakenRowsGetTheMaskThatDropoutGivesThem) {
  const Tensor ids = context().to_device(Tensor::of(some_nodes(700, 300, 0)));
  const Tensor step = context().to_device(Tensor::of(std::vector<Index>{3}));
  const Dropout dropout{0.3F, RandomKey(1), step.data<Index>(), ids.data<NodeId>()};
  for (const Index width : {1, 6, 7, 100, 300}) {
    for (const DType dtype : float_types) {
      const Tensor whole = context().to_device(convert(random_matrix(300, width, 0), dtype));
      Recording recording(context());
      const Tensor plain = take_rows(recording, whole, ids);
      run(context(), Pointwise{plain.view(), plain.view(), {.dropout = dropout}});
      const Tensor dropped = rows_like(recording, whole, ids);
      TakeRows op = TakeRows::between(whole, ids, dropped);
      op.dropout = dropout;
      run(context(), op);
      EXPECT_TRUE(same_bits(convert(download(dropped), DType::float32),
                            convert(download(plain), DType::float32)));
    }
  }
}

TEST_P(Samples, ATableIsUpdatedThroughItsCache) {
  const Tensor values = random_matrix(100, 5, 0);
  const Tensor table = context().across_link(Layout::padded(DType::float32, values.shape()));
  context().copy(table, values);
  const TableCache cache(context(), {table}, 1500, [](Index most) { return all_up_to(most); });
  ASSERT_GT(cache.cached_rows(), 10);
  ASSERT_LT(cache.cached_rows(), 90);
  const Tensor ids = context().to_device(Tensor::of(std::vector<NodeId>{3, 95}));
  const Tensor rows = context().zeros(DType::float32, {2, 5});
  TableRows op{table, ids, rows};
  cache.route(op);
  cache.load();
  op.copy(context(), false);
  EXPECT_TRUE(same_bits(download(rows), take_rows(values, context().download(ids))));
  context().fill(rows.storage(), std::byte{0});
  op.copy(context(), true);
  std::fill_n(values.matrix().row(95), 5, 0);
  EXPECT_TRUE(same_bits(download(table), values));
  cache.store();
  std::fill_n(values.matrix().row(3), 5, 0);
  EXPECT_TRUE(same_bits(download(table), values));
}

VICINAL_ON_CPU_AND_GPU(Samples);

}  // namespace
}  // namespace vicinal::test
