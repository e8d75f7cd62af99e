#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// The classes run along axis 1 of the log probabilities.
Array likelihood_loss(const Call& call, const Array& logs) {
  const Array& labels = call[1];
  const Index classes = part_of(logs.shape(), 0, 2).back();
  const Shape one_each = resized(logs.shape(), 1, 1);
  require(labels.shape() == joined({one_each[0]}, part_of(one_each, 2, logs.rank())),
          "its labels do not fit its scores");
  const Array counts = test_of(
      labels, [ignores = call.has("ignore_index"), ignored = call.integer("ignore_index", 0)](
                  Expr label) { return (equal(label, ignored) & ignores) ^ 1; });
  // A label does not count from the end.
  const Array chosen = checked_indices(
      call,
      map({labels, counts}, DType::int64,
          [=](auto of) { return select(of[1], select(of[0] < 0, classes, of[0]), 0); }),
      classes);
  const Array by_class =
      call.has(2) ? widened(call[2]).reshape({classes}) : filled(logs.dtype(), {classes}, 1);
  const auto where_it_counts = [&](const Array& x) {
    return map(x, counts, [](Expr value, Expr is_in) { return select(is_in, value, 0); });
  };
  const Array weights = pick(by_class, chosen);
  const Array own = take_along(logs, chosen.reshape(one_each), 1).reshape(labels.shape());
  const Array losses = where_it_counts(map(own * weights, std::negate()));
  const auto sum = [](const Array& x) {
    return reduce(x, axes_from(0, x.rank()), Join::sum).reshape({});
  };
  const std::string_view way = call.choice("reduction", {"mean", "sum", "none"});
  return cast(way == "none"  ? losses
              : way == "sum" ? sum(losses)
                             : sum(losses) / sum(where_it_counts(weights)),
              call[0].dtype());
}

Arrays cross_entropy_layer(const Call& call) {
  const Array logs = log_softmax(widened(call[0]).make_cheap(), axis_in(1, call[0].rank()));
  return {likelihood_loss(call, logs), cast(logs, call[0].dtype())};
}

}  // namespace

Rules loss_rules() {
  return {{"NegativeLogLikelihoodLoss",
           {"ignore_index reduction",
            [](const Call& call) { return likelihood_loss(call, widened(call[0])); }}},
          {"SoftmaxCrossEntropyLoss", {"ignore_index reduction", cross_entropy_layer}}};
}

}  // namespace vicinal::imported
