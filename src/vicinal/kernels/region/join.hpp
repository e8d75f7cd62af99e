// The parts of a region's work that need no generated code, with one column or head to a thread.
#pragma once

#include <array>

#include "vicinal/core/any_matrix.hpp"
#include "vicinal/core/context.hpp"
#include "vicinal/kernels/exponential.hpp"
#include "vicinal/kernels/region/arguments.hpp"

namespace vicinal::region {

VICINAL_HOST_DEVICE inline AnyRow row_of(const View& view, Index row) {
  const DType dtype = view.format == Format::float32    ? DType::float32
                      : view.format == Format::bfloat16 ? DType::bfloat16
                                                        : DType::float16;
  return {reinterpret_cast<std::byte*>(view.row(row)), dtype};
}

/// One sink in one column, where its partial results lie in memory.
class SinkColumn {
 public:
  VICINAL_HOST_DEVICE SinkColumn(const Arguments& in, int sink, int head, int channel)
      : in_(in), sink_(in.sinks[sink]), head_(head), channel_(channel) {}

  VICINAL_HOST_DEVICE Partial load(const float* rows, Index row) const {
    const float* at = rows + place(row);
    if (sink_.kind != SinkKind::softmax) return {*at, 0, 0};
    return {*at, at[in_.padded_width()], at[2 * in_.padded_width()]};
  }

  VICINAL_HOST_DEVICE void keep(float* rows, Index row, Partial partial) const {
    float* at = rows + place(row);
    *at = partial.value;
    if (sink_.kind != SinkKind::softmax) return;
    at[in_.padded_width()] = partial.top;
    at[2 * in_.padded_width()] = partial.total;
  }

  VICINAL_HOST_DEVICE Partial join(Partial a, Partial b) const {
    return ir::joined(sink_.kind, a, b, [](float x) { return x < -87 ? 0 : exp_nonpositive(x); });
  }

  /// Joins one pass's result to those before. Only the row's last pass writes it out.
  VICINAL_HOST_DEVICE void finish(Index row, RowPart part, Partial partial) const {
    if (part >= RowPart::middle) partial = join(load(in_.carry, row), partial);
    if (part == RowPart::first || part == RowPart::middle) return keep(in_.carry, row, partial);
    const Partial whole = ir::closed(sink_.kind, partial, false);
    store(0, sink_.is_wide, row, whole.value);
    if (sink_.kind != SinkKind::softmax) return;
    store(1, sink_.has_wide_logits, row, whole.top);
    store(2, sink_.has_wide_logits, row, whole.total);
  }

 private:
  VICINAL_HOST_DEVICE Index place(Index row) const {
    return row * in_.partial_stride + sink_.offset + in_.padded_column(head_, channel_);
  }

  VICINAL_HOST_DEVICE void store(int which, bool is_wide, Index row, float value) const {
    const View& view = in_.results[sink_.result + which];
    if (is_wide) return row_of(view, row).set(Index{head_} * in_.channels + channel_, value);
    if (channel_ == 0 && (head_ == 0 || view.head_step != 0)) *view.number(row, head_) = value;
  }

  const Arguments& in_;
  const SinkPlace& sink_;
  int head_;
  int channel_;
};

/// The chunks of a row are joined in a fixed order, so there are no float atomics.
VICINAL_HOST_DEVICE inline void join_chunks(const Arguments& in, SplitRow split, int sink,
                                            int column) {
  if (ir::floats_of(in.sinks[sink].kind) == 0 || split.slots == 0) return;
  const int head = column / in.channels;
  const SinkColumn at(in, sink, head, column - head * in.channels);
  const Index end = Index{split.first_slot} + split.slots;
  Index slot = split.first_slot;
  Partial whole = at.load(in.partials, slot++);
  // A hub has hundreds, and one thread waits for them all.
  for (std::array<Partial, 8> batch{}; slot + std::ssize(batch) <= end;) {
    for (Partial& next : batch) next = at.load(in.partials, slot++);
    for (const Partial& next : batch) whole = at.join(whole, next);
  }
  while (slot < end) whole = at.join(whole, at.load(in.partials, slot++));
  at.finish(split.row, split.part, whole);
}

/// Lays narrow operands side by side for each head, so that an edge gets them with one load.
struct Interleave {
  View inputs[32];  // NOLINT(*-c-arrays)
  int count;
  int heads;
  Index rows;
  View output;

  VICINAL_HOST_DEVICE void apply(Index row, int head) const {
    for (int i = 0; i < count; ++i) output.number(row, head)[i] = *inputs[i].number(row, head);
  }
};

}  // namespace vicinal::region

namespace vicinal::cuda {
void join_chunks(Context& context, const region::Arguments& in, const SplitRow* rows, Index count);
void run(Context& context, const region::Interleave& op);
}  // namespace vicinal::cuda
