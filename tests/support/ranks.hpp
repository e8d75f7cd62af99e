#pragma once

#include "tests/support/devices.hpp"
#include "vicinal/comm/job.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/shard.hpp"

namespace vicinal::test {

class OnRanks : public OnDevice {
 protected:
  /// Runs `body` on thread ranks of this test's kind of device.
  void on_ranks(int ranks, const RankBody& body) {
    Job({.device = context().device().kind, .ranks = ranks, .timeout = {.seconds = 120}}).run(body);
  }

  void on_shards(const Graph& graph, int ranks,
                 const std::function<void(const GraphShard&)>& body) {
    const Partition partition = cut_little(graph, ranks);
    on_ranks(ranks, [&](const SharedCommunicator& communicator) {
      body({communicator, graph, partition});
    });
  }
};

}  // namespace vicinal::test
