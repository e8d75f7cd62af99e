// Which nodes are trained, validated and tested on.
#pragma once

#include <cstdint>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// The values are those of split.npy.
enum class Part : std::int8_t { none = -1, train = 0, valid = 1, test = 2 };
inline constexpr int part_count = 3;

struct Labels;

/// A Part for each node. Every node in a part must have a label.
Tensor read_split(const Path& path, const Tensor& labels);

/// The split, if it is such. Errors name `path`.
Tensor checked_split(Tensor split, const Tensor& labels, const Path& path = "split");

/// Deals the labelled nodes 60 : 20 : 20 into train, valid and test, stratum by stratum: by class,
/// by each node's rarest label, or by the tenths of the first target.
Tensor stratified_split(const Labels& labels, std::uint64_t seed);

Index count_part(const Tensor& split, Part part);

}  // namespace vicinal
