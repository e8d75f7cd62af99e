#include "vicinal/io/choices.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {

Index place_of_choice(std::string_view option, std::string_view name,
                      std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  throw InputError(fmt::format("there is no {} {}; choose one of {}", option, quote(name),
                               fmt::join(names, ", ")));
}

}  // namespace vicinal
