#pragma once

#include "tests/support/devices.hpp"
#include "vicinal/comm/job.hpp"

namespace vicinal::test {

class OnRanks : public OnDevice {
 protected:
  /// Runs `body` on thread ranks of this test's kind of device.
  void on_ranks(int ranks, const RankBody& body) {
    Job({.device = context().device().kind, .ranks = ranks, .patience = {.seconds = 120}})
        .run(body);
  }
};

}  // namespace vicinal::test
