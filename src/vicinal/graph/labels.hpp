// What is to be learnt of each node.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/graph/nodes.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

inline constexpr std::int32_t unlabelled = -1;
inline constexpr Index max_classes = Index{1} << 20;

enum class Task : std::uint8_t {
  classes,     ///< the labels are an int32 for each node: a class, or `unlabelled`
  multilabel,  ///< a float32 row of zeros and ones for each node, or of NaNs for none
  regression,  ///< likewise, of any numbers
  link,        ///< there are none: the edges themselves are to be predicted
};

Task parse_task(std::string_view name);
std::string_view name_of(Task task);

struct Labels {
  Tensor values;
  Task task;
  std::vector<std::string> class_names = {};  ///< empty where classes are numbers
};

/// Where labels come from, for errors.
struct LabelSource {
  Path path = "labels";
  Nodes nodes = {};
  /// Throws the error with the node's line, if there is one.
  std::function<void(Index node, std::string_view cause)> fail = {};
};

/// Of a contiguous float32 matrix in host memory. Without a `task`: whole numbers in one column, or
/// one-hot rows, are classes; other rows of zeros and ones are many labels; and all else is
/// regression. Labels that are ambiguous are an error.
Labels labels_of(const Tensor& values, std::optional<Task> task = {},
                 const LabelSource& source = {});

/// The classes up to the highest that occurs, or the labels, or the targets.
Index output_width(const Labels& labels);

bool is_labelled(const Tensor& labels, Index node);

}  // namespace vicinal
