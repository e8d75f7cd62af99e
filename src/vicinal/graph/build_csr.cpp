// Entries are distributed into buckets of neighbouring rows, straight into the result's arrays, and
// each bucket is then sorted in the cache. The blocks are freed as the arrays fill, so the peak is
// about twice the result.
#include "vicinal/graph/build_csr.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

/// A row's place in its bucket.
using Place = std::uint16_t;

constexpr Index bucket_entries = 1 << 15;
/// Beyond this, dealing misses the cache and the TLB.
constexpr Index most_buckets = 1 << 11;
constexpr int most_digit_bits = 11;

int bits_for(Index count) {
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::max<Index>(count - 1, 0))));
}

Tensor in_pages(DType dtype, Index count) {
  const Layout layout = Layout::contiguous(dtype, {count});
  return {{allocate_pages(layout.bytes()), layout.bytes(), Device::cpu()}, layout};
}

struct Arrays {
  Place* places;
  NodeId* columns;
  float* values;

  Arrays from(Index first) const {
    return {places + first, columns + first, values == nullptr ? nullptr : values + first};
  }
};

/// A stable counting sort by `key(i)`, which is under `keys`. `ends` gets where each key ends.
void sort_by(const Arrays& from, const Arrays& to, Index count, Index keys, Index* ends,
             const auto& key) {
  std::fill_n(ends, keys, 0);
  for (Index i = 0; i < count; ++i) ++ends[key(i)];
  std::exclusive_scan(ends, ends + keys, ends, Index{0});
  for (Index i = 0; i < count; ++i) {
    const Index at = ends[key(i)]++;
    to.places[at] = from.places[i];
    to.columns[at] = from.columns[i];
    if (from.values != nullptr) to.values[at] = from.values[i];
  }
}

class Builder {
 public:
  Builder(Entries entries, bool mirrors)
      : entries_(std::move(entries)),
        mirrors_(mirrors),
        shift_(std::clamp(bits_for(entries_.rows) -
                              bits_for(std::min(entries_.count / bucket_entries, most_buckets)),
                          0, 8 * int{sizeof(Place)})),
        buckets_(ceil_div(entries_.rows, Index{1} << shift_)),
        starts_(buckets_ + 1),
        matrix_{.rows = entries_.rows,
                .columns = entries_.columns,
                .offsets = Tensor::host(DType::int64, {entries_.rows + 1})} {}

  Csr build() && {
    count();
    const Index total = starts_.back();
    matrix_.indices = in_pages(DType::int32, total);
    const auto has_values = [](const EntryBlock& block) { return !block.values.empty(); };
    if (std::ranges::any_of(entries_.blocks, has_values)) {
      matrix_.values = in_pages(DType::float32, total);
    }
    const auto places = allocate_pages(total * Index{sizeof(Place)});
    arrays_ = {reinterpret_cast<Place*>(places.get()), matrix_.indices.data<NodeId>(),
               matrix_.values.data<float>()};
    distribute();
    *matrix_.offsets.data<Index>() = 0;
    parallel_attempts(buckets_, 1, [&](Index bucket, Index) { sort(bucket); });
    return matrix_;
  }

 private:
  /// Calls `take(row, column, i)` for each entry i and for its mirror image.
  void each_entry(const EntryBlock& block, const auto& take) const {
    for (Index i = 0; i < block.size(); ++i) {
      take(block.rows[i], block.columns[i], i);
      if (mirrors_ && block.rows[i] != block.columns[i]) take(block.columns[i], block.rows[i], i);
    }
  }

  std::vector<Index> sizes_in(const EntryBlock& block) const {
    std::vector<Index> sizes(buckets_);
    each_entry(block, [&, shift = shift_](NodeId row, NodeId, Index) { ++sizes[row >> shift]; });
    return sizes;
  }

  void count() {
    std::mutex adding;
    parallel_attempts(std::ssize(entries_.blocks), 1, [&](Index block, Index) {
      const std::vector<Index> sizes = sizes_in(entries_.blocks[block]);
      const std::scoped_lock lock(adding);
      std::ranges::transform(sizes, starts_, starts_.begin(), std::plus<>());
    });
    std::exclusive_scan(starts_.begin(), starts_.end(), starts_.begin(), Index{0});
  }

  /// A few blocks at a time. Each is told where its entries go, so that they keep their order.
  void distribute() {
    std::vector<Index> next = starts_;
    const Index wave = Index{4} * thread_count();
    for (std::span rest(entries_.blocks); !rest.empty();) {
      const Index count = std::min(wave, std::ssize(rest));
      std::vector<std::vector<Index>> cursors(count);
      parallel_attempts(count, 1, [&](Index i, Index) { cursors[i] = sizes_in(rest[i]); });
      for (std::vector<Index>& cursor : cursors) {
        for (Index b = 0; b < buckets_; ++b) {
          cursor[b] = std::exchange(next[b], next[b] + cursor[b]);
        }
      }
      parallel_for(count, 1,
                   [&](Index i) { distribute(std::exchange(rest[i], {}), cursors[i].data()); });
      rest = rest.subspan(count);
    }
  }

  void distribute(const EntryBlock& block, Index* cursor) const {
    each_entry(block, [&, to = arrays_, shift = shift_](NodeId row, NodeId column, Index i) {
      const Index at = cursor[row >> shift]++;
      to.places[at] = static_cast<Place>(row & ((1 << shift) - 1));
      to.columns[at] = column;
      if (to.values != nullptr) to.values[at] = block.values[i];
    });
  }

  /// By each digit of the column, and then by row.
  void sort(Index bucket) const {
    const Index first = starts_[bucket];
    const Index count = starts_[bucket + 1] - first;
    const Arrays home = arrays_.from(first);
    std::vector<Place> places(count);
    std::vector<NodeId> columns(count);
    std::vector<float> values(home.values == nullptr ? 0 : count);
    Arrays from = home;
    Arrays to{places.data(), columns.data(), home.values == nullptr ? nullptr : values.data()};

    const int bits =
        std::is_sorted(home.columns, home.columns + count) ? 0 : bits_for(matrix_.columns);
    const Index digits = ceil_div(bits, most_digit_bits);
    const Index digit_bits = ceil_div(bits, std::max<Index>(digits, 1));
    std::vector<Index> ends(Index{1} << digit_bits);
    for (Index digit = 0; digit < digits; ++digit, std::swap(from, to)) {
      const auto key = [all = from.columns, shift = digit * digit_bits,
                        mask = std::ssize(ends) - 1](Index i) { return (all[i] >> shift) & mask; };
      sort_by(from, to, count, std::ssize(ends), ends.data(), key);
    }
    const Index first_row = bucket << shift_;
    const Index rows = std::min(Index{1} << shift_, matrix_.rows - first_row);
    Index* row_ends = matrix_.offsets.data<Index>() + first_row + 1;
    sort_by(from, to, count, rows, row_ends, [all = from.places](Index i) { return all[i]; });
    for (Index row = 0; row < rows; ++row) row_ends[row] += first;
    if (to.columns == home.columns) return;
    std::ranges::copy(columns, home.columns);
    std::ranges::copy(values, home.values);
  }

  Entries entries_;
  bool mirrors_;
  int shift_;
  Index buckets_;
  std::vector<Index> starts_;
  Csr matrix_;
  Arrays arrays_{};
};

}  // namespace

Csr sorted_rows(Entries entries, bool mirrors) {
  return Builder(std::move(entries), mirrors).build();
}

}  // namespace vicinal
