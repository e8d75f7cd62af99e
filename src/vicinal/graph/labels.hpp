// What is known of each node: its class, and the part of the split it belongs to.
#pragma once

#include <cstdint>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

inline constexpr std::int32_t unlabelled = -1;
inline constexpr Index max_classes = Index{1} << 20;

/// The values are those of split.npy.
enum class Part : std::int8_t { none = -1, train = 0, valid = 1, test = 2 };
inline constexpr int part_count = 3;

/// A class number or `unlabelled` for each node, as int32.
Tensor read_labels(const Path& path, Index nodes);

/// A Part for each node. Every node in a part must have a label.
Tensor read_split(const Path& path, const Tensor& labels);

/// Deals the labelled nodes of each class 60 : 20 : 20 into train, valid and test.
Tensor stratified_split(const Tensor& labels, std::uint64_t seed);

Index count_part(const Tensor& split, Part part);

}  // namespace vicinal
