#include "vicinal/graph/parts.hpp"

#include <cmath>

#include "vicinal/core/random.hpp"
#include "vicinal/graph/build_csr.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/entry_pool.hpp"

namespace vicinal {
namespace {

/// That a process sends at once.
constexpr Index entries_in_wave = 1 << 20;

struct SentEntry {
  NodeId row;
  NodeId column;
  float value;
};

/// By a hash, since hubs often have ids that are alike.
int holder_of(NodeId row, int holders) {
  return static_cast<int>(RandomKey(0).word(row) % static_cast<std::uint32_t>(holders));
}

/// Takes blocks from the front of `rest`, frees them, and gives their entries by holder.
std::vector<std::vector<SentEntry>> next_wave(std::span<EntryBlock>& rest, int holders,
                                              bool mirrors) {
  std::vector<std::vector<SentEntry>> lists(holders);
  for (Index taken = 0; !rest.empty() && taken < entries_in_wave; rest = rest.subspan(1)) {
    const EntryBlock block = std::exchange(rest.front(), {});
    taken += block.size();
    for (Index i = 0; i < block.size(); ++i) {
      const NodeId row = block.rows[i];
      const NodeId column = block.columns[i];
      const float value = block.values.empty() ? 1 : block.values[i];
      lists[holder_of(row, holders)].push_back({row, column, value});
      if (mirrors && row != column) {
        lists[holder_of(column, holders)].push_back({column, row, value});
      }
    }
  }
  return lists;
}

Entries sent_to_holders(Communicator& ranks, Entries entries, bool mirrors, bool with_values) {
  std::vector<std::vector<EntryBlock>> by_sender(ranks.size());
  EntryPool pool;
  for (std::span rest(entries.blocks); ranks.max(rest.size()) > 0;) {
    const auto lists = next_wave(rest, ranks.size(), mirrors);
    const auto received = ranks.all_to_all<SentEntry>({lists.begin(), lists.end()});
    for (int sender = 0; sender < ranks.size(); ++sender) {
      EntryBuffer buffer = pool.buffer(std::ssize(received[sender]), with_values);
      for (const SentEntry entry : received[sender]) {
        buffer.add(entry.row, entry.column, entry.value);
      }
      by_sender[sender].push_back(buffer.block());
    }
  }
  Entries own{entries.rows, entries.columns};
  for (std::vector<EntryBlock>& blocks : by_sender) {
    for (EntryBlock& block : blocks) own.add(std::move(block));
  }
  return own;
}

/// Sends to the rank so many ahead, and gives what the one as many behind has sent.
template <class T>
std::vector<T> pass_on(Communicator& ranks, std::span<const T> values, int ahead) {
  const auto rank_at = [&](int step) {
    return (ranks.rank() + ranks.size() + step) % ranks.size();
  };
  std::vector<std::span<const T>> for_each(ranks.size());
  for_each[rank_at(ahead)] = values;
  return std::move(ranks.all_to_all(for_each)[rank_at(-ahead)]);
}

/// What one holder has of the rows that were asked for.
struct HeldRows {
  std::vector<Index> offsets;
  std::vector<NodeId> indices;
  std::vector<float> values;
};

}  // namespace

Csr make_csr(const Holders& holders, Entries entries, CsrOptions options) {
  if (!holders.are_several()) return make_csr(std::move(entries), options);
  const auto has_values = [](const EntryBlock& block) { return !block.values.empty(); };
  const bool with_values = holders->max(std::ranges::count_if(entries.blocks, has_values)) > 0;
  Csr held = make_csr(sent_to_holders(*holders, std::move(entries), options.mirror, with_values),
                      {.repeats = options.repeats});
  if (with_values) held.values = entry_values(held);
  return held;
}

Csr held_range(const Holders& holders, Csr whole) {
  if (!holders.are_several()) return whole;
  const ItemRange own = entries_in_part(whole.offsets, holders.part());
  whole.offsets = offsets_within(whole.offsets, own);
  for (Tensor* array : {&whole.indices, &whole.values}) {
    if (*array) *array = array->reshape({array->size()}).slice(0, own.first, own.size());
  }
  return whole;
}

Csr transpose(const Holders& holders, const Csr& held) {
  if (!holders.are_several()) return transpose(held);
  Entries entries = entries_of(held);
  entries.transpose();
  return make_csr(holders, std::move(entries));
}

Tensor whole_offsets(const Holders& holders, const Csr& held) {
  if (!holders.are_several()) return held.offsets;
  const auto own = held.offsets.span<const Index>();
  return Tensor::of(combine_each(*holders, std::vector(own.begin(), own.end())));
}

ItemRange entries_in_part(const Tensor& offsets, FilePart part) {
  const auto all = offsets.span<const Index>();
  const ItemRange even = part.of(all.back());
  return {*std::ranges::lower_bound(all, even.first), *std::ranges::lower_bound(all, even.end)};
}

Tensor offsets_within(const Tensor& offsets, ItemRange entries) {
  const auto all = offsets.span<const Index>();
  if (entries.size() == all.back()) return offsets;
  Tensor own = Tensor::host(DType::int64, offsets.shape());
  std::ranges::transform(all, own.data<Index>(), [&](Index offset) {
    return std::clamp(offset, entries.first, entries.end) - entries.first;
  });
  return own;
}

Csr take_rows(const Holders& holders, const Csr& held, const Tensor& rows) {
  if (!holders.are_several()) return take_rows(held, rows);
  std::vector<HeldRows> answers;
  answers.reserve(holders->size());
  std::vector<Index> offsets(rows.size() + 1);
  for (int step = 0; step < holders->size(); ++step) {
    const Csr own = take_rows(held, Tensor::of(pass_on(*holders, rows.span<const NodeId>(), step)));
    answers.push_back({pass_on(*holders, own.offsets.span<const Index>(), -step),
                       pass_on(*holders, own.indices.span<const NodeId>(), -step),
                       pass_on(*holders, own.values.span<const float>(), -step)});
    std::ranges::transform(offsets, answers.back().offsets, offsets.begin(), std::plus());
  }
  Csr taken{rows.size(), held.columns, Tensor::of(offsets),
            Tensor::host(DType::int32, {offsets.back()}),
            held.values ? Tensor::host(DType::float32, {offsets.back()}) : Tensor()};
  auto* indices = taken.indices.data<NodeId>();
  auto* values = taken.values.data<float>();
  for (HeldRows& each : answers) {
    const HeldRows answer = std::move(each);
    parallel_for(taken.rows, 1024, [&](Index row) {
      const Index first = answer.offsets[row];
      const Index length = answer.offsets[row + 1] - first;
      std::copy_n(answer.indices.data() + first, length, indices + offsets[row]);
      if (values != nullptr) {
        std::copy_n(answer.values.data() + first, length, values + offsets[row]);
      }
    });
  }
  return taken;
}

Features take_rows(const Features& features, const Tensor& rows) {
  const Holders& holders = features.holders();
  if (features.is_sparse()) return Features(take_rows(holders, features.held_sparse(), rows));
  if (!holders.are_several()) return Features(take_rows(features.dense(), rows));
  const Index width = features.columns();
  const Tensor taken = Tensor::host(DType::float32, {rows.size(), width});
  std::ranges::fill(taken.span<float>(), NAN);
  for (int step = 0; step < holders->size(); ++step) {
    std::vector<NodeId> places = pass_on(*holders, rows.span<const NodeId>(), step);
    for (NodeId& node : places) node = features.place_of(node);
    const std::vector<NodeId> found =
        rows_where(std::ssize(places), [&](Index i) { return places[i] >= 0; });
    const Tensor own = take_rows(features.held(), Tensor::of(take_items(places, found)));
    const std::vector<NodeId> answered = pass_on(*holders, std::span(found), -step);
    const std::vector<float> values = pass_on(*holders, own.span<const float>(), -step);
    parallel_for(std::ssize(answered), rows_per_block(width),
                 [&, to = taken.data<float>()](Index i) {
                   std::copy_n(values.data() + i * width, width, to + answered[i] * width);
                 });
  }
  return Features(taken);
}

std::vector<float> map_rows(const Features& features,
                            const std::function<float(const float*)>& of) {
  const Tensor held = features.held();
  const ConstMatrix rows = held.matrix();
  std::vector<float> own(features.rows());
  for (Index node = 0; node < features.rows(); ++node) {
    if (const NodeId place = features.place_of(node); place >= 0) own[node] = of(rows.row(place));
  }
  return combine_each(*features.holders(), std::move(own));
}

}  // namespace vicinal
