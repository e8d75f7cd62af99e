// Enumerations whose values users name.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// The place of `name` among `names`. Throws an InputError that names `option` and lists them.
Index place_of_choice(std::string_view option, std::string_view name,
                      std::span<const std::string_view> names);

/// `names` are in the order of the values.
template <class Choice>
Choice parse_choice(std::string_view option, std::string_view name,
                    std::span<const std::string_view> names) {
  return static_cast<Choice>(place_of_choice(option, name, names));
}

template <class Choice, std::size_t Count>
std::string_view name_of_choice(Choice choice, const std::array<std::string_view, Count>& names) {
  return names.at(static_cast<std::size_t>(choice));
}

}  // namespace vicinal
