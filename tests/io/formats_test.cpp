// What NumPy, SciPy and safetensors themselves write is read in tests/cli.
#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/output_folder.hpp"
#include "vicinal/io/safetensors.hpp"

namespace vicinal::test {
namespace {

using Formats = WithFiles;

TEST_F(Formats, NpyReadsBackWhatWasWritten) {
  const Tensor original = random_matrix(5, 3, 1);
  write_npy(folder() / "x.npy", original);
  EXPECT_TRUE(same_bits(NpyFile(folder() / "x.npy").read(DType::float32), original));
  EXPECT_TRUE(refuses([&] { NpyFile(folder() / "x.npy").read(DType::int32); }, "whole numbers"));
}

TEST_F(Formats, SafetensorsReadsBackWhatWasWritten) {
  const Tensor original = random_matrix(5, 3, 1);
  OutputFile file(folder() / "m.safetensors");
  write_safetensors(file, {.tensors = {{"w", original}}, .metadata = {{"key", "value"}}});
  const NamedTensors read = read_safetensors(file.path());
  EXPECT_TRUE(same_bits(read.tensors.at("w"), original));
  EXPECT_EQ(read.metadata.at("key"), "value");
}

TEST_F(Formats, ABinaryFileCutAnywhereIsRefused) {
  write_npy(folder() / "x.npy", random_matrix(2, 2, 1));
  OutputFile file(folder() / "m.safetensors");
  write_safetensors(file, {.tensors = {{"w", random_matrix(2, 2, 1)}}});
  const auto refuses_every_cut = [&](const char* name, const auto& read) {
    const MappedFile whole(folder() / name);
    for (std::size_t size = 0; size < whole.text().size(); ++size) {
      EXPECT_TRUE(refuses([&] { read(write("cut", whole.text().substr(0, size))); }, "cut: "))
          << size;
    }
  };
  refuses_every_cut("x.npy", [](const Path& path) { return NpyFile(path); });
  refuses_every_cut("m.safetensors", [](const Path& path) { read_safetensors(path); });
}

TEST_F(Formats, AnOutputThatIsNotCommittedLeavesTheOldFileAlone) {
  const Path path = write("out", "old");
  OutputFile(path).write("new");
  EXPECT_EQ(MappedFile(path).text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder()), {}), 1);
}

TEST_F(Formats, AnOutputHasOneWriterAndTakesOverWhatAKilledOneLeft) {
  write(".out.partial", "a longer text that was left");
  OutputFile file(folder() / "out");
  EXPECT_TRUE(refuses([&] { const OutputFile second(folder() / "out"); }, "another run"));
  file.write("new");
  file.commit();
  EXPECT_EQ(MappedFile(file.path()).text(), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder()), {}), 1);
}

TEST_F(Formats, AFolderIsReplacedWholeOrNotAtAll) {
  const Path out = folder() / "out";
  const auto fill = [&](const char* name, bool commits) {
    OutputFolder staged(out);
    write_npy(staged / name, random_matrix(1, 1, 1));
    if (commits) staged.commit(name);
  };
  fill("first", false);
  EXPECT_TRUE(std::filesystem::is_empty(folder()));
  fill("first", true);
  fill("second", false);
  EXPECT_EQ(files_in(out), std::vector{out / "first"});
  fill("third", true);
  EXPECT_EQ(files_in(out), std::vector{out / "third"});
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder()), {}), 1);
}

}  // namespace
}  // namespace vicinal::test
