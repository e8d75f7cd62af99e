#include "vicinal/kernels/spmm/dense_blocks.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "vicinal/core/half.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/communities.hpp"

namespace vicinal {
namespace {

/// Measured on an H100, in the time that it takes to gather one entry.
struct Costs {
  int least_uses;  ///< of a source, by a panel's rows
  Index source;
  Index row;  ///< to split its values, and to carry its total
};

Costs costs_of(const Csr& matrix) {
  return matrix.values ? Costs{6, 7, 20} : Costs{4, 5, 20};
}

/// A block of threads takes a whole panel, and must not outlast the rest.
constexpr Index most_sources = 1 << 14;

/// What one thread knows of each column, while it works on a panel.
class PanelReader {
 public:
  PanelReader(const Csr& matrix, const std::vector<NodeId>& order)
      : matrix_(view_of(matrix)),
        order_(&order),
        least_uses_(costs_of(matrix).least_uses),
        marks_(matrix.columns) {}

  struct Choice {
    std::vector<NodeId> sources;
    Index entries = 0;  ///< that they cover
  };

  Choice choose(Index panel) {
    std::array<Index, DenseBlock::rows + 1> with_uses{};
    std::vector<NodeId> named;
    for_entries(panel, [&](int, NodeId, NodeId column, float, bool is_new) {
      if (is_new && marks_[column].uses++ == 0) named.push_back(column);
    });
    for (const NodeId column : named) ++with_uses[marks_[column].uses];
    int least = DenseBlock::rows + 1;
    for (Index count = 0; least > least_uses_ && count + with_uses[least - 1] <= most_sources;) {
      count += with_uses[--least];
    }
    // Those with one use fewer fill what room is left.
    Index room = least == least_uses_ ? 0 : most_sources;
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

  /// Calls `in_block(row's place in the panel, source's number, value)` or `in_rest(row, column,
  /// value)` for each entry.
  template <class InBlock, class InRest>
  void distribute(Index panel, const std::vector<NodeId>& sources, const InBlock& in_block,
                  const InRest& in_rest) {
    for (std::uint16_t count = 0; const NodeId source : sources) {
      marks_[source] = {.number = ++count};
    }
    for_entries(panel, [&](int place, NodeId row, NodeId column, float value, bool is_new) {
      const int number = marks_[column].number;
      if (number > 0 && is_new) return in_block(place, number - 1, value);
      if (number == 0) marks_[column] = {};
      in_rest(row, column, value);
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
      for (Index e = matrix_.offsets[row], end = matrix_.offsets[row + 1]; e < end; ++e) {
        const NodeId column = matrix_.indices[e];
        visit(place, row, column, matrix_.value(e),
              column != row && std::exchange(marks_[column].last_user, user) != user);
      }
    }
  }

  CsrView matrix_;
  const std::vector<NodeId>* order_;
  int least_uses_;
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
    const Costs costs = costs_of(*matrix_);
    std::atomic<Index> gain = 0;
    for_panels(every, [&](PanelReader& reader, Index panel) {
      const auto [sources, entries] = reader.choose(panel);
      gain += entries - costs.source * round_up(std::ssize(sources), DenseBlock::columns);
    });
    return every * gain - costs.row * matrix_->rows > matrix_->entries() / 20;
  }

  DenseBlocks find() {
    std::vector<Index> offsets(matrix_->rows + 1);
    for_panels(1, [&](PanelReader& reader, Index panel) {
      sources_[panel] = reader.choose(panel).sources;
      reader.distribute(
          panel, sources_[panel], [](int, int, float) {},
          [&](NodeId row, NodeId, float) { ++offsets[row + 1]; });
    });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    DenseBlocks dense{.order = Tensor::of(order_),
                      .rest = {matrix_->rows, matrix_->columns, Tensor::of(offsets),
                               Tensor::host(DType::int32, {offsets.back()})}};
    if (matrix_->values) {
      dense.rest.values = Tensor::host(DType::float32, {offsets.back()});
      dense.values.resize(panel_count() * DenseBlock::strips);
    }

    std::vector<Panel> panels;
    Index count = 0;
    for (const std::vector<NodeId>& sources : sources_) {
      const Index blocks = ceil_div(std::ssize(sources), DenseBlock::columns);
      panels.push_back({count, static_cast<std::int32_t>(blocks),
                        static_cast<NodeId>(std::ssize(panels) * DenseBlock::rows)});
      count += blocks;
    }
    dense.blocks = Tensor::host(DType::int8, {count * Index{sizeof(DenseBlock)}});
    auto* blocks = reinterpret_cast<DenseBlock*>(dense.blocks.storage().data.get());
    for_panels(1, [&](PanelReader& reader, Index panel) {
      fill(reader, panel,
           {blocks + panels[panel].first_block,
            blocks + panels[panel].first_block + panels[panel].blocks},
           offsets, dense);
    });
    // Coarsely, so that panels which share their sources still run together.
    std::ranges::stable_sort(panels, std::greater(), [](Panel panel) { return panel.blocks / 64; });
    dense.panels = Tensor::of_records(panels);
    return dense;
  }

 private:
  Index panel_count() const { return std::ssize(sources_); }

  /// `ends` say how far each row of the rest has come.
  void fill(PanelReader& reader, Index panel, std::span<DenseBlock> blocks,
            std::vector<Index>& ends, DenseBlocks& dense) const {
    start_blocks(blocks, sources_[panel]);
    auto* indices = dense.rest.indices.data<NodeId>();
    auto* values = dense.rest.values.data<float>();
    const bool has_values = !dense.values.empty();
    const std::size_t width = has_values ? blocks.size() * DenseBlock::columns : 0;
    std::vector<float> spread(DenseBlock::rows * width);
    const auto in_block = [&](int row, int source, float value) {
      const int column = source % DenseBlock::columns;
      blocks[source / DenseBlock::columns].bits[DenseBlock::word_of(row, column)] |=
          DenseBlock::bit_of(row, column);
      if (has_values) spread[row * width + source] = value;
    };
    reader.distribute(panel, sources_[panel], in_block,
                      [&](NodeId row, NodeId column, float value) {
                        if (has_values) values[ends[row]] = value;
                        indices[ends[row]++] = column;
                      });
    for (int strip = 0; has_values && strip < DenseBlock::strips; ++strip) {
      auto& pairs = dense.values[panel * DenseBlock::strips + strip];
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        blocks[i].for_pairs(strip, [&](int row, int column) {
          const float* pair = &spread[row * width + i * DenseBlock::columns + column];
          pairs.push_back({pair[0], pair[1]});
        });
      }
    }
  }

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

/// The high part is cut off, not rounded, so that it cannot overflow.
WeightPair split(std::array<float, 2> weights) {
  WeightPair pair{};
  for (std::size_t i = 0; i < 2; ++i) {
    pair.high.at(i) = std::bit_cast<std::uint32_t>(weights.at(i)) >> 16;
    pair.low.at(i) = to_bfloat16(weights.at(i) - from_bfloat16(pair.high.at(i)));
  }
  return pair;
}

}  // namespace

std::vector<Index> first_pairs(const DenseBlocks& dense) {
  std::vector<Index> firsts{0};
  for (const auto& strip : dense.values) firsts.push_back(firsts.back() + std::ssize(strip));
  return firsts;
}

Tensor pack_weights(const DenseBlocks& dense, const float* column_scales) {
  const auto scale = [&](NodeId column) {
    return column_scales != nullptr ? column_scales[column] : 1;
  };
  const std::vector<Index> firsts = first_pairs(dense);
  const Index start = weight_pairs_start(dense.rest.entries());
  Tensor packed = Tensor::host(DType::float32, {start + 2 * firsts.back()});
  auto* weights = packed.data<float>();
  parallel_for(dense.rest.entries(), 1 << 16, [&, rest = view_of(dense.rest)](Index e) {
    weights[e] = rest.values[e] * scale(rest.indices[e]);
  });
  const auto panels = dense.panels.records<Panel>();
  parallel_for(std::ssize(panels) * DenseBlock::strips, 8, [&](Index i) {
    const Panel panel = panels[i / DenseBlock::strips];
    const auto strip = static_cast<int>(i % DenseBlock::strips);
    const Index number = panel.first_place / DenseBlock::strip_rows + strip;
    auto from = dense.values[number].begin();
    auto* to = reinterpret_cast<WeightPair*>(weights + start) + firsts[number];
    for (const DenseBlock& block :
         dense.blocks.records<DenseBlock>().subspan(panel.first_block, panel.blocks)) {
      block.for_pairs(strip, [&](int, int column) {
        const auto [left, right] = *from++;
        *to++ =
            split({left * scale(block.sources[column]), right * scale(block.sources[column + 1])});
      });
    }
  });
  return packed;
}

std::optional<DenseBlocks> find_dense_blocks(const Csr& matrix, const Tensor& labels,
                                             bool must_pay) {
  BlockFinder finder(matrix, labels);
  if (must_pay && !finder.pays()) return std::nullopt;
  return finder.find();
}

}  // namespace vicinal
