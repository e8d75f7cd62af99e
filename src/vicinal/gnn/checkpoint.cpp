#include "vicinal/gnn/checkpoint.hpp"

#include <utility>

#include <fmt/core.h>

#include "vicinal/io/safetensors.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr const char* version_key = "vicinal_format";
constexpr const char* version = "1";

const char* flag(bool set) {
  return set ? "true" : "false";
}

}  // namespace

void write_checkpoint(OutputFile& file, const Checkpoint& checkpoint) {
  const Preparation& preparation = checkpoint.preparation;
  write_safetensors(
      file, {.tensors = checkpoint.weights,
             .metadata = {{version_key, version},
                          {"model", "gcn"},
                          {"normalize_features", flag(preparation.normalize_features)},
                          {"undirected", flag(preparation.direction == Direction::undirected)}}});
}

Checkpoint read_checkpoint(const Path& path) {
  NamedTensors contents = read_safetensors(path);
  auto& metadata = contents.metadata;
  if (!metadata.contains(version_key)) return {.weights = std::move(contents.tensors)};
  if (metadata[version_key] != version || metadata["model"] != "gcn") {
    fail_in(path, fmt::format("it holds model {} in format {}, which this release does not know; "
                              "upgrade Vicinal",
                              quote(metadata["model"]), quote(metadata[version_key])));
  }
  const bool undirected = metadata["undirected"] == flag(true);
  return {.weights = std::move(contents.tensors),
          .preparation = {.normalize_features = metadata["normalize_features"] == flag(true),
                          .direction = undirected ? Direction::undirected : Direction::as_given}};
}

}  // namespace vicinal
