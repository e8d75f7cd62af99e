// The commands, apart from how their arguments are parsed and their reports printed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "vicinal/gnn/trainer.hpp"

namespace vicinal::cli {

using Json = nlohmann::ordered_json;

/// What a command found, for programs and for people.
struct Report {
  Json json;
  std::string text;
};

struct SharedOptions {
  std::string device = "auto";
  int threads = 0;  ///< 0 leaves it to the machine
  bool undirected = false;
  bool json = false;

  Direction direction() const { return undirected ? Direction::undirected : Direction::as_given; }
};

struct TrainCommand {
  std::string dataset;
  std::string model = "gcn";
  TrainOptions options;
  bool normalize_features = false;
  std::string out;
  bool overwrite = false;
};

struct PredictCommand {
  std::string dataset;
  std::string checkpoint;
  std::string out;
  bool normalize_features = false;
};

struct AggregateCommand {
  std::string graph;
  std::string features;
  std::string reduce = "sum";
  std::string out;
};

struct InfoCommand {
  std::string path;
};

struct GenerateCommand {
  std::string shape;
  std::string out;
  double scale = 1;
  std::uint64_t seed = 0;
};

struct BenchAggregateCommand {
  std::vector<std::string> graphs{"reddit", "proteins", "products", "orkut", "arxiv", "rmat"};
  double scale = 1;
  std::vector<Index> widths{16, 64, 128, 256};
};

struct BenchEpochCommand {
  std::vector<std::string> graphs{"arxiv", "reddit", "products"};
  double scale = 1;
  std::vector<std::string> models{"2x16", "3x256"};
  bool steps = false;
};

Report run(const TrainCommand& command, const SharedOptions& shared);
Report run(const PredictCommand& command, const SharedOptions& shared);
Report run(const AggregateCommand& command, const SharedOptions& shared);
Report run(const InfoCommand& command, const SharedOptions& shared);
Report run(const GenerateCommand& command, const SharedOptions& shared);
Report run(const BenchAggregateCommand& command, const SharedOptions& shared);
Report run(const BenchEpochCommand& command, const SharedOptions& shared);

}  // namespace vicinal::cli
