// Products with a row for each node, which Hopper runs on its tensor cores.
#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/kernels/matmul/tall.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal::test {
namespace {

constexpr Index tall_rows = cuda::least_tall_rows + 77;

using Planner = Work (*)(Context&, const Matmul&, const Storage&);

Tensor changed(const Tensor& matrix, const auto& value_of) {
  for (Index row = 0; row < matrix.rows(); ++row) {
    float* values = matrix.matrix().row(row);
    for (Index c = 0; c < matrix.columns(); ++c) values[c] = value_of(values[c], row, c);
  }
  return matrix;
}

class TallProducts : public OnDevice {
 protected:
  /// With NaNs in the padding of its rows, which no product may read.
  Tensor padded(const Tensor& matrix) {
    Tensor here = upload(matrix);
    context().fill(here.storage(), std::byte{0xff});
    context().copy(here, matrix);
    return here;
  }

  void multiply(const Matmul& op, Planner planner = plan) {
    if constexpr (cuda_built) {
      const bool is_ours =
          cuda::is_tall_product(context(), op) || cuda::is_deep_product(context(), op);
      EXPECT_EQ(is_ours, context().info().has_wgmma);
    }
    planner(context(), op, context().allocate(matmul_workspace_bytes(context(), op.size())))();
  }

  static Tensor room_for(const Tensor& left, const Tensor& right, Transposes transposes) {
    return blank(transposes.left ? left.columns() : left.rows(),
                 transposes.right ? right.rows() : right.columns());
  }

  Tensor product(const Tensor& left, const Tensor& right, Transposes transposes,
                 Planner planner = plan) {
    const std::array here{padded(left), padded(right), padded(room_for(left, right, transposes))};
    multiply({here[0].view(), here[1].view(), here[2].view(), transposes}, planner);
    return download(here[2]);
  }

  static Tensor exact_product(const Tensor& left, const Tensor& right, Transposes transposes) {
    Tensor output = room_for(left, right, transposes);
    reference::run(Matmul{left.view(), right.view(), output.view(), transposes});
    return output;
  }
};

TEST_P(TallProducts, MatchWithEveryEpilogueTypeAndWidth) {
  constexpr std::array<std::array<Index, 2>, 7> sizes{
      {{1, 1}, {16, 47}, {41, 64}, {100, 130}, {64, 256}, {602, 7}, {300, 72}}};
  const Tensor step = Tensor::of(std::vector<Index>{2});
  int turn = 0;
  for (const auto& [depth, columns] : sizes) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const int variant = ++turn % 3;
      SCOPED_TRACE(testing::Message() << depth << " by " << columns << ", " << name_of(dtype));
      const auto values = [&](Index rows, Index width, int seed) {
        return convert(random_matrix(rows, width, seed), dtype);
      };
      const std::array host{
          values(tall_rows, depth, 1),
          variant == 1 ? values(columns, depth, 2) : values(depth, columns, 2),
          convert(blank(tall_rows, columns), variant == 2 ? DType::float32 : dtype),
          random_matrix(1, columns, 3),
          values(tall_rows, columns, 4),
          step};
      const auto op = [&](const std::array<Tensor, 6>& at) {
        Matmul whole{at[0].view(), at[1].view(), at[2].view(), {.right = variant == 1}};
        const Dropout dropout{0.3F, RandomKey(9), at[5].data<Index>()};
        if (variant == 0) whole.addend = at[4].view();
        if (variant == 0) whole.epilogue = {at[3].matrix(), true, {}, dropout};
        if (variant == 1) whole.epilogue = {.gate = at[4].view(), .dropout = dropout};
        return whole;
      };
      std::array<Tensor, 6> here;
      std::ranges::transform(host, here.begin(), [&](const Tensor& it) { return padded(it); });
      reference::run(op(host));
      multiply(op(here));
      EXPECT_TRUE(close(convert(download(here[2]), DType::float32),
                        convert(host[2], DType::float32), 2 * tolerance_of(host[2].dtype())));
    }
  }
}

TEST_P(TallProducts, GiveAWeightsGradient) {
  for (const auto& [rows, columns] : {std::pair{1, 1}, {16, 47}, {130, 65}, {41, 257}, {602, 7}}) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Tensor left = convert(random_matrix(tall_rows, rows, 1), dtype);
      const Tensor right = convert(random_matrix(tall_rows, columns, 2), dtype);
      const Tensor gradient = product(left, right, {.left = true});
      EXPECT_TRUE(close(gradient, exact_product(left, right, {.left = true}))) << rows;
      EXPECT_TRUE(same_bits(gradient, product(left, right, {.left = true}))) << rows;
    }
  }
}

TEST_P(TallProducts, KeepInfinitiesAndNans) {
  for (const bool is_deep : {false, true}) {
    const Tensor left = random_matrix(tall_rows, 40, 1);
    const Tensor right = random_matrix(is_deep ? tall_rows : 40, 70, 2);
    left.matrix().row(5)[3] = INFINITY;
    left.matrix().row(tall_rows - 1)[39] = NAN;
    right.matrix().row(7)[69] = -INFINITY;
    // Finite, but bfloat16 rounds it to infinity.
    left.matrix().row(9)[9] = 3.4e38F;
    std::fill_n(right.matrix().row(9), 70, 0.25F);
    const Tensor actual = product(left, right, {.left = is_deep});
    const Tensor expected = exact_product(left, right, {.left = is_deep});
    Index wrong = 0;
    for (const float* value = actual.data<float>(); const float wanted : expected.span<float>()) {
      const bool is_right = std::isnan(wanted) ? std::isnan(*value)
                            : std::isinf(wanted)
                                ? *value == wanted
                                : std::abs(*value - wanted) < 1e-3 + 1e-5 * std::abs(wanted);
      wrong += is_right ? 0 : 1;
      ++value;
    }
    EXPECT_EQ(wrong, 0) << is_deep;
  }
}

TEST_P(TallProducts, ErrAtMostTwiceAsMuchAsCublas) {
  for (const Index depth : {Index{16}, Index{100}, Index{256}, Index{602}, 8 * tall_rows}) {
    // Of both signs; of one, where cut sums drift; and with terms from 2^-90 to 2^90.
    for (const int kind : {0, 1, 2}) {
      const bool is_deep = depth > tall_rows;
      const auto scaled = [&](float value, Index k, int sign) {
        const auto exponent = static_cast<int>(RandomKey(k).below(181)) - 90;
        return kind == 0 ? value : kind == 1 ? std::abs(value) : std::ldexp(value, sign * exponent);
      };
      const Tensor left = changed(
          is_deep ? random_matrix(depth, 32, 1) : random_matrix(tall_rows, depth, 1),
          [&](float value, Index row, Index c) { return scaled(value, is_deep ? row : c, 1); });
      const Tensor right = changed(random_matrix(depth, 32, 2), [&](float value, Index row, Index) {
        return scaled(value, row, -1);
      });
      const Transposes transposes{.left = is_deep};
      const Tensor exact = exact_product(left, right, transposes);
      if constexpr (cuda_built) {
        // No result is asked to be closer than the spacing of floats.
        EXPECT_LE(relative_error(product(left, right, transposes), exact),
                  std::max(2 * relative_error(
                                   product(left, right, transposes, cuda::plan_in_cublas), exact),
                           0x1p-23))
            << "depth " << depth << ", kind " << kind;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TallProducts, testing::Values(Target::cuda), target_name);

}  // namespace
}  // namespace vicinal::test
