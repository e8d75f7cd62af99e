// What a lane keeps in registers of a region's reductions.
#pragma once

#include "vicinal/kernels/region/lane.cuh"

namespace vicinal::region {

// So that one text serves a number for each column and one for all.
VICINAL_INLINE float& part(float& value, int /*i*/) {
  return value;
}
VICINAL_INLINE float& part(Columns& values, int i) {
  return values[i];
}
template <class Floats>
constexpr int parts_of = sizeof(Floats) / sizeof(float);

template <class Logits, int Batch>
struct Weights {
  Logits kept;  ///< what the terms before the batch shrink by
  Several<Logits, Batch> of_edges;
};

/// A sink's totals over a chunk, in registers.
template <SinkKind Kind, class Values, class Logits>
class Accumulator {
 public:
  VICINAL_INLINE Accumulator() { VICINAL_EACH set(i, ir::identity_of(Kind)); }

  VICINAL_INLINE void add(Values terms) {
    VICINAL_EACH if (i < parts_of<Values>) {
      part(values_, i) = ir::joined(Kind, part(values_, i), part(terms, i));
    }
  }

  /// Turns the logits of the first `count` edges into weights, relative to the highest so far.
  template <int Batch>
  VICINAL_INLINE Weights<Logits, Batch> weigh(Several<Logits, Batch> logits, int count) {
    Logits kept;
    VICINAL_EACH if (i < parts_of<Logits>) {
      const float before = part(top_, i);
      VICINAL_EDGES {
        if (e >= count) part(logits[e], i) = ir::identity_of(SinkKind::max).value;
        part(top_, i) = fmaxf(part(top_, i), part(logits[e], i));
      }
      part(kept, i) = fast_exp(before - part(top_, i));
      part(total_, i) *= part(kept, i);
      VICINAL_EDGES {
        float& weight = part(logits[e], i);
        weight = fast_exp(weight - part(top_, i));
        part(total_, i) += weight;
      }
    }
    return {kept, logits};
  }

  template <int Batch>
  VICINAL_INLINE void add(Weights<Logits, Batch> weights, Several<Values, Batch> terms,
                          Several<float, Batch> factors, int count) {
    VICINAL_EACH if (i < parts_of<Values>) part(values_, i) *= part(weights.kept, i);
    VICINAL_EDGES {
      if (e >= count) continue;
      VICINAL_EACH if (i < parts_of<Logits>) part(weights.of_edges[e], i) *= factors[e];
      VICINAL_EACH if (i < parts_of<Values>) {
        part(values_, i) += part(weights.of_edges[e], i) * part(terms[e], i);
      }
    }
  }

  /// For one that has added by another's weights, before that one is finished.
  template <class Other>
  VICINAL_INLINE void follow(const Accumulator<Kind, Other, Logits>& leader) {
    top_ = leader.top_, total_ = leader.total_;
  }

  /// A chunk of a split row waits for the others, and a row for its later passes over the halo.
  VICINAL_INLINE void finish(const Arguments& in, const Lane& l, Index offset, const View* results,
                             Chunk chunk, bool stores_statistics) {
    if (l.count <= 0) return;
    const bool is_split = chunk.slot >= 0;
    float* kept = (is_split ? in.partials + chunk.slot * in.partial_stride
                            : in.carry + chunk.row * in.partial_stride) +
                  offset + in.padded_column(l.head, l.channel);
    const Index apart = in.padded_width();
    Partial all[lane_columns];
    VICINAL_EACH all[i] = {part(values_, i), part(top_, i), part(total_, i)};
    if (!is_split && chunk.part() >= RowPart::middle) {
      VICINAL_EACH {
        const Partial before{kept[i], is_softmax ? kept[apart + i] : 0,
                             is_softmax ? kept[2 * apart + i] : 0};
        all[i] = ir::joined(Kind, before, all[i], [](float x) { return fast_exp(x); });
      }
    }
    if (is_split || chunk.part() == RowPart::first || chunk.part() == RowPart::middle) {
      keep(kept, all, &Partial::value);
      if (is_softmax)
        keep(kept + apart, all, &Partial::top), keep(kept + 2 * apart, all, &Partial::total);
      return;
    }
    VICINAL_EACH set(i, ir::closed(Kind, all[i], chunk.length() == 0));
    l.store(results[0], chunk.row, values_);
    if (!stores_statistics) return;
    l.store(results[1], chunk.row, top_), l.store(results[2], chunk.row, total_);
  }

 private:
  template <SinkKind, class, class>
  friend class Accumulator;

  static constexpr bool is_softmax = Kind == SinkKind::softmax;

  VICINAL_INLINE void set(int i, Partial partial) {
    if (i < parts_of<Values>) part(values_, i) = partial.value;
    if (i < parts_of<Logits>) part(top_, i) = partial.top, part(total_, i) = partial.total;
  }

  VICINAL_INLINE static void keep(float* to, const Partial* all, float Partial::* which) {
    Columns floats;
    VICINAL_EACH floats[i] = all[i].*which;
    write_four(floats, 0, to);
    write_four(floats, 4, to + 4);
  }

  Values values_;
  Logits top_;
  Logits total_;
};

/// A group's part of an outer product, for the features that blockIdx.z picks.
class OuterSum {
 public:
  template <Format Its>
  VICINAL_INLINE void add(const View& features, Index edge, const Columns& terms) {
#pragma unroll
    for (int k = 0; k < outer_features; ++k) {
      const float feature =
          feature_at(k) < features.columns ? element<Its>(features.row(edge), feature_at(k)) : 0;
      VICINAL_EACH sums_[k][i] = fmaf(feature, terms[i], sums_[k][i]);
    }
  }

  VICINAL_INLINE void finish(const Arguments& in, const Lane& l, const View& features,
                             Index group) {
#pragma unroll
    for (int k = 0; k < outer_features; ++k) {
      if (feature_at(k) >= features.columns) return;
      float* to = in.partials + group * in.partial_stride +
                  Index{feature_at(k)} * in.heads * in.channels + l.column;
      VICINAL_EACH if (i < l.count) to[i] += sums_[k][i];
    }
  }

 private:
  VICINAL_INLINE static int feature_at(int k) {
    return static_cast<int>(blockIdx.z) * outer_features + k;
  }

  Columns sums_[outer_features]{};
};

}  // namespace vicinal::region
