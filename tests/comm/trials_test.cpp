#include <cstdlib>

#include "tests/support/files.hpp"
#include "vicinal/comm/child_trial.hpp"
#include "vicinal/comm/job.hpp"

namespace vicinal::test {
namespace {

using ChildTrials = WithFiles;

TEST_F(ChildTrials, ALibraryThatFailsInAnyWayIsCaughtAndNamed) {
  const Path modules = folder();
  std::filesystem::create_symlink(module_folder() / "try-transport", modules / "try-transport");
  std::filesystem::create_symlink(module_folder() / "../faulty_library.so", modules / "nvshmem.so");
  setenv("VICINAL_MODULES", modules.c_str(), 1);
  const std::map<std::string, std::string> faults{
      {"none", "passed"},
      {"corrupts", "what rank 1 read from rank 2 was wrong"},
      {"drops", "what rank 1 read from rank 0 was wrong"},
      {"stale", "what rank 1 read from rank 2 was wrong"},
      {"exits", "on rank 1, it ended its process with status 255"},
      {"throws", "on rank 1, it did not start"},
      {"hangs", "within 1 s"}};
  for (const auto& fault : faults) {
    setenv("FAULT", fault.first.c_str(), 1);
    Job({.ranks = 3}).run([&](const SharedCommunicator& ranks) {
      const std::string found =
          try_in_child(*ranks, {true}, fault.first == "hangs" ? 1 : 60).value_or("passed");
      EXPECT_TRUE(found.ends_with(fault.second)) << fault.first << ": " << found;
    });
  }
  unsetenv("FAULT");
  unsetenv("VICINAL_MODULES");
}

}  // namespace
}  // namespace vicinal::test
