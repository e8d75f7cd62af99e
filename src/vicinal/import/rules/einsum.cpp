// Einstein's sums, as matrix products of one operand after another.
#include <algorithm>

#include "vicinal/import/rules.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

/// A letter; or, for an axis within an ellipsis, its negative place from the end of that.
using Labels = std::vector<Index>;

/// An array with a label for each axis.
struct Factor {
  Array array;
  Labels labels;
};

bool is_among(Index label, const Labels& labels) {
  return std::ranges::count(labels, label) > 0;
}

Labels labels_where(Labels labels, const std::function<bool(Index)>& holds) {
  std::erase_if(labels, std::not_fn(holds));
  return labels;
}

Index letters_in(std::string_view term) {
  return std::ssize(term) - std::ranges::count(term, '.');
}

/// Its ellipsis stands for `hidden` axes.
Labels labels_of(std::string_view term, Index hidden) {
  Labels labels;
  for (bool may_hide = true; !term.empty();) {
    if (may_hide && term.starts_with("...")) {
      labels = joined(labels, axes_from(-hidden, 0));
      term.remove_prefix(3);
      may_hide = false;
      continue;
    }
    const char c = term.front();
    require((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'), "its equation has a stray {}",
            quote({&c, 1}));
    labels.push_back(c);
    term.remove_prefix(1);
  }
  return labels;
}

class Contraction {
 public:
  /// Takes the diagonal where a label repeats.
  void add(const Array& array, std::string_view term) {
    const Labels all = labels_of(term, array.rank() - letters_in(term));
    require(std::ssize(all) == array.rank(), "{} does not fit an input of shape {}", quote(term),
            to_string(array.shape()));
    Labels own;
    for (Index axis = 0; const Index label : all) {
      Index& extent = extents_.try_emplace(label, 1).first->second;
      extent = broadcast_shape({extent}, {array.shape()[axis++]}).front();
      ++uses_[label];
      if (!is_among(label, own)) own.push_back(label);
    }
    given_.push_back({array, all});
    distinct_.push_back(own);
  }

  /// Without an arrow: the ellipsis, and then the letters that are used once, in order.
  Labels implied_output() const {
    Labels labels;
    for (const auto& [label, count] : uses_) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }

  Index hidden_axes() const {
    return uses_.empty() ? 0 : std::max<Index>(-uses_.begin()->first, 0);
  }

  Array result(const Labels& output) const {
    for (const Index label : output) {
      require(uses_.contains(label) && std::ranges::count(output, label) == 1,
              "its output has a letter twice, or one that no input has");
    }
    Factor total = spread(0);
    for (std::size_t i = 1; i < given_.size(); ++i) {
      Labels needed = output;
      for (std::size_t later = i + 1; later < given_.size(); ++later) {
        needed = joined(needed, distinct_[later]);
      }
      total = multiply(total, spread(i), needed);
    }
    return arranged(total, output);
  }

 private:
  Shape shape_for(const Labels& labels) const {
    Shape shape;
    for (const Index label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  /// An operand at its full size, with each label once.
  Factor spread(std::size_t operand) const {
    const Labels& all = given_[operand].labels;
    const Labels& own = distinct_[operand];
    const Array full = broadcast(given_[operand].array, shape_for(all));
    if (own == all) return {full, own};
    const auto diagonal = [=](const Place& place) {
      Place whole = place.of({});
      for (const Index label : all) {
        whole.axes.push_back(place[std::ranges::find(own, label) - own.begin()]);
      }
      return full.at(whole);
    };
    return {{full.dtype(), shape_for(own), diagonal}, own};
  }

  /// With those axes in that order, and summed over its others.
  Array arranged(const Factor& factor, const Labels& wanted) const {
    const Labels others =
        labels_where(factor.labels, [&](Index label) { return !is_among(label, wanted); });
    Axes order;
    for (const Index label : joined(wanted, others)) {
      order.push_back(std::ranges::find(factor.labels, label) - factor.labels.begin());
    }
    const Array moved = transpose(factor.array, order);
    return reduce(moved, axes_from(std::ssize(wanted), moved.rank()), Join::sum)
        .reshape(shape_for(wanted));
  }

  Factor multiply(const Factor& left, const Factor& right, const Labels& needed) const {
    const auto those = [&](const Factor& of, const Factor& other, bool is_shared, bool is_needed) {
      return labels_where(of.labels, [&](Index label) {
        return is_among(label, other.labels) == is_shared && is_among(label, needed) == is_needed;
      });
    };
    const Labels batches = those(left, right, true, true);
    const Labels depth = those(left, right, true, false);
    const Labels rows = those(left, right, false, true);
    const Labels columns = those(right, left, false, true);
    const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
      return arranged(factor, joined(joined(batches, down), across))
          .reshape(
              joined(shape_for(batches), {count_of(shape_for(down)), count_of(shape_for(across))}));
    };
    const Array a = matrices(left, rows, depth);
    const Array b = matrices(right, depth, columns);
    const Labels labels = joined(joined(batches, rows), columns);
    return {(depth.empty() ? a * b : product(a, b)).reshape(shape_for(labels)), labels};
  }

  std::vector<Factor> given_;
  std::vector<Labels> distinct_;  ///< of each operand
  std::map<Index, Index> extents_;
  std::map<Index, int> uses_;
};

Array einsum(const Call& call) {
  const std::vector<std::string>& texts = call.attribute("equation").texts;
  std::string equation = texts.empty() ? "" : texts.front();
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  require(std::ranges::count(terms, ',') + 1 == std::ssize(call.inputs),
          "its equation needs a term for each input");
  Contraction contraction;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const std::size_t comma = terms.find(',');
    contraction.add(call[i], terms.substr(0, comma));
    terms.remove_prefix(comma + 1);
  }
  return contraction.result(arrow == std::string::npos
                                ? contraction.implied_output()
                                : labels_of(equation.substr(arrow + 2), contraction.hidden_axes()));
}

}  // namespace

Rules einsum_rules() {
  return {{"Einsum", {"equation", einsum}}};
}

}  // namespace vicinal::imported
