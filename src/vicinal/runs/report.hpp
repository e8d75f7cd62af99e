#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace vicinal::runs {

using Json = nlohmann::ordered_json;

/// What a command found, for programs and for people.
struct Report {
  Json json = {};
  std::string text = {};

  Report& operator+=(const Report& more) {
    if (!more.json.is_null()) json.update(more.json);
    text += more.text;
    return *this;
  }
};

}  // namespace vicinal::runs
