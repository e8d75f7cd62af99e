// The arithmetic of a pack of cells, which every kernel on every device shares.
#pragma once

#include "vicinal/fdtd/kernels/grid.hpp"

namespace vicinal::fdtd {

template <class Pack>
using Triple = std::array<Pack, 3>;

/// Along axis a: the differences of the components a + 1 and a + 2.
template <class Pack>
using Across = std::array<Pack, 2>;

/// Advances the CPML's memory of two differences, and adds it to them.
template <class Pack>
VICINAL_HOST_DEVICE void absorb(Across<Pack>& differences, Across<Pack>& psi,
                                const PackStretch<Pack>& stretch) {
  for (int k = 0; k < 2; ++k) {
    psi[k] = Pack::mad(stretch.keep, psi[k], stretch.take * differences[k]);
    differences[k] = differences[k] + psi[k];
  }
}

/// By the metric of the planes or the rows.
template <class Pack>
VICINAL_HOST_DEVICE void scale(Across<Pack>& differences, const Pack& metric) {
  for (int k = 0; k < 2; ++k) differences[k] = differences[k] * metric;
}

/// `metric` is the columns', and the other differences are scaled already.
template <class Pack>
VICINAL_HOST_DEVICE Triple<Pack> curl_of(const Triple<Across<Pack>>& along, const Pack& metric) {
  return {Pack::mad(-metric, along[2][1], along[1][0]),
          Pack::mad(metric, along[2][0], -along[0][1]), along[0][0] - along[1][1]};
}

/// The loss is kept, not 1 − loss, which float16 could not tell from 1 where it is small.
template <class Pack>
VICINAL_HOST_DEVICE void lose(Triple<Pack>& e, const Triple<Pack>& losses) {
  for (int c = 0; c < 3; ++c) e[c] = Pack::mad(-losses[c], e[c], e[c]);
}

template <class Pack>
VICINAL_HOST_DEVICE void advance_e(Triple<Pack>& e, const Triple<Pack>& curl,
                                   const Triple<Pack>& gains) {
  for (int c = 0; c < 3; ++c) {
    e[c] = Pack::mad(c == 0 ? gains[c].magnitude() : gains[c], curl[c], e[c]);
  }
}

template <class Pack>
VICINAL_HOST_DEVICE void advance_h(Triple<Pack>& h, const Triple<Pack>& curl, const Pack& dt) {
  for (int c = 0; c < 3; ++c) h[c] = Pack::mad(-dt, curl[c], h[c]);
}

/// Adds the sources of a pack whose gain is marked, two at a time to wait less for memory.
template <class Pack>
VICINAL_HOST_DEVICE void inject(Triple<Pack>& e, const Grid& grid, Index first,
                                const float* waveforms, int part = 0) {
  for (Index i = first;; i += 2) {
    const std::array<Injection, 2> sources{grid.injections[i], grid.injections[i + 1]};
    const auto* strengths =
        static_cast<const float*>(__builtin_assume_aligned(grid.strengths + i * Pack::cells, 16));
    for (int k = 0; k < 2; ++k) {
      const Pack value = Pack::scaled(strengths + k * Pack::cells, waveforms[sources[k].waveform]);
      // Indexing by the component would take E out of the registers.
      for (int c = 0; c < 3; ++c) {
        if (c + 3 * part == sources[k].component) e[c] = e[c] + value;
      }
    }
    if (sources[1].is_last) return;
  }
}

}  // namespace vicinal::fdtd
