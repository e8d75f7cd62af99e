// What NumPy, SciPy and safetensors themselves write is read in tests/cli.
#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/io/matrix_market.hpp"
#include "vicinal/io/npy.hpp"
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

TEST_F(Formats, ASymmetricMarketMatrixIsMirrored) {
  const MarketMatrix matrix = read_matrix_market(write(
      "a.mtx", "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 2\n2 1 .5\n3 3 2"));
  EXPECT_EQ(matrix.row_ids, (std::vector<NodeId>{1, 0, 2}));
  EXPECT_EQ(matrix.column_ids, (std::vector<NodeId>{0, 1, 2}));
  EXPECT_EQ(matrix.values, (std::vector<float>{0.5, 0.5, 2}));
}

TEST_F(Formats, AMarketMatrixMustHoldWhatItDeclares) {
  const auto reading = [&](const std::string& body) {
    return [&, body] {
      read_matrix_market(write("a.mtx", "%%MatrixMarket matrix coordinate real general\n" + body));
    };
  };
  EXPECT_TRUE(refuses(reading("2 2 2\n1 1 1\n"), "declares 2 entries but holds 1"));
  EXPECT_TRUE(refuses(reading("2 2 1\n1 1 1\n2 2 1\n"), "line 4: this is more than"));
  EXPECT_TRUE(refuses(reading("2 2 1\n3 1 1\n"), "line 3: the row is 3"));
  EXPECT_TRUE(refuses(reading("2 2 1\n1 1 nan\n"), "line 3: the value is 'nan'"));
}

TEST_F(Formats, AnOutputThatIsNotCommittedLeavesTheOldFileAlone) {
  const Path path = write("out", "old");
  OutputFile(path).write("new");
  EXPECT_EQ(MappedFile(path).text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder()), {}), 1);
}

}  // namespace
}  // namespace vicinal::test
