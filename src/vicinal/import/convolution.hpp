#pragma once

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

using dnn::Slide;
using Slides = std::vector<Slide>;

Array channels_last(const Array& array, Index channel_axis);
/// Of an array that has them last.
Array channels_second(const Array& array);

/// [batch, channel, place in the window ..., place in the output ...].
Array windows_of(const Array& x, const Slides& slides, double outside);

/// The weights are [group, filter, channel, place in the window ...]. The result has its channels
/// second, as x does, but lies in memory with them last; so does all that is made from it. The
/// types are those of `product`.
Array convolution(const Array& x, const Array& weights, const Slides& slides);
Array transposed_convolution(const Array& x, const Array& weights, const Slides& slides);

}  // namespace vicinal::imported
