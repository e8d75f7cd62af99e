// The commands, apart from how their arguments are parsed and their reports printed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/graph/formats/write_graph.hpp"
#include "vicinal/runs/predict.hpp"

namespace vicinal::cli {

using namespace runs;  // NOLINT(*-using-namespace): the commands are a thin layer over it

using TrainCommand = TrainRequest;

struct PredictCommand : PredictRequest {
  std::string dataset;
  std::string checkpoint;
  std::string out;
  bool overwrite = false;
};

struct AggregateCommand {
  std::string graph;
  std::string reduce = "sum";
  std::string out;
  bool overwrite = false;
};

struct InfoCommand {
  std::string path;
  ModelRequest model;  ///< that the memory of each rank is estimated for
};

struct ConvertCommand {
  std::string in;  ///< or OUT, where that is the only path given
  std::string out;
  std::optional<GraphFormat> format;
  bool overwrite = false;
};

inline constexpr const char* shape_choices =
    "reddit, proteins, products, orkut, arxiv, papers, rmat, uniform, mesh, lfr, knn, preferential "
    "or bipartite";

struct GenerateCommand {
  std::string shape;
  std::string out;
  double scale = 1;
  std::uint64_t seed = 0;
  bool overwrite = false;
};

struct DoctorCommand {};

struct RunCommand {
  std::string model;
  std::vector<std::string> inputs;  ///< each NAME=FILE
  std::string out;
  Index repeat = 0;
  std::string mode = "latency";
  int streams = 0;
  bool tune = false;
  bool overwrite = false;
};

struct FdtdCommand {
  std::string scene;
  std::string out;
  bool overwrite = false;
};

struct RooflineCommand {
  std::string out;
  bool refresh = false;
  bool overwrite = false;
};

struct BenchAggregateCommand {
  std::vector<std::string> graphs{"reddit", "proteins", "products", "orkut", "arxiv", "rmat"};
  double scale = 1;
  std::vector<Index> widths{16, 64, 128, 256};
  bool orders_ids = false;
  bool without_blocks = false;
  bool samples = false;
};

struct BenchEpochCommand {
  std::vector<std::string> graphs{"arxiv", "reddit", "products"};
  double scale = 1;
  std::vector<std::string> models{"gcn-2x16", "gcn-3x256", "sage-3x256", "gat-2x8x8"};
  float dropout = 0.5F;
  Index edge_width = 0;
  Index every = 1;
  std::string fanout;
  Index batch_size = 1024;
  bool steps = false;
};

struct BenchScalingCommand {
  std::vector<std::string> graphs{"products"};
  double scale = 1;
  std::vector<std::string> models{"gcn-3x256"};
  float dropout = 0.5F;
};

struct BenchProjectionCommand : BenchScalingCommand {
  std::vector<int> ranks{8, 64};
  int per_machine = 8;
  double peer_bandwidth = 450;  ///< GB/s, as of NVLink 4
  double network_bandwidth = 50;
  bool steps = false;
};

struct BenchExchangeCommand {
  std::vector<std::string> graphs{"reddit", "products"};
  double scale = 1;
  Index width = 128;
};

struct BenchOverlapCommand : BenchExchangeCommand {};

/// What is empty follows from the device.
struct BenchFdtdCommand {
  std::vector<std::string> works;
  double scale = 1;
  std::vector<Index> steps;
  bool has_precision = false;
  bool sweep = false;
};

Report run(const TrainCommand& command, Session& session);
Report run(const PredictCommand& command, Session& session);
Report run(const AggregateCommand& command, Session& session);
Report run(const InfoCommand& command, Session& session);
Report run(const ConvertCommand& command, Session& session);
Report run(const GenerateCommand& command, Session& session);
Report run(const RunCommand& command, Session& session);
Report run(const FdtdCommand& command, Session& session);
Report run(const DoctorCommand& command, Session& session);
Report run(const RooflineCommand& command, Session& session);
Report run(const BenchAggregateCommand& command, Session& session);
Report run(const BenchEpochCommand& command, Session& session);
Report run(const BenchScalingCommand& command, Session& session);
Report run(const BenchProjectionCommand& command, Session& session);
Report run(const BenchExchangeCommand& command, Session& session);
Report run(const BenchOverlapCommand& command, Session& session);
Report run(const BenchFdtdCommand& command, Session& session);

/// What --precision means for a grid's fields, once the job has started.
DType field_storage(const Session& session);

/// `info` on an ONNX file or an IR.
Report describe_exported(const Path& path);

}  // namespace vicinal::cli
