#include "vicinal/kernels/spmm/plan.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 5> strategy_names{"auto", "direct", "pipelined", "bulk",
                                                         "columns"};
constexpr std::array<std::string_view, 3> granularity_names{"thread", "warp", "block"};

}  // namespace

Strategy parse_strategy(std::string_view name) {
  return parse_choice<Strategy>("--exchange", name, strategy_names);
}

Granularity parse_granularity(std::string_view name) {
  return parse_choice<Granularity>("--granularity", name, granularity_names);
}

std::string_view name_of(Strategy strategy) {
  return name_of_choice(strategy, strategy_names);
}

std::string_view name_of(Granularity granularity) {
  return name_of_choice(granularity, granularity_names);
}

void validate(const Tuning& tuning) {
  const auto require = [](const char* what, Index value, Index least, Index most) {
    if (value >= least && value <= most) return;
    throw InputError(
        fmt::format("a tuning's {} is {}, but must be from {} to {}", what, value, least, most));
  };
  require("chunk length", tuning.chunk_length, 0, Chunk::longest);
  require("slice", tuning.slice_columns, 0, Index{1} << 31);
  require("block", tuning.block_threads, 0, 1024);
  require("block's odd threads", tuning.block_threads % 32, 0, 0);
  require("number of pieces", tuning.pieces, 0, Tuning::most_pieces);
  require("number of slices", tuning.slices, 0, 1 << 16);
  require("distance", tuning.distance, Tuning::no_interleaving, Chunk::longest);
}

void validate(const Spmm& spmm, Index rows, Index columns) {
  const Index width = spmm.input.columns;
  require_shape("aggregate", "input", spmm.input, columns, width);
  require_shape("aggregate", "output", spmm.output, rows, width);
  if (spmm.self) {
    require_shape("aggregate", "own input", spmm.self, std::min(rows, spmm.self.rows), width);
  }
  validate("aggregate", spmm.epilogue, spmm.output);
  if (rows * columns > 0 && width > 0 && spmm.output.data == spmm.input.data) {
    throw InputError("aggregate: the output cannot be the input; give it its own memory");
  }
}

}  // namespace vicinal
