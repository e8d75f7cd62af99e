// The ops on dense matrices, each against its float64 reference.
#include <algorithm>
#include <array>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/graph/labels.hpp"
#include "vicinal/kernels/adam/adam.hpp"
#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/loss/value_loss.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::test {
namespace {

class DenseOps : public OnDevice {
 protected:
  Tensor place(const Tensor& matrix, bool strided) {
    return strided ? upload_strided(matrix) : upload(matrix);
  }

  void expect_product(MatmulSize size, Transposes transposes, int variant) {
    SCOPED_TRACE(testing::Message() << size.rows << " by " << size.columns << ", depth "
                                    << size.depth << ", variant " << variant);
    const auto factor = [](Index rows, Index columns, bool transposed, int seed) {
      return random_matrix(transposed ? columns : rows, transposed ? rows : columns, seed);
    };
    const std::array host{factor(size.rows, size.depth, transposes.left, 1),
                          factor(size.depth, size.columns, transposes.right, 2),
                          blank(size.rows, size.columns), random_matrix(1, size.columns, 3),
                          random_matrix(size.rows, size.columns, 4)};
    const auto product = [&](const std::array<Tensor, 5>& at) {
      Matmul op{at[0].matrix(), at[1].matrix(), at[2].matrix(), transposes};
      if (variant % 3 == 1) op.epilogue = {.bias = at[3].matrix(), .relu = true};
      if (variant % 3 == 2) op.epilogue = {.gate = at[4].matrix()};
      return op;
    };
    std::array<Tensor, 5> here;
    std::ranges::transform(host, here.begin(), [&](auto& m) { return place(m, variant % 2 == 1); });
    reference::run(product(host));
    plan(context(), product(here), context().allocate(matmul_workspace_bytes(context(), size)))();
    EXPECT_TRUE(close(download(here[2]), host[2]));
  }
};

TEST_P(DenseOps, ProductsMatchInEveryOrientation) {
  constexpr std::array<MatmulSize, 5> sizes{
      {{1, 1, 1}, {37, 7, 19}, {1100, 16, 41}, {600, 130, 70}, {21, 47, 5000}}};
  int variant = 0;
  for (const MatmulSize size : sizes) {
    for (const bool left : {false, true}) {
      for (const bool right : {false, true}) expect_product(size, {left, right}, variant++);
    }
    ++variant;
  }
}

TEST_P(DenseOps, AWeightsGradientSumsOverEveryNode) {
  for (int variant = 0; variant < 4; ++variant) {
    expect_product({5 + 9 * Index{variant}, 47, 32'768 + 1001 * Index{variant}}, {.left = true},
                   variant);
  }
}

TEST_P(DenseOps, ABatchOfScaledProductsTakesItsAddends) {
  constexpr MatmulSize size{9, 24, 16};
  constexpr Index count = 3;
  const std::array host{
      random_matrix(count * size.rows, size.depth, 1), random_matrix(size.depth, size.columns, 2),
      blank(count * size.rows, size.columns), random_matrix(count * size.rows, size.columns, 3)};
  const auto products = [&](const std::array<Tensor, 4>& at) {
    const auto first = [&](int i) { return rows_of(at[i].view(), 0, size.rows); };
    return Matmul{.left = first(0),
                  .right = at[1].view(),
                  .output = first(2),
                  .scale = -0.5,
                  .addend = first(3),
                  .batch = {count, size.rows * at[0].row_stride(), 0}};
  };
  std::array<Tensor, 4> here;
  std::ranges::transform(host, here.begin(), [&](auto& matrix) { return upload(matrix); });
  reference::run(products(host));
  plan(context(), products(here), context().allocate(matmul_workspace_bytes(context(), size)))();
  EXPECT_TRUE(close(download(here[2]), host[2]));
}

TEST_P(DenseOps, PointwiseMatchesInPlace) {
  const Tensor step = Tensor::of(std::vector<Index>{2});
  const auto op = [](const std::array<Tensor, 4>& at) {
    return Pointwise{
        at[0].matrix(),
        at[0].matrix(),
        {at[2].matrix(), true, at[1].matrix(), {0.3F, RandomKey(9), at[3].data<Index>()}}};
  };
  for (const Index width : {1, 6, 16, 47, 300}) {
    for (const bool strided : {false, true}) {
      const std::array host{random_matrix(77, width, 1), random_matrix(77, width, 2),
                            random_matrix(1, width, 3), step};
      const std::array here{place(host[0], strided), upload(host[1]), upload(host[2]),
                            upload(step)};
      reference::run(op(host));
      run(context(), op(here));
      EXPECT_TRUE(close(download(here[0]), host[0])) << width;
    }
  }
}

TEST_P(DenseOps, DropoutKeepsTheMeanAndDrawsAnewEachStep) {
  const Tensor ones = blank(300, 100);
  std::ranges::fill(ones.span<float>(), 1.0F);
  const Tensor input = upload(ones);
  const Tensor step = context().zeros(DType::int64, {1});
  const auto draw = [&] {
    const Tensor output = poisoned(300, 100);
    run(context(), Increment{step.data<Index>()});
    run(context(), Pointwise{input.matrix(),
                             output.matrix(),
                             {.dropout = {0.75, RandomKey(1), step.data<Index>()}}});
    return values_of(download(output));
  };
  const std::vector<float> first = draw();
  const std::vector<float> second = draw();
  EXPECT_NEAR(static_cast<double>(std::ranges::count(first, 4.0F)) / 30'000, 0.25, 0.01);
  double kept_twice = 0;
  for (std::size_t i = 0; i < first.size(); ++i) kept_twice += first[i] * second[i] > 0 ? 1 : 0;
  EXPECT_NEAR(kept_twice / 30'000, 0.0625, 0.01);
}

TEST_P(DenseOps, ColumnSumsMatch) {
  for (const auto& [rows, columns] : {std::pair{1, 1}, {700, 41}, {20'000, 1}, {6000, 70}}) {
    const Tensor input = random_matrix(rows, columns, 1);
    const Tensor expected = blank(1, columns);
    reference::run(ColumnSum{{input.matrix()}, expected.data<float>()});
    const std::array here{upload_strided(input), poisoned(1, columns)};
    run(context(), ColumnSum{{here[0].matrix()}, here[1].data<float>()},
        context().allocate(column_sum_workspace_bytes(rows, columns)));
    EXPECT_TRUE(close(download(here[1]), expected)) << rows;
  }
}

TEST_P(DenseOps, ColumnSumsMatchWithEveryBroadcast) {
  int turn = 0;
  for (const auto& [rows, heads, span] :
       {std::array<Index, 3>{1, 1, 1}, {5000, 3, 5}, {33, 8, 8}, {2, 1, 9001}}) {
    const Index width = heads * span;
    for (const Shape& shape : {Shape{rows, width}, {1, width}, {rows, heads}, {1, 1}}) {
      const DType dtype = float_types.at(++turn % 3);
      const std::array host{convert(random_matrix(rows, width, 1), dtype),
                            random_matrix(shape[0], shape[1], 2), blank(1, width)};
      const std::array here{place(host[0], turn % 2 == 1), upload(host[1]), poisoned(1, width)};
      const auto sum = [](const std::array<Tensor, 3>& at) {
        return ColumnSum{{at[0].view(), at[1].view()}, at[2].data<float>()};
      };
      reference::run(sum(host));
      run(context(), sum(here), context().allocate(column_sum_workspace_bytes(rows, width)));
      EXPECT_TRUE(close(download(here[2]), host[2])) << turn;
    }
  }
}

TEST_P(DenseOps, LossesOfManyValuesMatchEvenOnHugeScores) {
  for (const LossKind kind : {LossKind::logistic, LossKind::squared}) {
    for (const Index width : {1, 7, 200}) {
      std::vector<Part> split(50);
      for (int row = 0; row < 50; ++row) split[row] = static_cast<Part>((row + 1) % 4 - 1);
      const std::array host{random_matrix(50, width, 1), random_matrix(50, width, 2),
                            Tensor::of(split), Tensor::of(std::vector<float>(50))};
      host[0].matrix().row(0)[0] = 120;
      host[0].matrix().row(4)[0] = -120;
      host[1].matrix().row(3)[0] = NAN;
      std::array<Tensor, 4> here;
      std::ranges::transform(host, here.begin(),
                             [&](const Tensor& tensor) { return upload(tensor); });
      const auto loss = [&](const std::array<Tensor, 4>& at) {
        return ValueLoss{kind, at[0].matrix(),      at[1].matrix(), at[2].data<Part>(),
                         0.1F, at[3].data<float>(), at[0].matrix()};
      };
      reference::run(loss(host));
      run(context(), loss(here));
      EXPECT_TRUE(close(download(here[0]), host[0])) << width;
      EXPECT_TRUE(close(download(here[3]), host[3])) << width;
    }
  }
}

TEST_P(DenseOps, LossAndCountsMatchEvenOnHugeAndTiedScores) {
  constexpr Index rows = 333;
  for (const Index classes : {1, 2, 7, 47, 200}) {
    const Tensor logits = random_matrix(rows, classes, classes);
    logits.matrix().row(0)[0] = 300;
    std::fill_n(logits.matrix().row(4), 2 * classes, 1.0F);
    std::vector<std::int32_t> labels(rows);
    std::vector<Part> split(rows);
    for (Index row = 0; row < rows; ++row) {
      split[row] = static_cast<Part>((row + 1) % 4 - 1);
      labels[row] =
          split[row] == Part::none ? unlabelled : static_cast<std::int32_t>(row % classes);
    }
    const std::array host{logits, Tensor::of(labels), Tensor::of(split),
                          Tensor::of(std::vector<float>(rows)),
                          Tensor::of(std::vector<Index>{7, 7, 7})};
    std::array<Tensor, 5> here;
    std::ranges::transform(host, here.begin(),
                           [&](const Tensor& tensor) { return upload(tensor); });
    const auto score = [](const std::array<Tensor, 5>& at, const auto& runner) {
      const auto* truth = at[1].data<std::int32_t>();
      runner(CountCorrect{at[0].matrix(), truth, at[2].data<Part>(), at[4].data<Index>()});
      runner(CrossEntropy{at[0].matrix(), truth, at[2].data<Part>(), 0.1F, at[3].data<float>(),
                          at[0].matrix()});
    };
    score(host, [](const auto& op) { reference::run(op); });
    score(here, [&](const auto& op) { run(context(), op); });
    EXPECT_TRUE(close(download(here[0]), host[0])) << classes;
    EXPECT_TRUE(close(download(here[3]), host[3])) << classes;
    EXPECT_EQ(values_of<Index>(download(here[4])), values_of<Index>(host[4])) << classes;
  }
}

TEST_P(DenseOps, AdamMatchesOverSeveralStepsOfManyParameters) {
  const Tensor counter = Tensor::of(std::vector<Index>{0});
  const Tensor counter_here = upload(counter);
  std::vector<Tensor> host;
  std::vector<Tensor> here;
  for (Index number = 0; number < 20; ++number) {
    const Index rows = number == 17 ? 9001 : 1 + 2 * number;
    const Index width = 7 + 5 * number;
    host.insert(host.end(), {random_matrix(rows, width, 1), random_matrix(rows, width, 2),
                             blank(rows, width), blank(rows, width)});
  }
  std::ranges::transform(host, std::back_inserter(here), [&](auto& it) { return upload(it); });
  const auto updates = [](const Tensor& step, const std::vector<Tensor>& at) {
    std::vector<AdamUpdate> all;
    for (std::size_t i = 0; i < at.size(); i += 4) {
      all.push_back({{.weight_decay = 0.01 * static_cast<double>(i), .is_decoupled = i > 8},
                     step.data<Index>(),
                     at[i].matrix(),
                     at[i + 1].matrix(),
                     at[i + 2].matrix(),
                     at[i + 3].matrix()});
    }
    return all;
  };
  for (int step = 0; step < 5; ++step) {
    ++*counter.data<Index>();
    for (const AdamUpdate& update : updates(counter, host)) reference::run(update);
    run(context(), Increment{counter_here.data<Index>()});
    run(context(), updates(counter_here, here));
  }
  for (std::size_t i = 1; i < host.size(); i += 4) {
    EXPECT_TRUE(close(download(here[i]), host[i], 1e-6)) << i;
  }
}

VICINAL_ON_EVERY_TARGET(DenseOps);

}  // namespace
}  // namespace vicinal::test
