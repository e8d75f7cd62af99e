#include "tests/fuzz/targets.hpp"
#include "tests/support/files.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal::test {
namespace {

using FuzzSeeds = WithFiles;

TEST_F(FuzzSeeds, EachIsReadOrRefusedAsItsNameSays) {
  for (const FuzzTarget& target : fuzz_targets()) {
    const std::vector<Path> seeds = files_in(Path(VICINAL_SEEDS) / target.name);
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (const Path& seed : seeds) {
      const bool is_bad = seed.filename().string().starts_with("bad-");
      EXPECT_NE(target.run(MappedFile(seed).text(), folder()), is_bad) << seed;
    }
  }
}

}  // namespace
}  // namespace vicinal::test
