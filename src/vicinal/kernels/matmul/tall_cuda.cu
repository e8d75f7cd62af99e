// A block keeps the parts of a slice of the weight in shared memory. Its warp groups then go their
// own ways: each takes 64 rows at a time from memory straight to registers, and splits them there.
#include "vicinal/kernels/loss/in_registers.cuh"
#include "vicinal/kernels/matmul/parts.cuh"
#include "vicinal/kernels/reduce/reduce.hpp"

// NOLINTBEGIN(bugprone-implicit-widening-*): offsets within a row or a tile fit 32 bits
namespace vicinal::cuda {
namespace {

using namespace parts;

constexpr int most_weight_bytes = 216 << 10;

/// The columns of a row that a thread holds: runs of 16 bytes, with three other threads' between.
template <int Run, int Count>
struct RunColumns {
  static constexpr int count = Count;
  int first;
  int width;

  __device__ int index(int i) const { return first + offset(i); }
  __device__ static constexpr int offset(int i) { return i / Run * 4 * Run + i % Run; }
  __device__ bool has(int i) const { return offset(i) < width - first; }
  __device__ static bool is_full(DType dtype) { return Run == 4 || dtype == DType::float32; }

  __device__ Pack<count> load(const float* row) const {
    Pack<count> pack;
#pragma unroll
    for (int i = 0; i < count; i += 4) {
      const auto four = load_if<float4>(has(i), row + first + offset(i));
      pack[i] = four.x, pack[i + 1] = four.y, pack[i + 2] = four.z, pack[i + 3] = four.w;
    }
    return pack;
  }

  /// Of the factors' type.
  __device__ Pack<count> load(ConstAnyRow row) const {
    if constexpr (Run == 4) {
      return load(row.floats());
    } else {
      Pack<count> pack;
#pragma unroll
      for (int i = 0; i < count; i += Run) {
        const auto halves = load_if<Halves<Run>>(has(i), row.halves() + first + offset(i));
        const Pack<Run> run = halves.widened(DType::bfloat16);
#pragma unroll
        for (int k = 0; k < Run; ++k) pack[i + k] = run[k];
      }
      return pack;
    }
  }

  __device__ void store(AnyRow row, const Pack<count>& pack, float scale) const {
    row.dtype = is_full(row.dtype) ? DType::float32 : DType::bfloat16;
    row = row.from(first);
    const auto store_runs = [&](int existing) {
#pragma unroll
      for (int i = 0; i < count; i += Run) {
        Pack<Run> run;
#pragma unroll
        for (int k = 0; k < Run; ++k) run[k] = pack[i + k] * scale;
        const VectorColumns<Run> columns({offset(i), 0, 1, existing});
        if (columns.any()) columns.store(row, run);
      }
    };
    // The constant spares the usual case every check.
    has(count - 1) ? store_runs(4 * count) : store_runs(width - first);
  }
};

template <class Columns>
__device__ __noinline__ Pack<Columns::count> plain_sums(const JoinedProduct& op, Index row,
                                                        Columns columns) {
  Pack<Columns::count> sums;
#pragma unroll 1
  for (int i = 0; i < Columns::count; ++i) {
    const auto sum_of = [&](const ConstAnyMatrix& left, const ConstAnyMatrix& right) {
      return plain_sum(left, right, op.transposes, row, columns.index(i), 0, left.columns);
    };
    sums[i] = columns.has(i) ? sum_of(op.left, op.right) + sum_of(op.term.left, op.term.right) : 0;
  }
  return sums;
}

/// One thread's part in the product with a slice of `Tiles` tiles.
template <DType Type, int Tiles>
class TallProduct {
 public:
  using Parts = Split<Type>;
  static constexpr int groups = Tiles == 1 ? 4 : 3;  ///< as many as the registers hold
  static constexpr int columns = Tiles * tile_side;
  static constexpr int stretch_bytes = Tiles * Parts::tile_bytes;

  /// The second term's stretches follow the first's.
  VICINAL_HOST_DEVICE static int seam_of(const JoinedProduct& op) {
    return static_cast<int>(round_up(op.left.columns, Parts::depth));
  }
  VICINAL_HOST_DEVICE static int depth_of(const JoinedProduct& op) {
    return seam_of(op) + static_cast<int>(round_up(op.term.left.columns, Parts::depth));
  }

  __device__ TallProduct(const JoinedProduct& op, int slices)
      : op_(&op),
        depth_(depth_of(op)),
        first_column_(static_cast<int>(blockIdx.x) % slices * columns),
        step_(Index{gridDim.x} / slices * groups * tile_side),
        first_row_((Index{blockIdx.x} / slices +
                    Index{threadIdx.x} / group_threads * (gridDim.x / slices)) *
                   tile_side) {}

  /// `sums` get a row from each of a slice's blocks.
  __device__ void run(Matrix sums) {
    __shared__ std::array<std::array<float, columns>, 4 * groups> of_warps;
    std::array<float, columns>& of_warp = of_warps[threadIdx.x / warp_size];
    for (unsigned i = threadIdx.x % warp_size; i < columns; i += warp_size) of_warp[i] = 0;
    fetch(first_row_, 0);
    split_weight();
    wgmma::publish();
    __syncthreads();
    const std::uint64_t weight = wgmma::describe(wgmma::shared_memory());
    for (Index first = first_row_; first < op_->left.rows; first += step_) {
      std::array<Totals, Tiles> totals{};
      prefetch(op_->addend, first), prefetch(op_->epilogue.gate, first);
      for (int k = 0; k < depth_; k += Parts::depth) {
        const typename Parts::Left left = fetched(k);
        const bool is_last = k + Parts::depth >= depth_;
        fetch(is_last ? first + step_ : first, is_last ? 0 : k + Parts::depth);
        __syncwarp();  // keeps the compiler from sinking the loads down to their uses
#pragma unroll
        for (int tile = 0; tile < Tiles; ++tile) {
          Totals stretch;
          Parts::start(stretch, left, weight + offset_of(k, tile) / 16);
          wgmma::await();
          Parts::join(totals[tile], stretch);
        }
      }
      const Values upper = finish<0>(first, totals);
      const Values lower = finish<1>(first, totals);
      if (sums) add_up(upper, lower, of_warp.data());
    }
    if (!sums) return;
    __syncthreads();
    if (threadIdx.x >= columns || first_column_ + threadIdx.x >= sums.columns) return;
    float total = 0;
    for (const auto& each : of_warps) total += each[threadIdx.x];
    sums.row(blockIdx.x / ceil_div(sums.columns, columns))[first_column_ + threadIdx.x] = total;
  }

 private:
  static constexpr int run_length = 16 / Parts::value_bytes;
  using Columns = RunColumns<run_length, columns / 4>;
  using Values = Pack<Columns::count>;

  /// Makes `k` a place in the depth of its own term.
  __device__ const ConstAnyMatrix& left_at(int& k) const {
    if (k < seam_of(*op_)) return op_->left;
    k -= seam_of(*op_);
    return op_->term.left;
  }

  __device__ static int offset_of(int k, int tile) {
    return k / Parts::depth * stretch_bytes + tile * Parts::tile_bytes;
  }

  /// Tensor cores give a thread pairs, and memory is best moved in runs. So the weight's rows and
  /// columns are shuffled to make the pairs a run.
  __device__ static int place_of(int index) {
    const int within = index % (4 * run_length);
    return index - within + within % run_length / 2 * 8 + within / run_length * 2 + index % 2;
  }

  __device__ static int first_of_run() { return static_cast<int>(threadIdx.x) % 4 * run_length; }
  __device__ static Index row_of(Index first, int half) {
    return first + threadIdx.x % group_threads / warp_size * 16 + threadIdx.x % warp_size / 4 +
           half * 8;
  }

  __device__ void split_weight() const {
    const bool turns = op_->transposes.right;
    const auto at = [&](int k, int column) {
      ConstAnyMatrix weight = k < seam_of(*op_) ? op_->right : op_->term.right;
      weight.dtype = Type;
      const Index depth = left_at(k).columns;
      if (k >= depth || column >= op_->output.columns) return 0.0F;
      return weight.row(turns ? column : k)[turns ? k : column];
    };
    // A warp takes 8 rows of 8 columns, which are whole sectors whichever way the weight lies.
    const auto lane = static_cast<int>(threadIdx.x) % warp_size;
    const int squares = depth_ / 8 * (columns / 8);
#pragma unroll 8
    for (int square = static_cast<int>(threadIdx.x) / warp_size; square < squares;
         square += 4 * groups) {
      const int k = square / (columns / 8) * 8 + lane / 4;
      const int column = square % (columns / 8) * 8 + lane % 4 * 2;
      const auto pair = Parts::of(at(k, first_column_ + column), at(k, first_column_ + column + 1));
      const int place = place_of(column % tile_side);
      std::byte* to = wgmma::shared_memory() + offset_of(k, column / tile_side) +
                      wgmma::place_of(place_of(k % Parts::depth), place / 8) + place % 8 * 2;
#pragma unroll
      for (int part = 0; part < Parts::count; ++part, to += Parts::part_bytes) {
        *reinterpret_cast<std::uint32_t*>(to) = pair[part];
      }
    }
  }

  /// Nothing waits for these loads until the stretch before them has been multiplied.
  __device__ void fetch(Index first, int k) {
    const ConstAnyMatrix& left = left_at(k);
    const RunColumns<run_length, 2 * run_length> runs{k + first_of_run(),
                                                      static_cast<int>(left.columns)};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::byte* row = left.row(row_of(first, half)).data + runs.first * Parts::value_bytes;
      const bool exists = row_of(first, half) < op_->left.rows;
#pragma unroll
      for (int i = 0; i < 8; i += 4) {
        const auto four = load_if<uint4>(exists && runs.has(i / 4 * run_length), row + i * 16);
        words_[half][i] = four.x, words_[half][i + 1] = four.y, words_[half][i + 2] = four.z,
        words_[half][i + 3] = four.w;
      }
    }
  }

  __device__ typename Parts::Left fetched(int k) {
    const auto depth = static_cast<int>(left_at(k).columns);
    if (k + Parts::depth > depth) clear_beyond(depth, k);
    typename Parts::Left left;
#pragma unroll
    for (int eight = 0; eight < Parts::depth / 8; ++eight) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if constexpr (Type == DType::float32) {
          left.set(eight, half,
                   Parts::of(__uint_as_float(words_[half][2 * eight]),
                             __uint_as_float(words_[half][2 * eight + 1])));
        } else {
          left.set(eight, half, {words_[half][eight]});
        }
      }
    }
    return left;
  }

  __device__ void clear_beyond(int depth, int k) {
    const RunColumns<run_length, 2 * run_length> runs{k + first_of_run(), depth};
    constexpr int in_word = run_length / 4;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int existing = depth - runs.index(i * in_word);
      const std::uint32_t kept = existing >= in_word ? ~0U : existing > 0 ? 0xffffU : 0;
      words_[0][i] &= kept, words_[1][i] &= kept;
    }
  }

  /// Brings what the epilogue will read to the L2.
  __device__ void prefetch(const ConstAnyMatrix& matrix, Index first) const {
    const int column = opaque(first_column_) + static_cast<int>(threadIdx.x) % 4 * (columns / 4);
    if (!matrix || column >= matrix.columns) return;
    for (int half = 0; half < 2 && row_of(first, half) < matrix.rows; ++half) {
      const std::byte* row = matrix.row(row_of(first, half)).data;
      asm volatile("prefetch.global.L2 [%0];" ::"l"(row + column * Parts::value_bytes));
    }
  }

  /// Gives the row as it is summed.
  template <int Half>
  __device__ Values finish(Index first, const std::array<Totals, Tiles>& totals) const {
    const Index row = row_of(first, Half);
    if (row >= op_->output.rows) return {};
    const Columns own{opaque(first_column_ + first_of_run()),
                      static_cast<int>(op_->output.columns)};
    Values values;
    bool are_finite = true;
#pragma unroll
    for (int i = 0; i < Columns::count; ++i) {
      values[i] = totals[i / 16][i % 16 / 2 * 4 + Half * 2 + i % 2];
      are_finite &= isfinite(values[i]);
    }
    if (Parts::count > 1 && !are_finite) values = plain_sums(*op_, row, own);
    if (op_->addend) {
      const Values added = own.load(op_->addend.row(row));
#pragma unroll
      for (int i = 0; i < Columns::count; ++i) values[i] += added[i];
    }
    op_->epilogue.apply_unscaled(row, own, values);
    if constexpr (Tiles == 1) {
      if (op_->loss) take_loss(op_->loss, row, 4, [&](int i) { return own.index(i); }, values);
    }
    const float* scales = op_->epilogue.scales;
    own.store(op_->output.row(row), values, scales != nullptr ? scales[row] : 1);
    return values;
  }

  /// Two lanes that hold the same columns add them, and keep half of the sums each.
  template <int Half>
  __device__ static void fold(Values& values, int distance) {
    const bool is_upper = (threadIdx.x & distance) != 0;
#pragma unroll
    for (int i = 0; i < Half; ++i) {
      const float low = values[i];
      const float high = values[Half + i];
      values[i] =
          (is_upper ? high : low) + __shfl_xor_sync(whole_warp, is_upper ? low : high, distance);
    }
  }

  /// Adds a warp's sixteen rows to its sums.
  __device__ static void add_up(Values values, const Values& more, float* sums) {
#pragma unroll
    for (int i = 0; i < Columns::count; ++i) values[i] += more[i];
    fold<Columns::count / 2>(values, 16), fold<Columns::count / 4>(values, 8);
    fold<Columns::count / 8>(values, 4);
    constexpr int kept = Columns::count / 8;
    const int first = static_cast<int>(threadIdx.x) % warp_size / 4 * kept;
#pragma unroll
    for (int i = 0; i < kept; ++i) sums[first_of_run() + Columns::offset(first + i)] += values[i];
  }

  const JoinedProduct* op_;
  int depth_;
  int first_column_;
  Index step_;
  Index first_row_;
  /// Two runs of each of its rows, as they lie in memory.
  std::array<std::array<std::uint32_t, 8>, 2> words_;
};

template <class Product>
__global__ __launch_bounds__(Product::groups* group_threads,
                             1) void multiply_tall(const __grid_constant__ JoinedProduct op,
                                                   int slices, const Matrix sums) {
  if constexpr (wgmma::is_compiled) Product(op, slices).run(sums);
}

/// Of some of the depth. The first has the addend, the last the epilogue, and the output carries
/// the sums from one to the next.
JoinedProduct pass_of(JoinedProduct op, Index first, Index depth) {
  const Index end = std::min(first + depth, op.left.columns);
  if (first > 0) op.addend = op.output;
  if (end < op.left.columns) op.epilogue = {}, op.loss = {};
  op.left.data = op.left.row(0).from(first).data;
  op.left.columns = end - first;
  op.right.data = op.transposes.right ? op.right.row(0).from(first).data : op.right.row(first).data;
  return op;
}

template <class Product>
Work plan_passes(Context& context, const JoinedProduct& op, const Storage& workspace) {
  const Index stretches = Product::depth_of(op) / Product::Parts::depth;
  const Index each =
      ceil_div(stretches, ceil_div(stretches, most_weight_bytes / Product::stretch_bytes));
  const Index depth = each * Product::Parts::depth;
  const Index bytes = each * Product::stretch_bytes + wgmma::alignment;
  const auto slices = static_cast<int>(ceil_div(op.output.columns, Product::columns));
  const Index blocks = slices * std::min<Index>(context.info().processors / slices,
                                                ceil_div(op.output.rows, tile_side));
  wgmma::reserve_shared_memory(multiply_tall<Product>, most_weight_bytes + wgmma::alignment);
  const Matrix sums = op.column_sums != nullptr
                          ? scratch_matrix(workspace, blocks / slices, op.output.columns)
                          : Matrix();
  return [=, &context, held = workspace] {
    for (Index first = 0; first < op.left.columns; first += depth) {
      multiply_tall<Product><<<blocks, Product::groups * group_threads, bytes, stream(context)>>>(
          pass_of(op, first, depth), slices, first + depth < op.left.columns ? Matrix() : sums);
    }
    check_launch("multiplying a tall matrix");
    if (sums) cuda::run(context, {{sums}, op.column_sums}, Matrix{nullptr, 1, sums.columns});
  };
}

/// Calls `body` with a null pointer to the class that takes the product.
template <class Body>
auto with_product(const Matmul& op, const Body& body) {
  const auto of_type = [&]<DType Type>() {
    return op.output.columns <= tile_side ? body(static_cast<TallProduct<Type, 1>*>(nullptr))
                                          : body(static_cast<TallProduct<Type, 2>*>(nullptr));
  };
  return op.left.dtype == DType::float32 ? of_type.template operator()<DType::float32>()
                                         : of_type.template operator()<DType::bfloat16>();
}

bool takes_one_pass(const JoinedProduct& op) {
  return with_product(op, [&]<class Product>(Product*) {
    return Product::depth_of(op) / Product::Parts::depth <=
           most_weight_bytes / Product::stretch_bytes;
  });
}

}  // namespace

bool is_tall_product(const Context& context, const Matmul& op) {
  const MatmulSize size = op.size();
  if (!can_split(context, op) || op.transposes.left || size.rows < least_tall_rows ||
      size.columns > 16 * 2 * tile_side) {
    return false;
  }
  const auto fits = [&](ConstAnyMatrix read) {
    return !read || (read.aligned && read.dtype == op.left.dtype);
  };
  if (!fits(op.addend) || !fits(op.epilogue.gate) || !op.epilogue.aligned() || !op.output.aligned) {
    return false;
  }
  // A second pass would round twice.
  return op.left.dtype == DType::float32 || takes_one_pass({op});
}

bool is_one_tall_product(const Context& context, const JoinedProduct& op) {
  return is_tall_product(context, op) && op.left.columns > 0 &&
         (!op.loss || op.output.columns <= tile_side) &&
         (!op.term.left || (op.term.left.aligned && takes_one_pass(op)));
}

Work plan_tall_product(Context& context, const JoinedProduct& op, const Storage& workspace) {
  return with_product(
      op, [&]<class Product>(Product*) { return plan_passes<Product>(context, op, workspace); });
}

}  // namespace vicinal::cuda
// NOLINTEND(bugprone-implicit-widening-*)
