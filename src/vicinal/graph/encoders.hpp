// What a table's columns become, and the part of that which is fitted on the training rows.
#pragma once

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/schema.hpp"

namespace vicinal {

/// The days since 1970, and a sine and a cosine for each of the year, the week and the day.
inline constexpr Index date_features = 7;

void encode_date(double seconds, float* to);
/// To the second.
double decode_date(const float* features);

/// Keeps the categories and the flags that occur in the training rows, and fills gaps with the
/// means there. Without a `split`, all rows count.
void fit_encoders(Features& features, std::vector<FeatureColumn>& columns, const Tensor& split);

/// Fills the gaps that `columns` flag with `fills`, one for each column; an empty one is left out.
Features with_gaps_filled(const Features& features, const std::vector<FeatureColumn>& columns,
                          const std::vector<std::vector<float>>& fills);

/// Such as "a number, and a flag for gaps".
std::string describe_encoding(const FeatureColumn& column);

}  // namespace vicinal
