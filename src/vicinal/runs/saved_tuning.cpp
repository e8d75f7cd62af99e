#include "vicinal/runs/saved_tuning.hpp"

#include <algorithm>
#include <optional>
#include <system_error>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/cache.hpp"
#include "vicinal/io/output_file.hpp"
#include "vicinal/kernels/topology/tuner.hpp"
#include "vicinal/runs/report.hpp"

namespace vicinal::runs {
namespace {

constexpr int format_version = 1;

Path default_file() {
  if (const Path cache = cache_folder(); !cache.empty()) return cache / "tuning.json";
  throw InputError("--tune has no home folder to save its choice in; give --tuning-file");
}

/// All that the best choice depends on. The shards' sizes stand for the graph and its partition.
std::string key_of(const GraphShard& graph, const TopologyOptions& options) {
  Communicator& communicator = graph.communicator();
  const JobLayout& layout = communicator.layout();
  const Csr& matrix = graph.incoming().matrix;
  const std::uint64_t shards = communicator.sum(
      RandomKey(communicator.rank())[matrix.rows][matrix.columns][matrix.entries()].bits());
  return fmt::format("{}; {} ranks by {}, {} to a device, link {}; shards {:016x}; width {}; {}",
                     graph.context().info().name, communicator.size(), layout.transport,
                     layout.sharers, static_cast<int>(layout.link), shards, options.width,
                     as_options(options.tuning));
}

class TuningFile {
 public:
  explicit TuningFile(Path path) : path_(std::move(path)) {
    std::error_code ignored;
    if (!std::filesystem::exists(path_, ignored)) return;
    saved_ = Json::parse(MappedFile(path_).text(), nullptr, false);
    if (!saved_.is_object() || saved_["format_version"] != format_version ||
        !saved_["choices"].is_object()) {
      reject();
    }
  }

  std::optional<Tuning> find(const std::string& key, Tuning tuning) const {
    if (!saved_["choices"].contains(key)) return std::nullopt;
    try {
      const Json& choice = saved_["choices"][key];
      if (std::ranges::any_of(choice, &Json::is_number_float)) reject();
      tuning.strategy = parse_strategy(choice.at("exchange").get<std::string>());
      choice.at("chunk_length").get_to(tuning.chunk_length);
      choice.at("block_threads").get_to(tuning.block_threads);
      choice.at("pieces").get_to(tuning.pieces);
      choice.at("distance").get_to(tuning.distance);
      tuning.slices = choice.value("slices", 0);
      validate(tuning);
    } catch (const std::exception&) {
      reject();
    }
    return tuning;
  }

  void save(const std::string& key, const Tuning& tuning) {
    saved_["choices"][key] = {{"exchange", name_of(tuning.strategy)},
                              {"chunk_length", tuning.chunk_length},
                              {"block_threads", tuning.block_threads},
                              {"pieces", tuning.pieces},
                              {"slices", tuning.slices},
                              {"distance", tuning.distance}};
    OutputFile file(path_);
    file.write(saved_.dump(2) + "\n");
    file.commit();
  }

 private:
  [[noreturn]] void reject() const {
    fail_in(
        path_,
        "this is no tuning file that this release wrote; remove it, or give another --tuning-file");
  }

  Path path_;
  Json saved_{{"format_version", format_version}, {"choices", Json::object()}};
};

}  // namespace

Tuning tune_or_recall(const GraphShard& graph, const TopologyOptions& options,
                      const std::string& file, const Console& console) {
  Communicator& communicator = graph.communicator();
  const std::string key = key_of(graph, options);
  const bool is_first = communicator.rank() == 0;
  const auto path = [&] { return file.empty() ? default_file() : Path(file); };
  const std::optional<Tuning> recalled = communicator.broadcast(
      is_first ? TuningFile(path()).find(key, options.tuning) : std::nullopt);
  const Tuning tuning = recalled ? *recalled : tune(graph, options).tuning;
  if (!is_first) return tuning;
  if (!recalled) TuningFile(path()).save(key, tuning);
  console.write(fmt::format("Tuning, {} {}: {}\n", recalled ? "recalled from" : "saved in",
                            path().string(), as_options(tuning)));
  return tuning;
}

std::string as_options(const Tuning& tuning) {
  std::string text = fmt::format("--exchange {}", name_of(tuning.strategy));
  if (tuning.chunk_length != 0) text += fmt::format(" --chunk {}", tuning.chunk_length);
  if (tuning.block_threads != 0) text += fmt::format(" --warps {}", tuning.block_threads / 32);
  if (tuning.pieces != 0) text += fmt::format(" --pieces {}", tuning.pieces);
  if (tuning.slices != 0) text += fmt::format(" --slices {}", tuning.slices);
  if (tuning.distance != 0) text += fmt::format(" --distance {}", std::max(tuning.distance, 0));
  if (tuning.granularity != Granularity::warp) {
    text += fmt::format(" --granularity {}", name_of(tuning.granularity));
  }
  return text;
}

}  // namespace vicinal::runs
