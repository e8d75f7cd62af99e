#include "vicinal/io/xml.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr int deepest_tag = 64;
constexpr std::string_view xml_blanks = " \t\r\n";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

[[noreturn]] void fail_in_line(Index line, std::string_view cause) {
  throw InputError(fmt::format("line {}: {}; copy or export the file again", line, cause));
}

std::string utf8_of(std::uint32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string bytes{static_cast<char>((0xff80 >> more) | (code >> (6 * more)))};
  for (int i = more - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
  return bytes;
}

class XmlParser {
 public:
  explicit XmlParser(std::string_view text) : rest_(text) {}

  Tag document(std::string_view what) {
    if (!is_utf8(rest_) || rest_.find('\0') != std::string_view::npos) {
      throw InputError("it is not text in UTF-8; save it as that");
    }
    accept(byte_order_mark);
    skip_all_asides();
    if (rest_.starts_with("<!")) fail_in_line(line_, "Vicinal reads no document type");
    Tag root = element(0);
    skip_all_asides();
    if (!rest_.empty()) fail_in_line(line_, fmt::format("text follows the {}'s end", what));
    return root;
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  /// Up to a place that a search gave.
  std::string_view take_until(std::size_t place) {
    const std::string_view taken = take(place);
    if (rest_.empty()) fail_in_line(line_, "the file is cut short");
    return taken;
  }

  bool accept(std::string_view word) {
    return rest_.starts_with(word) && !take(word.size()).empty();
  }

  void skip_blanks() { take(rest_.find_first_not_of(xml_blanks)); }

  void expect(std::string_view sign) {
    take_until(rest_.find_first_not_of(xml_blanks));
    if (accept(sign)) return;
    fail_in_line(line_,
                 fmt::format("{} should stand before {}", quote(sign), quote(rest_.substr(0, 64))));
  }

  std::string_view take_through(std::string_view end) {
    const std::string_view taken = take_until(rest_.find(end));
    take(end.size());
    return taken;
  }

  /// A comment or a declaration.
  bool skip_aside() {
    const bool is_comment = accept("<!--");
    if (!is_comment && !accept("<?")) return false;
    take_through(is_comment ? "-->" : "?>");
    return true;
  }

  void skip_all_asides() {
    skip_blanks();
    while (skip_aside()) skip_blanks();
  }

  std::string name() {
    const std::string_view taken = take_until(rest_.find_first_of(" \t\r\n<>/=\"'"));
    if (taken.empty()) {
      fail_in_line(line_, "a name should stand before " + quote(rest_.substr(0, 64)));
    }
    return std::string(taken);
  }

  std::string unescaped(std::string_view written) const {
    std::string text;
    for (std::size_t sign = 0; (sign = written.find('&')) != std::string_view::npos;) {
      const std::size_t end = written.find(';', sign);
      const std::string meaning = meaning_of_entity(written.substr(sign + 1, end - sign - 1));
      if (end == std::string_view::npos || meaning.empty()) {
        fail_in_line(line_, quote(written.substr(sign)) + " begins with no entity of XML");
      }
      text.append(written.substr(0, sign)).append(meaning);
      written.remove_prefix(end + 1);
    }
    return text.append(written);
  }

  void read_attribute(Tag& tag) {
    const std::string key = name();
    expect("=");
    skip_blanks();
    const std::string_view mark = rest_.starts_with('\'') ? "'" : "\"";
    expect(mark);
    if (!tag.attributes.emplace(key, unescaped(take_through(mark))).second) {
      fail_in_line(line_, fmt::format("the attribute {} is given twice", quote(key)));
    }
  }

  void read_content(Tag& tag, int depth) {
    while (true) {
      tag.text += unescaped(take_until(rest_.find('<')));
      if (accept("</")) break;
      if (accept("<![CDATA[")) {
        tag.text += take_through("]]>");
      } else if (!skip_aside()) {
        tag.children.push_back(element(depth + 1));
      }
    }
    if (name() != tag.name) {
      fail_in_line(line_, fmt::format("{} of line {} is not closed", quote(tag.name), tag.line));
    }
    expect(">");
    tag.text.erase(tag.text.find_last_not_of(xml_blanks) + 1);
    tag.text.erase(0, tag.text.find_first_not_of(xml_blanks));
  }

  Tag element(int depth) {
    if (depth > deepest_tag) {
      fail_in_line(line_, fmt::format("tags nest over {} deep", deepest_tag));
    }
    expect("<");
    Tag tag{name(), line_};
    for (skip_blanks(); !accept(">"); skip_blanks()) {
      if (accept("/")) {
        expect(">");
        return tag;
      }
      read_attribute(tag);
    }
    read_content(tag, depth);
    return tag;
  }

  std::string_view rest_;
  Index line_ = 1;
};

}  // namespace

const std::string& Tag::operator[](std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) fail(fmt::format("{} has no {}", quote(name), attribute));
  return found->second;
}

std::string_view Tag::get(std::string_view attribute, std::string_view fallback) const {
  return has(attribute) ? (*this)[attribute] : fallback;
}

Index Tag::integer(std::string_view attribute) const {
  const std::string& written = (*this)[attribute];
  if (const auto value = parse_integer(trim(written))) return *value;
  fail(fmt::format("the {} {} is no integer", attribute, quote(written)));
}

Index Tag::integer(std::string_view attribute, Index fallback) const {
  return has(attribute) ? integer(attribute) : fallback;
}

const Tag* Tag::find(std::string_view child_name) const {
  const auto found = std::ranges::find(children, child_name, &Tag::name);
  return found == children.end() ? nullptr : &*found;
}

const Tag& Tag::child(std::string_view child_name) const {
  if (const Tag* found = find(child_name)) return *found;
  fail(fmt::format("{} has no {}", quote(name), child_name));
}

std::vector<const Tag*> Tag::all(std::string_view group, std::string_view each) const {
  std::vector<const Tag*> tags;
  const Tag* parent = find(group);
  if (parent == nullptr) return tags;
  for (const Tag& tag : parent->children) {
    if (tag.name == each) tags.push_back(&tag);
  }
  return tags;
}

void Tag::fail(std::string_view cause) const {
  fail_in_line(line, cause);
}

std::string meaning_of_entity(std::string_view entity) {
  static const std::map<std::string_view, std::string> named{
      {"lt", "<"}, {"gt", ">"}, {"amp", "&"}, {"quot", "\""}, {"apos", "'"}};
  if (named.contains(entity)) return named.at(entity);
  if (!entity.starts_with('#')) return {};
  const bool is_hex = entity.starts_with("#x");
  std::uint32_t code = 0;
  const auto [stop, error] =
      std::from_chars(entity.begin() + (is_hex ? 2 : 1), entity.end(), code, is_hex ? 16 : 10);
  return stop == entity.end() && code > 0 && code <= 0x10ffff ? utf8_of(code) : "";
}

bool begins_as_xml(std::string_view text) {
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return text.substr(std::min(text.find_first_not_of(xml_blanks), text.size())).starts_with('<');
}

Tag parse_xml(std::string_view text, std::string_view what) {
  return XmlParser(text).document(what);
}

}  // namespace vicinal
