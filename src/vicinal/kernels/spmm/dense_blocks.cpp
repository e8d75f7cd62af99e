#include "vicinal/kernels/spmm/dense_blocks.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/communities.hpp"

namespace vicinal {
namespace {

// Measured on an H100, in the time that it takes to gather one entry.
constexpr int least_uses = 4;  ///< of a source, by a panel's rows
constexpr Index source_cost = 5;
constexpr Index row_cost = 20;  ///< to split its values, and to carry its total

/// A block of threads takes a whole panel, and must not outlast the rest.
constexpr Index most_sources = 1 << 14;

/// What one thread knows of each column, while it works on a panel.
class PanelReader {
 public:
  PanelReader(const Csr& matrix, const std::vector<NodeId>& order)
      : matrix_(view_of(matrix)), order_(&order), marks_(matrix.columns) {}

  struct Choice {
    std::vector<NodeId> sources;
    Index entries = 0;  ///< that they cover
  };

  Choice choose(Index panel) {
    std::array<Index, DenseBlock::rows + 1> with_uses{};
    std::vector<NodeId> named;
    for_entries(panel, [&](int, NodeId, NodeId column, bool is_new) {
      if (is_new && marks_[column].uses++ == 0) named.push_back(column);
    });
    for (const NodeId column : named) ++with_uses[marks_[column].uses];
    int least = DenseBlock::rows + 1;
    for (Index count = 0; least > least_uses && count + with_uses[least - 1] <= most_sources;) {
      count += with_uses[--least];
    }
    // Those with one use fewer fill what room is left.
    Index room = least == least_uses ? 0 : most_sources;
    for (int uses = least; uses <= DenseBlock::rows; ++uses) room -= with_uses[uses];
    Choice choice;
    for (const NodeId column : named) {
      const int uses = std::exchange(marks_[column], {}).uses;
      if (uses < least - 1 || (uses < least && room-- <= 0)) continue;
      choice.sources.push_back(column);
      choice.entries += uses;
    }
    return choice;
  }

  /// Calls `in_block(row's place in the panel, source's number)` or `in_rest(row, column)` for each
  /// entry.
  template <class InBlock, class InRest>
  void distribute(Index panel, const std::vector<NodeId>& sources, const InBlock& in_block,
                  const InRest& in_rest) {
    for (std::uint16_t count = 0; const NodeId source : sources) {
      marks_[source] = {.number = ++count};
    }
    for_entries(panel, [&](int place, NodeId row, NodeId column, bool is_new) {
      const int number = marks_[column].number;
      if (number > 0 && is_new) return in_block(place, number - 1);
      if (number == 0) marks_[column] = {};
      in_rest(row, column);
    });
    for (const NodeId source : sources) marks_[source] = {};
  }

 private:
  struct Mark {
    std::uint16_t number = 0;  ///< among the sources, from 1
    std::uint8_t uses = 0;
    std::uint8_t last_user = 0;  ///< from 1
  };

  /// An entry is new unless it is a repeat, or on the diagonal.
  template <class Visit>
  void for_entries(Index panel, const Visit& visit) {
    const Index first = panel * DenseBlock::rows;
    for (int place = 0; place < DenseBlock::rows && first + place < std::ssize(*order_); ++place) {
      const NodeId row = (*order_)[first + place];
      const auto user = static_cast<std::uint8_t>(place + 1);
      const std::span columns(matrix_.indices + matrix_.offsets[row], matrix_.length(row));
      for (const NodeId column : columns) {
        visit(place, row, column,
              column != row && std::exchange(marks_[column].last_user, user) != user);
      }
    }
  }

  CsrView matrix_;
  const std::vector<NodeId>* order_;
  std::vector<Mark> marks_;
};

std::vector<NodeId> longest_first_by_community(const Csr& matrix, const Tensor& labels) {
  std::vector<NodeId> order = order_by_community(labels);
  const auto* label = labels.data<NodeId>();
  const CsrView view = view_of(matrix);
  std::vector<Index> starts;
  for (Index i = 0; i < matrix.rows; ++i) {
    if (i == 0 || label[order[i]] != label[order[i - 1]]) starts.push_back(i);
  }
  starts.push_back(matrix.rows);
  parallel_for(std::ssize(starts) - 1, 4, [&](Index i) {
    std::stable_sort(order.begin() + starts[i], order.begin() + starts[i + 1],
                     [&](NodeId a, NodeId b) { return view.length(a) > view.length(b); });
  });
  return order;
}

class BlockFinder {
 public:
  BlockFinder(const Csr& matrix, const Tensor& labels)
      : matrix_(&matrix),
        order_(longest_first_by_community(matrix, labels)),
        sources_(ceil_div(matrix.rows, DenseBlock::rows)) {}

  bool pays() const {
    // A prime, so as not to fall in step with the communities.
    const Index every = panel_count() < 1000 ? 1 : 13;
    std::atomic<Index> gain = 0;
    for_panels(every, [&](PanelReader& reader, Index panel) {
      const auto [sources, entries] = reader.choose(panel);
      gain += entries - source_cost * round_up(std::ssize(sources), DenseBlock::columns);
    });
    return every * gain - row_cost * matrix_->rows > matrix_->entries() / 20;
  }

  DenseBlocks find() {
    std::vector<Index> offsets(matrix_->rows + 1);
    for_panels(1, [&](PanelReader& reader, Index panel) {
      sources_[panel] = reader.choose(panel).sources;
      reader.distribute(
          panel, sources_[panel], [](int, int) {}, [&](NodeId row, NodeId) { ++offsets[row + 1]; });
    });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    const Csr rest{matrix_->rows, matrix_->columns, Tensor::of(offsets),
                   Tensor::host(DType::int32, {offsets.back()})};

    std::vector<Panel> panels;
    Index count = 0;
    for (const std::vector<NodeId>& sources : sources_) {
      const Index blocks = ceil_div(std::ssize(sources), DenseBlock::columns);
      panels.push_back({count, static_cast<std::int32_t>(blocks),
                        static_cast<NodeId>(std::ssize(panels) * DenseBlock::rows)});
      count += blocks;
    }
    const Tensor blocks = Tensor::host(DType::int8, {count * Index{sizeof(DenseBlock)}});
    for_panels(1, [&, indices = rest.indices.data<NodeId>()](PanelReader& reader, Index panel) {
      DenseBlock* own =
          reinterpret_cast<DenseBlock*>(blocks.storage().data.get()) + panels[panel].first_block;
      start_blocks(std::span(own, panels[panel].blocks), sources_[panel]);
      const auto set = [own](int row, int source) {
        const int column = source % DenseBlock::columns;
        own[source / DenseBlock::columns].bits[DenseBlock::word_of(row, column)] |=
            DenseBlock::bit_of(row, column);
      };
      reader.distribute(panel, sources_[panel], set,
                        [&](NodeId row, NodeId column) { indices[offsets[row]++] = column; });
    });
    // Coarsely, so that panels which share their sources still run together.
    std::ranges::stable_sort(panels, std::greater(), [](Panel panel) { return panel.blocks / 64; });
    return {Tensor::of(order_), Tensor::of_records(panels), blocks, rest};
  }

 private:
  Index panel_count() const { return std::ssize(sources_); }

  /// The last block is filled up with a source that no bit names.
  static void start_blocks(std::span<DenseBlock> blocks, const std::vector<NodeId>& sources) {
    for (std::size_t next = 0; DenseBlock& block : blocks) {
      for (NodeId& source : block.sources) source = sources[std::min(next++, sources.size() - 1)];
      block.bits = {};
    }
  }

  template <class Body>
  void for_panels(Index every, const Body& body) const {
    std::atomic<Index> next = 0;
    parallel_attempts(thread_count(), 1, [&](Index, Index) {
      PanelReader reader(*matrix_, order_);
      for (Index panel = every * next++; panel < panel_count(); panel = every * next++) {
        body(reader, panel);
      }
    });
  }

  const Csr* matrix_;
  std::vector<NodeId> order_;
  std::vector<std::vector<NodeId>> sources_;  ///< by panel
};

}  // namespace

std::optional<DenseBlocks> find_dense_blocks(const Csr& matrix, const Tensor& labels,
                                             bool must_pay) {
  BlockFinder finder(matrix, labels);
  if (must_pay && !finder.pays()) return std::nullopt;
  return finder.find();
}

}  // namespace vicinal
