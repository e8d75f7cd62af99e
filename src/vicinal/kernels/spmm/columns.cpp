#include "vicinal/kernels/spmm/columns.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/operands.hpp"

namespace vicinal {
namespace {

Csr with_one_entry_in_each_row(const std::vector<NodeId>& indices, Index columns) {
  std::vector<Index> offsets(indices.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  return {std::ssize(indices), columns, Tensor::of(offsets), Tensor::of(indices)};
}

float power_above(Index length) {
  return static_cast<float>(std::bit_ceil(static_cast<std::uint64_t>(length)));
}

}  // namespace

template <class Of>
auto ColumnSpmm::from_members(const Of& of) const {
  using List = decltype(of(0));
  std::vector<List> lists;
  std::vector<std::span<const typename List::value_type>> for_each(ranks().size());
  lists.reserve(slices_);
  for (int member = first_member(); member < first_member() + slices_; ++member) {
    for_each[member] = lists.emplace_back(of(member));
  }
  List all;
  for (const List& part : ranks().all_to_all(for_each)) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

// A row is sorted by owner, going round from the rank that has it. So another rank's is a rotation.
template <class T, class Of>
std::vector<T> ColumnSpmm::of_group_entries(const Of& of) const {
  const CsrView own = view_of(edges_.matrix);
  const auto ahead = [&](int rank) {
    return (rank + ranks().size() - ranks().rank()) % ranks().size();
  };
  return from_members([&](int member) {
    const std::vector<RemoteRow>& halo = edges_.halo->needed();
    const auto theirs = std::ranges::partition_point(
        halo, [&](RemoteRow row) { return ahead(row.owner) < ahead(member); });
    const Index start = ahead(member) == 0 ? 0 : edges_.halo->own_rows() + (theirs - halo.begin());
    std::vector<T> list;
    list.reserve(edges_.matrix.entries());
    for (const NodeId row : order_) {
      const EntryRange later = entries_in(own, row, {start, edges_.matrix.columns});
      for (Index e = later.first; e < later.end; ++e) list.push_back(of(e));
      for (Index e = own.offsets[row]; e < later.first; ++e) list.push_back(of(e));
    }
    return list;
  });
}

ShardEdges ColumnSpmm::group_edges() const {
  const HaloPlan& halo = *edges_.halo;
  const std::vector<Index> starts = starts_from(ranks().all_gather(std::vector{halo.own_rows()}));
  const CsrView own = view_of(edges_.matrix);
  const Tensor places = Tensor::of(of_group_entries<NodeId>([&](Index e) {
    const NodeId column = own.indices[e];
    const RemoteRow at = column < halo.own_rows() ? RemoteRow{ranks().rank(), column}
                                                  : halo.needed()[column - halo.own_rows()];
    return static_cast<NodeId>(starts[at.owner] + at.row);
  }));
  const std::vector<Index> offsets = starts_from(from_members([&](int /*member*/) {
    std::vector<Index> lengths(order_.size());
    std::ranges::transform(order_, lengths.begin(), [&](NodeId row) { return own.length(row); });
    return lengths;
  }));
  return with_halo(halo.shared_communicator(),
                   {std::ssize(offsets) - 1, starts.back(), Tensor::of(offsets), places},
                   {{}, starts}, {own_slice(), slices_});
}

ShardEdges ColumnSpmm::returning_edges(Index group_rows) const {
  const Index rows = edges_.matrix.rows;
  const std::vector<Index> counts = ranks().all_gather(std::vector{rows});
  const Index first = std::reduce(counts.begin() + first_member(), counts.begin() + ranks().rank());
  std::vector<RemoteRow> needed;
  std::vector<NodeId> indices(rows * slices_);
  for (int step = 0; step < slices_; ++step) {
    const int slice = (own_slice() + step) % slices_;
    for (Index place = 0; place < rows; ++place) {
      indices[Index{order_[place]} * slices_ + slice] =
          static_cast<NodeId>(step == 0 ? first + place : group_rows + std::ssize(needed));
      if (step > 0) needed.push_back({first_member() + slice, static_cast<NodeId>(first + place)});
    }
  }
  const Csr matrix = with_one_entry_in_each_row(indices, group_rows + std::ssize(needed));
  return {matrix, std::make_shared<const HaloPlan>(edges_.halo->shared_communicator(), group_rows,
                                                   std::move(needed))};
}

ColumnSpmm::ColumnSpmm(const ShardEdges& edges, const Tuning& tuning, Omit omit)
    : edges_(edges),
      slices_(tuning.slices),
      indices_(ranks().context().to_device(edges.matrix.indices)) {
  Context& context = ranks().context();
  const Csr& own = edges.matrix;
  if (own.rows == edges.halo->own_rows()) {
    order_ = choose_order(context, own, indices_, tuning.order);
  }
  if (order_.empty()) order_ = all_up_to(own.rows);

  const ShardEdges group = group_edges();
  Tuning passes = tuning;
  passes.order = VisitOrder::as_given;
  passes.strategy = Strategy::pipelined;
  reduce_ = std::make_unique<const HaloSpmm>(context, group, passes, omit);
  const Tuning copying{
      .order = VisitOrder::as_given, .strategy = Strategy::pipelined, .pieces = tuning.pieces};
  bring_back_ =
      std::make_unique<const HaloSpmm>(context, returning_edges(group.matrix.rows), copying, omit);
  finish_ = std::make_unique<const LocalSpmm>(
      context, with_one_entry_in_each_row(all_up_to(own.rows), own.rows), copying);

  std::vector<float> factors(group.matrix.rows);
  for (Index row = 0; float& factor : factors) {
    factor = 1 / power_above(view_of(group.matrix).length(row++));
  }
  shrinks_ = context.to_device(Tensor::of(factors));
  factors.resize(own.rows);
  for (Index row = 0; float& factor : factors) factor = power_above(view_of(own).length(row++));
  grows_ = context.to_device(Tensor::of(factors));
}

Tuning ColumnSpmm::tuning(Index width) const {
  Tuning tuning = reduce_->tuning(slice_of({width}).width);
  tuning.strategy = Strategy::columns;
  return tuning;
}

Tensor ColumnSpmm::as_weights(Tensor of_entries) const {
  Context& context = ranks().context();
  of_entries = context.download(of_entries);
  return context.to_device(Tensor::of(
      of_group_entries<float>([values = of_entries.data<float>()](Index e) { return values[e]; })));
}

Index ColumnSpmm::rows_moved() const {
  return (reduce_->rows_moved() + bring_back_->rows_moved()) / slices_;
}

RowSize ColumnSpmm::slice_of(RowSize size) const {
  return {slice_words(size.words(), slices_) * Index{sizeof(float)} / size_of(size.dtype),
          size.dtype};
}

Index ColumnSpmm::window_bytes(RowSize size) const {
  return std::max(reduce_->window_bytes(slice_of(size)), bring_back_->window_bytes(slice_of(size)));
}

Index ColumnSpmm::workspace_bytes(RowSize size) const {
  const RowSize slice = slice_of(size);
  const Index sliced_rows = std::max(edges_.halo->own_rows(), edges_.matrix.rows) * slices_;
  return scratch_bytes(sliced_rows, slice.words()) +
         scratch_bytes(reduce_->plan().rows(), slice.words()) +
         std::max(reduce_->workspace_bytes(slice), bring_back_->workspace_bytes(slice));
}

void ColumnSpmm::run(const Spmm& spmm, const Storage& workspace) const {
  Context& context = ranks().context();
  const Index rows = edges_.matrix.rows;
  const RowSize size{spmm.input.columns, spmm.input.dtype};
  validate(spmm, rows, edges_.halo->own_rows());
  require_workspace("aggregate", context, workspace, workspace_bytes(size));
  const RowSize slice = slice_of(size);
  const Index words = slice.words();
  const auto in_slices = [&](Matrix matrix) {
    return AnyMatrix::in_words(matrix, slice.width, size.dtype);
  };

  // The rows whose slices go out, and later those whose slices come back.
  const Index most_rows = std::max(spmm.input.rows, rows);
  const Matrix whole = scratch_matrix(workspace, most_rows, words * slices_);
  const Storage after = workspace.from(scratch_bytes(most_rows, words * slices_));
  const AnyMatrix totals = in_slices(scratch_matrix(after, reduce_->plan().rows(), words));
  const Storage rest = after.from(scratch_bytes(totals.rows, words));

  const Index row_bytes = size.width * size_of(size.dtype);
  const Index stride_bytes = whole.stride * Index{sizeof(float)};
  const auto* input = reinterpret_cast<const float*>(spmm.input.data);
  if (!spmm.input.aligned || row_bytes != stride_bytes || spmm.input.stride_bytes != stride_bytes) {
    if (spmm.input.rows > 0) {
      context.backend().copy({workspace.data.get(), stride_bytes, spmm.input.data,
                              spmm.input.stride_bytes, spmm.input.rows, row_bytes});
    }
    input = whole.data;
  }
  const bool is_sum = spmm.reduce == Reduction::sum;
  reduce_->run({.reduce = spmm.reduce,
                .sign = spmm.sign,
                .weights = spmm.weights,
                .input = ConstAnyMatrix::in_words({input, spmm.input.rows * slices_, words, words},
                                                  slice.width, size.dtype),
                .row_scale = is_sum ? shrinks_.data<float>() : nullptr,
                .output = totals},
               rest);
  bring_back_->run(
      {.input = totals, .output = in_slices(Matrix{whole.data, rows * slices_, words, words})},
      rest);
  Spmm last = spmm;
  last.weights = is_sum ? grows_.data<float>() : nullptr;
  last.input = ConstAnyMatrix::in_words(rows_of(whole, 0, rows), size.width, size.dtype);
  finish_->run(last, rest);
}

}  // namespace vicinal
