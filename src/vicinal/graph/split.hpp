// Which nodes are trained, validated and tested on.
#pragma once

#include <array>
#include <cstdint>

#include "vicinal/graph/nodes.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// The values are those of split.npy.
enum class Part : std::int8_t { none = -1, train = 0, valid = 1, test = 2 };
inline constexpr int part_count = 3;
/// Starting each stratum afresh gives even the rarest one a training node.
inline constexpr std::array parts_in_turn{Part::train, Part::valid, Part::test, Part::train,
                                          Part::train};

struct Labels;

/// The split, if it is a Part for each node, and every node in a part has a label.
Tensor checked_split(Tensor split, const Tensor& labels, const Path& path = "split",
                     const Nodes& nodes = {});

/// Deals the labelled nodes 60 : 20 : 20 into train, valid and test, stratum by stratum: by class,
/// by each node's rarest label, or by the tenths of the first target.
Tensor stratified_split(const Labels& labels, std::uint64_t seed);

Index count_part(const Tensor& split, Part part);

}  // namespace vicinal
