// What carries out a Gather over one rank's rows, wherever the rows that they name lie.
#pragma once

#include <cstdint>
#include <string_view>

#include "vicinal/core/context.hpp"
#include "vicinal/ops/aggregate/gather.hpp"

namespace vicinal {

enum class VisitOrder : std::uint8_t {
  automatic,  ///< by community where that brings neighbours closer
  as_given,   ///< for a plan that runs once or twice, and would not earn the search back
  community,
};

/// Whether a sum over edges without weights takes its dense blocks to the tensor cores. Only
/// Hopper's can, and only for a rank that is alone.
enum class Blocks : std::uint8_t {
  automatic,  ///< where the plan may choose its visit order, and finds enough of them
  never,
  always,
};

/// How a rank gets at other ranks' rows.
enum class Strategy : std::uint8_t {
  automatic,  ///< by the cost model
  direct,     ///< one kernel reads them where they lie, once for each edge
  pipelined,  ///< each comes once, in pieces, while local edges are summed
  bulk,       ///< each comes once, and then all is summed
};

/// Who fetches one row together, under the direct strategy.
enum class Granularity : std::uint8_t { thread, warp, block };

Strategy parse_strategy(std::string_view name);
Granularity parse_granularity(std::string_view name);
std::string_view name_of(Strategy strategy);
std::string_view name_of(Granularity granularity);

/// A zero leaves the choice to the plan. The strategy, the chunk length, the pieces, the distance
/// and the blocks set the order of a sum, and so can change its last bits.
struct Tuning {
  static constexpr int most_pieces = 64;
  static constexpr int no_interleaving = -1;

  VisitOrder order = VisitOrder::automatic;
  Index chunk_length = 0;   ///< the most entries in a chunk
  Index sort_window = 0;    ///< see ScheduleOptions
  Index slice_columns = 0;  ///< columns per pass over the matrix; on a GPU 64 to 512 bytes
  int block_threads = 0;    ///< on a GPU: a multiple of 32, up to 1024
  Strategy strategy = Strategy::automatic;
  int pieces = 0;    ///< pipelined: of the halo
  int distance = 0;  ///< direct: local entries summed while a batch of remote rows is on its way
  Granularity granularity = Granularity::warp;
  Blocks blocks = Blocks::automatic;
};

/// Throws an InputError unless it can run.
void validate(const Tuning& tuning);

/// Leaves a part out, to time the other alone. The result is then meaningless.
enum class Omit : std::uint8_t { nothing, transfer, compute };

/// What the memory that a Gather needs depends on.
struct RowSize {
  Index width;
  DType dtype = DType::float32;
  Index beside = 0;

  /// Of a row as it travels between ranks.
  Index words() const { return words_for(beside + width, dtype); }
};

class Gatherer {
 public:
  Gatherer() = default;
  Gatherer(const Gatherer&) = delete;
  Gatherer& operator=(const Gatherer&) = delete;
  virtual ~Gatherer() = default;

  /// Every choice made, for an input of this width.
  virtual Tuning tuning(Index width) const = 0;
  /// That come from other ranks in one run.
  virtual Index rows_moved() const { return 0; }
  /// Whether totals wait between passes over the rows.
  virtual bool has_passes() const { return false; }
  /// What the transport allocates, at the first run, beside the workspace.
  virtual Index window_bytes(RowSize /*size*/) const { return 0; }
  virtual Index workspace_bytes(RowSize size) const = 0;
  virtual void run(const Gather& gather, const Storage& workspace) const = 0;
};

/// Throws an InputError unless the operands fit a matrix of these sizes.
void validate(const Gather& gather, Index rows, Index columns);

}  // namespace vicinal
