// Each thread takes a trapezoid of planes, and sweeps it once for all of a pass's steps, so that a
// plane is still in the cache for its next step. The valleys between the trapezoids follow.
#include <algorithm>
#include <cstring>
#include <vector>

#include "vicinal/fdtd/kernels/kernels.hpp"
#include "vicinal/fdtd/kernels/plain.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace vicinal::fdtd {
namespace {

/// Eight cells. Sixteen would pad short rows and thin layers more, and memory sets the pace.
struct Floats {
  static constexpr int cells = 8;
  using Word = float;
  using Vector = float __attribute__((vector_size(32)));
  using Integers = int __attribute__((vector_size(32)));
  static constexpr Integers lanes{0, 1, 2, 3, 4, 5, 6, 7};

  Vector v;

  Floats() = default;
  Floats(const Vector& vector) : v(vector) {}
  // For AVX2, GCC would copy the struct in halves, and the next load of the whole would stall.
  Floats(const Floats& other) : v(other.v) {}
  Floats& operator=(const Floats& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    v = other.v;
    return *this;
  }

  static Floats all(float value) { return {Vector{} + value}; }
  static Floats scaled(const float* values, float by) {
    Floats given;
    std::memcpy(&given.v, values, sizeof(Vector));
    return {given.v * by};
  }

  Floats with(int cell, float value) const { return {lanes == cell ? Vector{} + value : v}; }

  /// At a row's ends this reads one value of another row, and replaces it.
  template <int Step>
  static Floats beside(const Floats* row, int column, int row_cells) {
    const auto* values = reinterpret_cast<const float*>(row);
    const int first = column * cells;
    Floats moved;
    std::memcpy(&moved.v, values + first + Step, sizeof(Vector));
    if (Step < 0) return first == 0 ? moved.with(0, values[row_cells - 1]) : moved;
    return first + cells >= row_cells ? moved.with(row_cells - 1 - first, values[0]) : moved;
  }

  static Floats mad(const Floats& a, const Floats& b, const Floats& c) { return {a.v * b.v + c.v}; }
  Floats operator+(const Floats& other) const { return {v + other.v}; }
  Floats operator-(const Floats& other) const { return {v - other.v}; }
  Floats operator*(const Floats& other) const { return {v * other.v}; }
  Floats operator-() const { return {-v}; }
  Floats magnitude() const {
    return {reinterpret_cast<Vector>(reinterpret_cast<Integers>(v) & 0x7fffffff)};
  }
  bool is_marked() const { return std::bit_cast<int>(v[0]) < 0; }
};

/// Ahead of every wave the fields fade through the subnormal numbers, which are very slow.
class FlushToZero {
 public:
#ifdef __x86_64__
  FlushToZero() { _mm_setcsr(before_ | 0x8040); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#endif
};

/// Less than this is not worth waking a thread for.
constexpr Index packs_per_task = 1 << 13;

class CpuSweep {
 public:
  CpuSweep(Simd simd, const Grid& grid, void* state) : simd_(simd), grid_(&grid), state_(state) {}

  void run(const Trapezoid& whole) const {
    const int planes = whole.end - whole.begin;
    const Index threads =
        std::min<Index>(thread_count(), planes * grid_->place(grid_->rows, 0) / packs_per_task);
    if (threads <= 1) return sweep(whole);
    // Valleys must not touch, and beyond two pieces for each thread they only add traffic.
    const int most = planes / (2 * whole.steps);
    if (most < threads) return whole.by_half_steps([&](const HalfStep& half) { share_rows(half); });
    const auto pieces = static_cast<int>(most >= 16 * threads ? 2 * threads : threads);
    const auto seam = [&](Index i) { return whole.begin + static_cast<int>(planes * i / pieces); };
    parallel_for(pieces, 1, [&](Index i) {
      sweep({seam(i), i == 0 ? whole.begin_slope : 1, seam(i + 1),
             i + 1 == pieces ? whole.end_slope : -1, whole.step, whole.steps});
    });
    parallel_for(pieces - 1, 1, [&](Index i) {
      sweep({seam(i + 1), -1, seam(i + 1), 1, whole.step, whole.steps});
    });
  }

 private:
  /// As a wavefront: each half step follows a plane behind the one before it, or level with it.
  void sweep(const Trapezoid& piece) const {
    [[maybe_unused]] const FlushToZero flushing;
    for (int front = piece.begin; front < piece.end + 2 * piece.steps; ++front) {
      for (int i = 0; i < 2 * piece.steps; ++i) {
        const HalfStep half = piece.half(i / 2, i % 2);
        const int plane = front - i / 2 - half.side;
        if (plane >= half.begin && plane < half.end) update(half, plane, 0, grid_->rows);
      }
    }
  }

  void share_rows(const HalfStep& half) const {
    const Index rows = grid_->rows;
    const Index block = ceil_div(packs_per_task, grid_->columns);
    parallel_blocks((half.end - half.begin) * rows, block, [&](Index begin, Index end) {
      [[maybe_unused]] const FlushToZero flushing;
      for (Index plane = begin / rows; plane * rows < end; ++plane) {
        update(half, half.begin + static_cast<int>(plane),
               static_cast<int>(std::max<Index>(begin - plane * rows, 0)),
               static_cast<int>(std::min(end - plane * rows, rows)));
      }
    });
  }

  void update(const HalfStep& half, int plane, int first_row, int end_row) const {
    with_update_kind(*grid_, half.side, [&]<class Kind>(Kind) {
      vectorized(simd_, [&] {
        const Grid grid = *grid_;  // so that no store can be thought to change it
        for (int part = 0; part < grid.parts; ++part) {
          for (int row = first_row; row < end_row; ++row) {
            const RowUpdate<Floats, Kind> update_pack(grid, state_, plane, row, half.step, part);
            for (int column = 0; column < grid.columns; ++column) update_pack(column);
          }
        }
      });
    });
  }

  Simd simd_;
  const Grid* grid_;
  void* state_;
};

void sample_on_cpu(const Sampling& sampling) {
  parallel_blocks(sampling.items, rows_per_block(4 + sampling.frequencies / 8),
                  [&](Index begin, Index end) {
                    const Sampling own = sampling;  // so that no store can be thought to change it
                    own.take(begin, end, 0, own.frequencies);
                  });
}

float largest_on_cpu(Simd simd, const FieldView& fields, int first, int end) {
  std::vector<std::uint32_t> most(end - first);
  const Index block = ceil_div(1 << 20, fields.plane_values());
  vectorized_blocks(simd, end - first, block, [&](Index begin, Index stop) {
    const FieldView view = fields;
    for (Index i = begin; i < stop; ++i) {
      std::uint32_t bits = 0;
      for (Index item = 0; item < view.plane_items(); ++item) {
        bits = std::max(bits, view.magnitude_bits(first + i, item));
      }
      most[i] = bits;
    }
  });
  return std::bit_cast<float>(std::ranges::max(most));
}

float spread_on_cpu(const Spreading& spreading) {
  const Grid& grid = spreading.grid;
  std::vector<float> least(grid.planes);
  parallel_for(grid.planes, 1, [&](Index plane) {
    float own = std::numeric_limits<float>::infinity();
    for (int row = 0; row < grid.rows; ++row) {
      for (int cell = 0; cell < grid.row_cells; ++cell) {
        own = std::min(own, spreading.fill(static_cast<int>(plane), row, cell));
      }
    }
    least[plane] = own;
  });
  return std::ranges::min(least);
}

void mark_on_cpu(const Marking& marking) {
  for (Index i = 0; i < marking.count; ++i) marking.mark(i);
}

}  // namespace

Kernels cpu_kernels(Context& context) {
  const Simd simd = context.simd();
  return {.pack_cells = Floats::cells,
          .sweep = [simd](const Grid& grid, void* state,
                          const Trapezoid& whole) { CpuSweep(simd, grid, state).run(whole); },
          .sample = sample_on_cpu,
          .largest = [simd](const FieldView& fields, int begin,
                            int end) { return largest_on_cpu(simd, fields, begin, end); },
          .spread = spread_on_cpu,
          .mark = mark_on_cpu};
}

}  // namespace vicinal::fdtd
