// How files are to be read, where they do not say so themselves. docs/data.md gives the meanings.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vicinal/graph/graph.hpp"
#include "vicinal/io/table.hpp"

namespace vicinal {

enum class TextFormat : std::uint8_t { edges, mtx, metis };
enum class Ids : std::uint8_t { rows, from_1, names };
enum class EdgeArray : std::uint8_t { two_rows, two_columns };

struct ReadOptions {
  Direction direction = Direction::as_given;

  // In place of the data set's own.
  Path edges = {};
  Path features = {};
  Path labels = {};
  Path split = {};
  Path names = {};

  std::optional<TextFormat> format = {};
  std::optional<Ids> ids = {};
  std::optional<EdgeArray> edge_array = {};
  Index split_index = 0;
  bool mgg_weights = false;  ///< MGG's own programs ignore them
  bool allows_infinite_weights = false;

  // By name, or by number from 1. The weights and the ids may be `no_column`.
  std::string source_column = {};
  std::string target_column = {};
  std::string weight_column = {};
  std::string id_column = {};
  std::vector<std::string> feature_columns = {};
  std::vector<std::string> label_columns = {};
  std::string split_column = {};

  TextOptions text = {};
};

inline constexpr std::string_view no_column = "none";

/// An option as users give it, to the command or in Python.
struct ReadOption {
  const char* name;  ///< without its dashes
  const char* help;
  /// Lists are divided by commas. Throws an InputError.
  void (*set)(ReadOptions& options, const std::string& value);
};

std::span<const ReadOption> read_options();

}  // namespace vicinal
