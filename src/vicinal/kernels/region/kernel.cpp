#include "vicinal/kernels/region/kernel.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"
#include "vicinal/kernels/region/join.hpp"

namespace vicinal {
namespace {

using region::Arguments;
using region::View;

static_assert(std::extent_v<decltype(Arguments::operands)> == ir::Region::most_operands &&
              std::extent_v<decltype(Arguments::results)> ==
                  std::size_t{3} * ir::Region::most_sinks &&
              std::extent_v<decltype(Arguments::numbers)> == ir::Region::most_numbers &&
              std::extent_v<decltype(Arguments::masks)> == ir::Region::most_masks);

bool is_wide_neighbor(const ir::Region::Operand& operand) {
  return operand.at == ir::At::neighbor && operand.extent == ir::Extent::column;
}

/// Each part of a packed row starts on 16 bytes.
Index part_words(Index columns, DType dtype = DType::float32) {
  return round_up(words_for(columns, dtype), 4);
}

View view_of(ConstAnyMatrix matrix, ir::Extent extent) {
  if (matrix.stride_bytes > std::numeric_limits<std::int32_t>::max() / 2) {
    throw InputError("a row of a gigabyte is too wide for a kernel; take fewer columns at a time");
  }
  return {const_cast<char*>(reinterpret_cast<const char*>(matrix.data)),
          static_cast<std::uint32_t>(matrix.stride_bytes),
          static_cast<std::int32_t>(matrix.columns), extent == ir::Extent::scalar ? 0 : 1,
          matrix.dtype == DType::float32    ? region::Format::float32
          : matrix.dtype == DType::bfloat16 ? region::Format::bfloat16
                                            : region::Format::float16};
}

/// To a head, on a GPU.
int lanes_of(const ir::Region& region) {
  const Index lanes = ceil_div(region.channels, region::lane_columns);
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(lanes), 32));
}

Arguments arguments_of(const ir::Region& region, const RegionOperands& operands) {
  Arguments in{.sink_count = static_cast<int>(region.sinks.size()),
               .heads = static_cast<int>(region.heads),
               .channels = static_cast<int>(region.channels),
               .step = operands.step.data<Index>(),
               .aligned = true};
  if (!region.masks.empty() && in.step == nullptr) throw InputError("dropout needs a step");
  const auto view = [&](const Tensor& tensor, ir::Extent extent, bool is_loaded_whole) {
    const AnyMatrix matrix = tensor.view();
    if (extent == ir::Extent::column && is_loaded_whole) {
      in.aligned &= matrix.aligned &&
                    (region.heads == 1 || region.channels * size_of(matrix.dtype) % 16 == 0);
    }
    return view_of(matrix, extent);
  };
  for (std::size_t k = 0; const ir::Region::Operand& operand : region.operands) {
    in.operands[k] = view(operands.inputs.at(k), operand.extent,
                          !operand.is_factor || operand.at == ir::At::once);
    ++k;
  }
  Index offset = 0;
  for (int k = 0, result = 0; const ir::Region::Sink& sink : region.sinks) {
    in.sinks[k++] = {sink.kind, sink.extent == ir::Extent::column,
                     sink.logit_extent == ir::Extent::column, result, offset};
    offset += ir::floats_of(sink.kind) * in.padded_width();
    for (int which = 0; which < std::max(ir::floats_of(sink.kind), 1); ++which, ++result) {
      in.results[result] =
          view(operands.results.at(result), which == 0 ? sink.extent : sink.logit_extent,
               sink.kind != ir::SinkKind::outer);
    }
  }
  std::ranges::copy(region.numbers, std::begin(in.numbers));
  for (std::size_t k = 0; const DropoutRate& mask : region.masks) {
    in.masks[k++] = {mask.key, static_cast<std::uint32_t>(mask.rate * 0x1p32F),
                     1 / (1 - mask.rate)};
  }
  in.lanes = lanes_of(region);
  in.slices = static_cast<int>(ceil_div(region.channels, Index{32} * region::lane_columns));
  return in;
}

/// How the workspace of a region on edges is laid out.
struct EdgeWorkspace {
  EdgeWorkspace(const Context& context, const ir::Region& region, const RegionDomain& domain)
      : passes(domain.topology->by(domain.end).passes()) {
    const LocalSpmm& plan = passes.plan();
    if (passes.has_passes()) {
      packed_words = std::max<Index>(travelling_words(region), 4);
    } else if (region.packed_floats() > 1) {
      packed_words = part_words(region.heads * region.packed_floats());
    }
    packed_bytes = scratch_bytes(passes.own_columns(), packed_words);
    if (!region.is_outer()) {
      partial_bytes = plan.traversal_bytes(partial_floats(region), true);
      return;
    }
    // On a GPU as many as run at once, so that they go through the graph together.
    const Index floats = domain.features * region.width();
    const Index threads = Index{context.info().processors} * 2 * region::block_threads;
    const Index most = context.on_gpu() ? ceil_div(threads, region.heads * lanes_of(region)) : 256;
    groups = std::clamp<Index>(
        std::min(plan.rows() + plan.entries() / 256, (Index{1} << 23) / floats), 1, most);
    partial_bytes = scratch_bytes(groups, floats) + scratch_bytes(1, floats) +
                    column_sum_workspace_bytes(groups, floats);
  }

  Index bytes() const { return packed_bytes + partial_bytes + passes.exchange_bytes(packed_words); }

  const HaloSpmm& passes;
  Index packed_words = 0;
  Index packed_bytes = 0;
  Index partial_bytes = 0;
  Index groups = 0;
};

/// Calls `body(operand, words)` for each operand that lies in a packed row, with its place there.
/// Narrow ones always do, and come first.
template <class Body>
void each_packed(const ir::Region& region, bool with_wide, const Body& body) {
  Index narrow = 0;
  Index wide = part_words(region.heads * region.packed_floats());
  for (std::size_t k = 0; k < region.operands.size(); ++k) {
    const ir::Region::Operand& operand = region.operands[k];
    if (operand.is_narrow_neighbor()) body(k, narrow++);
    if (with_wide && is_wide_neighbor(operand)) {
      body(k, std::exchange(wide, wide + part_words(region.width(), operand.dtype)));
    }
  }
}

/// Points the operands at packed rows.
Arguments reading(const ir::Region& region, Arguments in, ConstMatrix rows, bool with_wide) {
  each_packed(region, with_wide, [&](std::size_t k, Index words) {
    View& view = in.operands[k];
    view.data = const_cast<char*>(reinterpret_cast<const char*>(rows.data + words));
    view.row_bytes = static_cast<std::uint32_t>(rows.stride * sizeof(float));
    view.head_step = region.packed_floats();
    if (region.operands[k].is_narrow_neighbor()) view.columns = in.heads * view.head_step;
  });
  return in;
}

void pack(Context& context, const ir::Region& region, const Arguments& in,
          const std::vector<Tensor>& inputs, Matrix rows, bool with_wide) {
  if (rows.rows == 0) return;
  region::Interleave narrow{
      .heads = in.heads, .rows = rows.rows, .output = view_of(rows, ir::Extent::head)};
  narrow.output.head_step = region.packed_floats();
  each_packed(region, with_wide, [&](std::size_t k, Index words) {
    if (region.operands[k].is_narrow_neighbor()) {
      narrow.inputs[narrow.count++] = in.operands[k];
      return;
    }
    Matrix place = rows;
    place.data += words;
    run(context,
        Pointwise{.input = inputs[k].view(),
                  .output = AnyMatrix::in_words(place, region.width(), inputs[k].dtype())});
  });
  if (narrow.count == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, narrow);
  }
  parallel_for(rows.rows, rows_per_block(rows.columns), [&](Index row) {
    for (int head = 0; head < narrow.heads; ++head) narrow.apply(row, head);
  });
}

/// Adds up the groups' rows.
void finish_outer(Context& context, Matrix groups, const Storage& rest, AnyMatrix result) {
  const Matrix flat = scratch_matrix(rest, 1, groups.columns);
  run(context, ColumnSum{{groups}, flat.data}, rest.from(scratch_bytes(1, groups.columns)));
  run(context,
      Pointwise{.input = ConstMatrix{flat.data, result.rows, result.columns, result.columns, false},
                .output = result});
}

}  // namespace

Index travelling_words(const ir::Region& region) {
  Index words = part_words(region.heads * region.packed_floats());
  for (const ir::Region::Operand& operand : region.operands) {
    if (is_wide_neighbor(operand)) words += part_words(region.width(), operand.dtype);
  }
  return words;
}

Index partial_floats(const ir::Region& region) {
  Index floats = 0;
  for (const ir::Region::Sink& sink : region.sinks) floats += ir::floats_of(sink.kind);
  return floats * region.heads * round_up(region.channels, region::lane_columns);
}

std::shared_ptr<const RegionKernel> RegionKernel::narrowed(Index channels) const {
  ir::Region band = region();
  band.channels = channels;
  return std::make_shared<const RegionKernel>(*context_, band, on_gpu_);
}

Index RegionKernel::workspace_bytes(const RegionDomain& domain) const {
  if (const Index band = region().band_channels(); band < region().channels) {
    const Index last = (region().channels - 1) % band + 1;
    return std::max(narrowed(band)->workspace_bytes(domain),
                    narrowed(last)->workspace_bytes(domain));
  }
  return domain.topology ? EdgeWorkspace(*context_, region(), domain).bytes() : 0;
}

void RegionKernel::launch(const Arguments& in, Index features) const {
  if (in.count == 0) return;
  if constexpr (cuda_built) {
    if (on_gpu_) {
      const Index threads = (region().is_outer() ? in.groups : in.count) * in.heads * in.lanes;
      const Index tiles = std::max<Index>(ceil_div(features, region::outer_features), 1);
      void* arguments = const_cast<Arguments*>(&in);
      return on_gpu_->launch(*context_,
                             {static_cast<unsigned>(ceil_div(threads, region::block_threads)),
                              static_cast<unsigned>(in.slices), static_cast<unsigned>(tiles)},
                             region::block_threads, &arguments);
    }
  }
  cpu::run(context_->simd(), script_, in);
}

void RegionKernel::run_pass(Arguments in, const Traversal& traversal, Index features) const {
  in.indices = traversal.indices;
  in.chunks = traversal.chunks;
  in.count = traversal.chunk_count;
  if (!region().is_outer()) {
    in.partials = traversal.partials.data;
    in.carry = traversal.carry.data;
    in.partial_stride = traversal.partials.stride;
  }
  launch(in, features);
  if (traversal.split_row_count == 0 || partial_floats(region()) == 0) return;
  if constexpr (cuda_built) {
    if (context_->on_gpu()) {
      return cuda::join_chunks(*context_, in, traversal.split_rows, traversal.split_row_count);
    }
  }
  parallel_for(traversal.split_row_count, 16, [&](Index i) {
    for (int sink = 0; sink < in.sink_count; ++sink) {
      for (int column = 0; column < region().width(); ++column) {
        region::join_chunks(in, traversal.split_rows[i], sink, column);
      }
    }
  });
}

Work RegionKernel::plan(const RegionDomain& domain, const RegionOperands& operands,
                        const Storage& workspace) const {
  if (region().band_channels() < region().channels) {
    return plan_in_bands(domain, operands, workspace);
  }
  Arguments in = arguments_of(region(), operands);
  if (domain.topology) return plan_on_edges(domain, in, operands, workspace);
  in.count = domain.rows;
  in.ids = domain.ids.data<NodeId>();
  return [self = shared_from_this(), in] { self->launch(in, 0); };
}

Work RegionKernel::plan_in_bands(const RegionDomain& domain, const RegionOperands& operands,
                                 const Storage& workspace) const {
  std::vector<Work> bands;
  for (Index first = 0; first < region().channels; first += region().band_channels()) {
    const Index count = std::min(region().band_channels(), region().channels - first);
    RegionOperands part = operands;
    for (std::size_t k = 0; const ir::Region::Operand& operand : region().operands) {
      Tensor& input = part.inputs[k++];
      const bool is_of_features = operand.is_factor && operand.at == ir::At::edge;
      if (operand.extent == ir::Extent::column && !is_of_features) {
        input = input.slice(1, first, count);
      }
    }
    for (Tensor& result : part.results) result = result.slice(1, first, count);
    bands.push_back(narrowed(count)->plan(domain, part, workspace));
  }
  return [bands] {
    for (const Work& band : bands) band();
  };
}

Work RegionKernel::plan_on_edges(const RegionDomain& domain, Arguments in,
                                 const RegionOperands& operands, const Storage& workspace) const {
  const Topology& topology = *domain.topology;
  const Adjacency& side = topology.by(domain.end);
  const EdgeWorkspace room(*context_, region(), domain);
  in.rows_are_targets = domain.end == End::target;
  const bool stores = region().has(ir::SinkKind::store);
  if (stores || region().reads(ir::At::edge)) {
    in.edge_ids = topology.edge_ids(domain.end).data<Index>();
  }
  if (!region().masks.empty()) {
    in.ids = side.node_ids().data<NodeId>();
    in.repeats = side.repeats().data<std::int32_t>();
  }
  const Storage partials = workspace.from(room.packed_bytes);
  const Matrix groups = scratch_matrix(partials, room.groups, domain.features * region().width());
  in.groups = groups.rows;
  in.partials = groups.data;
  in.partial_stride = groups.stride;
  // What must start as zeros: an outer product's sums, and the results of edges that were left out.
  std::vector<Storage> cleared;
  if (region().is_outer()) {
    cleared.push_back({partials.data, scratch_bytes(groups.rows, groups.columns), partials.device});
  }
  const bool visits_all = side.entries() == topology.edges() && !topology.padded();
  for (const region::SinkPlace& sink : std::span(in.sinks, in.sink_count)) {
    if (sink.kind != ir::SinkKind::store || visits_all) continue;
    const Tensor& result = operands.results[sink.result];
    cleared.push_back({result.storage().data,
                       result.rows() * result.row_stride() * size_of(result.dtype()),
                       result.device()});
  }

  return [=, self = shared_from_this()] {
    Context& context = *self->context_;
    const ir::Region& region = self->region();
    const HaloSpmm& passes = room.passes;
    const auto run_pass = [&](Index pass, const Arguments& with) {
      self->run_pass(with, passes.plan().traversal(pass, partials, partial_floats(region)),
                     domain.features);
    };
    for (const Storage& storage : cleared) context.fill(storage, std::byte{0});
    const Matrix packed = scratch_matrix(workspace, passes.own_columns(), room.packed_words);
    if (room.packed_words == 0) {
      run_pass(0, in);
    } else {
      pack(context, region, in, operands.inputs, packed, passes.has_passes());
      passes.each_pass(
          packed, partials.from(room.partial_bytes), [&](Index pass, ConstAnyMatrix rows) {
            run_pass(pass, reading(region, in, passes.plan().addressed(pass, rows).words(),
                                   passes.has_passes()));
          });
    }
    if (!region.is_outer()) return;
    finish_outer(context, groups, partials.from(cleared.front().bytes),
                 operands.results.front().view());
  };
}

}  // namespace vicinal
