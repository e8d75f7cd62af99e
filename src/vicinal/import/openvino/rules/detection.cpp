// DetectionOutput, in arrays whose shapes do not depend on what is found: so it stays on the
// device, and one plan serves all images.
#include <algorithm>
#include <array>
#include <cmath>

#include "vicinal/import/boxes.hpp"
#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

Array within_image(const Call& call, const char* flag, const Array& boxes) {
  return call.flag(flag) ? map(boxes, [](Expr side) { return larger(smaller(side, 1), 0); })
                         : boxes;
}

/// All three are [image, prior, class or 1, side].
Array moved_boxes(const Call& call, const Array& priors, const Array& moves) {
  const bool moves_corners = call.choice("code_type", {"caffe.priorboxparameter.corner",
                                                       "caffe.priorboxparameter.center_size"})
                                 .ends_with("corner");
  if (moves_corners) return within_image(call, "clip_before_nms", priors + moves).store();
  const Array low = slice(priors, 3, 0, 2);
  const Array high = slice(priors, 3, 2, 2);
  const Array size = high - low;
  const Array half = filled(priors.dtype(), {}, 0.5);
  const Array centre = slice(moves, 3, 0, 2) * size + (low + high) * half;
  const Array reach = onnx(call, "Exp", {slice(moves, 3, 2, 2)}) * size * half;
  return within_image(call, "clip_before_nms", concatenate({centre - reach, centre + reach}, 3))
      .store();
}

/// [image, class, prior, side].
Array boxes_of(const Call& call, const Shape& scored) {
  const auto [images, count, classes] = std::array{scored[0], scored[1], scored[2]};
  const Array given = widened(call[2]);
  const Index width = given.shape()[2] / count;
  const auto row = [&](Index which, Index each) {
    return slice(slice(given, 1, which, 1), 2, 0, count * each)
        .reshape({given.shape()[0], count, 1, each});
  };
  Array boxes = slice(row(0, width), 3, width - 4, 4);
  if (!call.flag("normalized")) {
    const Index across = call.integer("input_width", 1);
    const Index down = call.integer("input_height", 1);
    boxes = boxes / cast(list_of({across, down, across, down}), boxes.dtype());
  }
  // Where there are two sets of moves, the last input's refine the priors for the first's.
  for (const std::size_t input : {4, 0}) {
    if (!call.has(input)) continue;
    const Array moves =
        widened(call[input])
            .reshape({images, count, call.flag("share_location", true) ? 1 : classes, 4});
    boxes = moved_boxes(call, boxes,
                        call.flag("variance_encoded_in_target") ? moves : moves * row(1, 4));
  }
  return transpose(broadcast(boxes, joined(scored, {4})), {0, 2, 1, 3});
}

/// Of `count`, where a negative attribute stands for all.
Index at_most(const Call& call, const char* name, Index count) {
  const std::vector<Index> limits = list_in(call, name);
  return limits.empty() || limits.front() < 0 ? count : std::min(limits.front(), count);
}

/// [image, prior, class], with minus infinity for what is no candidate.
Array candidate_scores(const Call& call, const Shape& shape) {
  Array scores = widened(call[1]).reshape(shape);
  if (call.has(3)) {
    const Array objectness = slice(widened(call[3]).reshape(resized(shape, 2, 2)), 2, 1, 1);
    scores = map(scores, objectness,
                 [least = call.real("objectness_score", 0)](Expr score, Expr is_object) {
                   return select(is_object < least, 0, score);
                 });
  }
  const bool takes_best = call.flag("decrease_label_id");
  const Array classes = counting({shape[2]}, 0);
  scores =
      only_where(test_of(classes,
                         [=, background = call.integer("background_label_id", 0)](Expr label) {
                           return (equal(label, background) ^ 1) & (label >= (takes_best ? 1 : 0));
                         }),
                 scores);
  scores = only_where(
      test_of(scores, [=, least = call.real("confidence_threshold", 0)](
                          Expr score) { return takes_best ? score >= least : score > least; }),
      scores);
  if (!takes_best) return scores;
  // Each prior then stands for its best class alone, and top_k counts over all classes.
  scores =
      only_where(onnx(call, "Equal", {place_of_extreme(scores, 2, Join::max), classes}), scores);
  const Array best = reduce(scores, {2}, Join::max).reshape(part_of(shape, 0, 2));
  const Array ranks = sorted_order(sorted_order(best, true)).reshape(resized(shape, 2, 1));
  return only_where(
      test_of(ranks, [most = at_most(call, "top_k", shape[1])](Expr rank) { return rank < most; }),
      scores);
}

/// Of each image's best, by image, class and rank. After the last comes -1, and then zeros.
Array rows_of(const Call& call, const Array& scores, const Array& boxes, Index rows) {
  const Shape& shape = scores.shape();
  const Index each = shape[1] * shape[2];
  const Index none = scores.size();
  const Arrays best = onnx_outputs(
      call, "TopK",
      {scores.reshape({shape[0], each}), list_of({at_most(call, "keep_top_k", each)})}, {}, 2);
  const Array unsorted =
      map({best[0], best[1], counting(best[1].shape(), 0)}, DType::int64, [=](auto of) {
        return select(of[0] > -HUGE_VAL, of[2] * each + of[1], none);
      }).reshape({best[1].size()});
  const Array places =
      onnx(call, "TopK", {unsorted, list_of({unsorted.size()})}, {{"largest", 0}}).store();
  const auto element = [=, shift = call.flag("decrease_label_id") ? 1 : 0](const Place& place) {
    const auto position = [&](Expr row) {
      return select(row < places.size(), places.at(place.of({clamped(row, places.size())})), none);
    };
    const Expr column = place[1];
    const Place own =
        place.of(place.kernel->unflatten(smaller(position(place[0]), none - 1), shape));
    const Expr score = scores.at(own);
    const Expr value =
        select(column < 2, convert(select(column < 1, own[0], own[1] - shift), score.type()),
               select(column < 3, score, boxes.at(own + place.of({clamped(column - 3, 4)}))));
    const Expr ends = equal(column, 0) & (equal(place[0], 0) | (position(place[0] - 1) < none));
    return select(position(place[0]) < none, value, convert(-ends, score.type()));
  };
  return Array(scores.dtype(), {rows, 7}, element, "detections").reshape({1, 1, rows, 7});
}

Array detect(const Call& call) {
  require(call[1].rank() == 2 && call[2].rank() == 3,
          "its scores need two axes, and its priors three");
  const Index images = call[1].shape()[0];
  const Index count = call[2].shape()[2] / (call.flag("normalized") ? 4 : 5);
  require(count > 0 && call[1].size() > 0, "it needs at least one image, prior and class");
  const Shape shape{images, count, call.integer("num_classes", call[1].shape()[1] / count)};
  const Index taken = at_most(call, "top_k", count);
  const Arrays best = onnx_outputs(
      call, "TopK", {transpose(candidate_scores(call, shape), {0, 2, 1}), list_of({taken})}, {}, 2);
  const Array priors =
      broadcast(best[1].reshape(joined(best[1].shape(), {1})), joined(best[1].shape(), {4}));
  const Array boxes =
      onnx(call, "GatherElements", {boxes_of(call, shape), priors}, {{"axis", 2}}).store();
  const Array scores = suppress(best[0].store(), boxes, call.real("nms_threshold", 0));

  const std::vector<Index> kept = list_in(call, "keep_top_k");
  const Index top = call.integer("top_k", -1);
  const Index rows = !kept.empty() && kept.front() > 0
                         ? count_of({images, kept.front()})
                         : count_of({images, shape[2], top > 0 ? top : count});
  return cast(rows_of(call, scores, within_image(call, "clip_after_nms", boxes), rows),
              call[0].dtype());
}

}  // namespace

Rules detection_ops() {
  return {{"DetectionOutput",
           {"background_label_id clip_after_nms clip_before_nms code_type confidence_threshold "
            "decrease_label_id input_height input_width keep_top_k nms_threshold normalized "
            "num_classes objectness_score share_location top_k variance_encoded_in_target",
            detect}}};
}

}  // namespace vicinal::imported::openvino
