// Stands in for NVSHMEM's module, and fails on rank 1 as $FAULT says.
#include <cstdlib>
#include <string_view>
#include <thread>

#include "vicinal/comm/modules.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

/// Brings the rows by messages.
class FaultyWindow final : public Window {
 public:
  FaultyWindow(Communicator& communicator, std::string_view fault)
      : communicator_(&communicator), fault_(fault) {}

  PeerRows open(ConstMatrix mine, WindowSize /*size*/) override {
    const Index each = mine.rows * mine.stride;
    const std::vector<float> rows =
        communicator_->all_gather(std::vector(mine.data, mine.data + each));
    if (fault_ != "stale" || rows.size() != all_.size()) all_ = rows;
    if (fault_ == "corrupts" && mine.rows > 1) all_.back() += 1;
    if (fault_ == "drops") std::fill_n(all_.begin(), mine.stride, 0);
    PeerRows peers{.stride = mine.stride};
    for (int peer = 0; peer < communicator_->size(); ++peer) {
      peers.bases.at(peer) = &all_[peer * each];
    }
    return peers;
  }
  void close() override {}
  std::vector<std::shared_ptr<std::byte>> share(Index /*bytes*/) override { return {}; }

 private:
  Communicator* communicator_;
  std::string_view fault_;
  std::vector<float> all_;
};

std::unique_ptr<Window> open(Communicator& communicator, const Timeout& /*timeout*/,
                             NvshmemOptions /*options*/) {
  const char* given = std::getenv("FAULT");
  const std::string_view fault = given != nullptr && communicator.rank() == 1 ? given : "";
  if (fault == "exits") std::_Exit(255);
  if (fault == "throws") throw Error("it did not start");
  if (fault == "hangs") std::this_thread::sleep_for(std::chrono::hours(1));
  return std::make_unique<FaultyWindow>(communicator, fault);
}

}  // namespace
}  // namespace vicinal

extern "C" const vicinal::OpenNvshmem vicinal_open = vicinal::open;
