#pragma once

#include "vicinal/kernels/dnn/dnn.hpp"

namespace vicinal::onednn {

std::optional<dnn::Planned> plan_convolution(const dnn::Convolution& op, Simd simd);
/// As one primitive, which is made for its sizes.
std::optional<dnn::Planned> plan_whole_convolution(const dnn::Convolution& op, Simd simd);
std::optional<dnn::Planned> plan_product(const dnn::Product& op, Simd simd);
std::optional<dnn::Planned> plan_attention(const DenseAttention& op, Simd simd);

}  // namespace vicinal::onednn
