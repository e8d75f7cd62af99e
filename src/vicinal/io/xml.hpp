// XML for GraphML and OpenVINO's IR, which pugixml parses: UTF-8, with no document type.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// An element. Its functions throw an InputError, with the line, for what is missing or malformed.
struct Tag {
  std::string name;
  Index line = 0;
  std::map<std::string, std::string, std::less<>> attributes = {};
  std::string text = {};  ///< without the space around it
  std::vector<Tag> children = {};

  bool has(std::string_view attribute) const { return attributes.contains(attribute); }
  const std::string& operator[](std::string_view attribute) const;
  std::string_view get(std::string_view attribute, std::string_view fallback = "") const;
  Index integer(std::string_view attribute) const;
  Index integer(std::string_view attribute, Index fallback) const;

  /// The first child of that name, or null.
  const Tag* find(std::string_view child_name) const;
  const Tag& child(std::string_view child_name) const;
  /// The children named `each` of the child named `group`, which may be missing.
  std::vector<const Tag*> all(std::string_view group, std::string_view each) const;

  [[noreturn]] void fail(std::string_view cause) const;
};

bool begins_as_xml(std::string_view text);

/// The outermost element. `what` names it in errors: "model".
Tag parse_xml(std::string_view text, std::string_view what);

}  // namespace vicinal
