#include "vicinal/gnn/threshold.hpp"

#include <algorithm>
#include <cmath>

namespace vicinal {

std::optional<Decision> choose_threshold(const Answers& answers) {
  if (!answers.readout.positive_class) return std::nullopt;
  const Index positive = *answers.readout.positive_class;
  const Tensor probabilities = Tensor::host(DType::float32, answers.logits.shape());
  std::ranges::copy(answers.logits.span<const float>(), probabilities.data<float>());
  answers.readout.apply(probabilities);
  std::array<std::vector<std::pair<float, bool>>, part_count> cases;
  const ConstMatrix rows = probabilities.matrix();
  const auto* labels = answers.labels.data<std::int32_t>();
  for (Index row = 0; const Part part : answers.split.span<const Part>()) {
    if (std::isnan(rows.row(row)[positive])) return std::nullopt;
    if (part != Part::none) {
      cases.at(static_cast<int>(part))
          .emplace_back(rows.row(row)[positive], labels[row] == positive);
    }
    ++row;
  }
  const auto truths_in = [](const auto& all) {
    return static_cast<double>(
        std::ranges::count_if(all, [](const auto& one) { return one.second; }));
  };
  auto& valid = cases[static_cast<int>(Part::valid)];
  std::ranges::sort(valid, std::greater());
  const double truths = truths_in(valid);
  if (truths == 0) return std::nullopt;
  Decision decision{};
  double best = 0;
  double hits = 0;
  for (std::size_t i = 0; i < valid.size(); ++i) {
    hits += valid[i].second ? 1 : 0;
    const float next = i + 1 < valid.size() ? valid[i + 1].first : -1;
    const double f1 = 2 * hits / (static_cast<double>(i + 1) + truths);
    if (next == valid[i].first || f1 <= best) continue;
    best = f1;
    decision.threshold =
        next < 0 ? 0 : std::max((valid[i].first + next) / 2, std::nextafter(next, 1.0F));
  }
  decision.f1 = Quality::of([&](Part part) -> std::optional<double> {
    auto claimed = cases.at(static_cast<int>(part));
    const double all = truths_in(claimed);
    std::erase_if(claimed, [&](const auto& one) { return one.first < decision.threshold; });
    if (all == 0 && claimed.empty()) return std::nullopt;
    return 2 * truths_in(claimed) / (static_cast<double>(claimed.size()) + all);
  });
  return decision;
}

}  // namespace vicinal
