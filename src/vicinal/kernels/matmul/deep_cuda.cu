// A block sums one square of the output over a slab of the rows, and a second kernel adds the slabs
// in order. The left factor goes from memory to registers, and the right through shared memory.
#include "vicinal/kernels/matmul/parts.cuh"

// NOLINTBEGIN(bugprone-implicit-widening-*): offsets within a row or a tile fit 32 bits
namespace vicinal::cuda {
namespace {

using namespace parts;

constexpr int deep_threads = 2 * group_threads;
constexpr int square_rows = 2 * tile_side;

struct Slabs {
  Index depth;  ///< of each
  int count;
  Matrix terms;  ///< each slab's sums, one below the other
};

/// One thread's part in a square of `Tiles` tiles across.
template <DType Type, int Tiles>
class DeepProduct {
 public:
  using Parts = Split<Type>;
  static constexpr int columns = Tiles * tile_side;
  static constexpr int stretch_bytes = Tiles * Parts::tile_bytes;
  /// One for each warp group to read, and one to fill.
  static constexpr int stages = 3;
  static constexpr int blocks = Tiles == 1 ? 2 : 1;

  __device__ DeepProduct(const Matmul& op, const Slabs& slabs)
      : op_(&op),
        first_(blockIdx.z * slabs.depth),
        depth_(static_cast<int>(std::min(slabs.depth, op.left.rows - first_))),
        row_(static_cast<int>(blockIdx.x * square_rows + threadIdx.x / warp_size * 16 +
                              threadIdx.x % warp_size / 4 * 2)),
        first_column_(static_cast<int>(blockIdx.y) * columns) {}

  // The two groups meet the barrier on either side of their products, so that one splits values
  // while the other multiplies.
  __device__ void run(Matrix terms) {
    const bool leads = threadIdx.x < group_threads;
    std::array<Totals, Tiles> totals{};
    fetch_right(0), put_right(0);
    fetch_left(0), fetch_right(Parts::depth);
    meet(true);
    for (int k = 0, stage = 0; k < depth_; k += Parts::depth, stage = (stage + 1) % stages) {
      const typename Parts::Left left = fetched_left();
      put_right((stage + 1) % stages);
      const std::uint64_t right = wgmma::describe(wgmma::shared_memory() + stage * stretch_bytes);
      meet(leads);
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        Totals stretch;
        Parts::start(stretch, left, right + tile * Parts::tile_bytes / 16);
        if (tile == 0) {
          // Only now, since publishing waits for all loads.
          fetch_left(k + Parts::depth), fetch_right(k + 2 * Parts::depth);
          prefetch(k + 4 * Parts::depth);
        }
        if (tile == Tiles - 1) meet(!leads);
        wgmma::await();
        Parts::join(totals[tile], stretch);
      }
    }
    store(totals, terms);
  }

 private:
  static constexpr int run_length = 16 / Parts::value_bytes;
  static constexpr int row_threads = columns / run_length;
  static constexpr int runs = Parts::depth * row_threads / deep_threads;

  __device__ static void meet(bool now) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p bar.sync 1, %1; }" ::"r"(int{now}),
                 "n"(deep_threads)
                 : "memory");
  }

  template <int Bytes>
  struct alignas(Bytes) Words {
    std::array<std::uint32_t, Bytes / 4> at;
  };

  /// Of the rows from `k` on that `place` picks. Those beyond the slab are zeros.
  template <class Into>
  __device__ void fetch(Into& into, const ConstAnyMatrix& factor, int k, int column,
                        const auto& place) const {
    const std::byte* from = factor.row(first_ + k).data + column * Parts::value_bytes;
    const int existing = column < factor.columns ? depth_ - k : 0;
    const auto stride = static_cast<unsigned>(factor.stride_bytes);
#pragma unroll
    for (int i = 0; i < std::ssize(into); ++i) {
      into[i] = load_if<typename Into::value_type>(place(i) < existing,
                                                   from + std::uint64_t{stride} * place(i));
    }
  }

  /// A group to each factor, and a thread to each 128 bytes of its stretch.
  __device__ void prefetch(int k) const {
    constexpr int line = 128 / Parts::value_bytes;
    const bool is_left = threadIdx.x < group_threads;
    const ConstAnyMatrix& factor = is_left ? op_->left : op_->right;
    const auto thread = static_cast<int>(threadIdx.x) % group_threads;
    const int across = thread / Parts::depth * line;
    const int column =
        (is_left ? static_cast<int>(blockIdx.x) * square_rows : first_column_) + across;
    k += thread % Parts::depth;
    if (k >= depth_ || column >= factor.columns) return;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(factor.row(first_ + k).data +
                                                  column * Parts::value_bytes));
  }

  __device__ void fetch_left(int k) {
    fetch(left_, op_->left, k + static_cast<int>(threadIdx.x) % 4 * 2, row_,
          [](int i) { return i / 2 * 8 + i % 2; });
  }

  __device__ typename Parts::Left fetched_left() const {
    typename Parts::Left left;
#pragma unroll
    for (int i = 0; i < Parts::depth / 4; ++i) {
      const auto& low = left_[i / 2 * 2].at;
      const auto& high = left_[i / 2 * 2 + 1].at;
      if constexpr (Type == DType::float32) {
        left.set(i / 2, i % 2,
                 Parts::of(__uint_as_float(low[i % 2]), __uint_as_float(high[i % 2])));
      } else {
        left.set(i / 2, i % 2, {__byte_perm(low[0], high[0], i % 2 == 0 ? 0x5410 : 0x7632)});
      }
    }
    return left;
  }

  __device__ static int depth_of_run(int i) {
    return static_cast<int>(threadIdx.x) / row_threads + i * (deep_threads / row_threads);
  }
  __device__ static int column_of_runs() {
    return static_cast<int>(threadIdx.x) % row_threads * run_length;
  }

  __device__ void fetch_right(int k) {
    fetch(right_, op_->right, k + depth_of_run(0), first_column_ + column_of_runs(),
          [](int i) { return i * (deep_threads / row_threads); });
  }

  __device__ void put_right(int stage) const {
    const int column = column_of_runs();
    std::byte* tile = wgmma::shared_memory() + stage * stretch_bytes +
                      column / tile_side * Parts::tile_bytes + column % 8 * 2;
#pragma unroll
    for (int i = 0; i < runs; ++i) {
      std::byte* to = tile + wgmma::place_of(depth_of_run(i), column % tile_side / 8);
      if constexpr (Type == DType::float32) {
        const auto value = [&](int j) { return __uint_as_float(right_[i].at[j]); };
        const std::array pairs{Parts::of(value(0), value(1)), Parts::of(value(2), value(3))};
#pragma unroll
        for (int part = 0; part < Parts::count; ++part, to += Parts::part_bytes) {
          *reinterpret_cast<uint2*>(to) = {pairs[0][part], pairs[1][part]};
        }
      } else {
        *reinterpret_cast<Words<16>*>(to) = right_[i];
      }
    }
    wgmma::publish();
  }

  __device__ void store(const std::array<Totals, Tiles>& totals, Matrix terms) const {
#pragma unroll
    for (int i = 0; i < Tiles * 32; i += 2) {
      const int row = row_ + i / 2 % 2;
      const int column = first_column_ + i / 4 * 8 + static_cast<int>(threadIdx.x) % 4 * 2;
      if (row >= op_->output.rows || column >= terms.columns) continue;
      *reinterpret_cast<float2*>(terms.row(blockIdx.z * op_->output.rows + row) + column) = {
          totals[i / 32][i % 32], totals[i / 32][i % 32 + 1]};
    }
  }

  const Matmul* op_;
  Index first_;
  int depth_;
  int row_;  ///< the first of its two in the output, which are columns of the left factor
  int first_column_;
  std::array<Words<2 * Parts::value_bytes>, Parts::depth / 4> left_;
  std::array<Words<16>, runs> right_;
};

template <class Product>
__global__ __launch_bounds__(deep_threads,
                             Product::blocks) void multiply_deep(const __grid_constant__ Matmul op,
                                                                 const Slabs slabs) {
  if constexpr (wgmma::is_compiled) Product(op, slabs).run(slabs.terms);
}

constexpr int slab_lanes = 8;

// Eight threads along y to each value of the output.
__global__ void add_slabs(const __grid_constant__ Matmul op, const Slabs slabs) {
  __shared__ std::array<std::array<double, warp_size>, slab_lanes> shares;
  const Index cell = Index{blockIdx.x} * warp_size + threadIdx.x;
  const Index row = std::min(cell / op.output.columns, op.output.rows - 1);
  const Index column = cell % op.output.columns;
  const auto term = [&](Index slab) {
    return slabs.terms.row(slab * op.output.rows + row)[column];
  };
  double total = 0;
#pragma unroll 8
  for (Index slab = threadIdx.y; slab < slabs.count; slab += slab_lanes) total += term(slab);
  if (!isfinite(total)) {
    total = 0;
    for (Index slab = threadIdx.y; slab < slabs.count && !isnan(total); slab += slab_lanes) {
      const Index end = std::min((slab + 1) * slabs.depth, op.left.rows);
      total += isfinite(term(slab)) ? term(slab)
                                    : plain_sum(op.left, op.right, op.transposes, row, column,
                                                slab * slabs.depth, end);
    }
  }
  shares[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0 || cell >= op.output.rows * op.output.columns) return;
  for (int lane = 1; lane < slab_lanes; ++lane) total += shares[lane][threadIdx.x];
  op.output.row(row).set(column, static_cast<float>(total));
}

template <class Product>
Work plan_slabs(Context& context, const Matmul& op, const Storage& workspace) {
  const MatmulSize size = op.size();
  dim3 grid(blocks_for(size.rows, square_rows), blocks_for(size.columns, Product::columns));
  const Index wanted = context.info().processors * Product::blocks / (grid.x * grid.y);
  const Index depth = round_up(ceil_div(size.depth, wanted), Product::Parts::depth);
  grid.z = blocks_for(size.depth, depth);
  const Slabs slabs{depth, static_cast<int>(grid.z),
                    scratch_matrix(workspace, grid.z * size.rows, size.columns)};
  constexpr int bytes = Product::stages * Product::stretch_bytes + wgmma::alignment;
  wgmma::reserve_shared_memory(multiply_deep<Product>, bytes);
  return [=, &context, held = workspace] {
    multiply_deep<Product><<<grid, deep_threads, bytes, stream(context)>>>(op, slabs);
    add_slabs<<<blocks_for(size.rows * size.columns, warp_size), dim3(warp_size, slab_lanes), 0,
                stream(context)>>>(op, slabs);
    check_launch("multiplying tall matrices");
  };
}

template <DType Type>
Work plan_squares(Context& context, const Matmul& op, const Storage& workspace) {
  if (op.output.columns <= tile_side) {
    return plan_slabs<DeepProduct<Type, 1>>(context, op, workspace);
  }
  return plan_slabs<DeepProduct<Type, 2>>(context, op, workspace);
}

}  // namespace

bool is_deep_product(const Context& context, const Matmul& op) {
  const MatmulSize size = op.size();
  const bool is_bare = !op.addend && op.epilogue.empty();
  const Index squares = ceil_div(size.rows, square_rows) * ceil_div(size.columns, 2 * tile_side);
  return can_split(context, op) && op.transposes.left && !op.transposes.right && is_bare &&
         size.depth >= least_tall_rows && 2 * squares <= context.info().processors &&
         op.right.aligned;
}

Work plan_deep_product(Context& context, const Matmul& op, const Storage& workspace) {
  if (op.left.dtype == DType::float32) return plan_squares<DType::float32>(context, op, workspace);
  return plan_squares<DType::bfloat16>(context, op, workspace);
}

}  // namespace vicinal::cuda
// NOLINTEND(bugprone-implicit-widening-*)
