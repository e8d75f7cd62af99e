#include "vicinal/io/markup.hpp"

#include <fmt/format.h>

namespace vicinal {

std::string escape_markup(std::string_view text) {
  constexpr std::string_view special = "&<>\"'";
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) == std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return escaped;
}

std::string text_at(double x, double y, std::string_view attributes, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes,
                     escape_markup(text));
}

std::string line_between(Point from, Point to, std::string_view attributes) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' {}/>\n", from.x, from.y, to.x, to.y,
                     attributes);
}

}  // namespace vicinal
