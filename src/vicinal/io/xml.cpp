#include "vicinal/io/xml.hpp"

#include <algorithm>

#include <fmt/format.h>
#if VICINAL_WITH_PUGIXML
#include <pugixml.hpp>
#endif

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr std::string_view xml_blanks = " \t\r\n";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

[[noreturn]] void fail_in_line(Index line, std::string_view cause) {
  throw InputError(fmt::format("line {}: {}; copy or export the file again", line, cause));
}

#if VICINAL_WITH_PUGIXML
/// Copies pugixml's tree in the order of the text, and so counts each line once.
class TagReader {
 public:
  explicit TagReader(std::string_view text) : text_(text) {}

  Tag root(std::string_view what) {
    pugi::xml_document document;
    const pugi::xml_parse_result parsed = document.load_buffer(
        text_.data(), text_.size(), pugi::parse_default | pugi::parse_doctype, pugi::encoding_utf8);
    if (parsed.status == pugi::status_out_of_memory) throw std::bad_alloc();
    if (!parsed) {
      const bool is_at_end = text_.find('>', parsed.offset + 1) == std::string_view::npos;
      fail_in_line(line_at(parsed.offset),
                   is_at_end ? "the file is cut short" : lower_case(parsed.description()));
    }
    // Its entities would be left as they are written.
    for (const pugi::xml_node node : document) {
      if (node.type() == pugi::node_doctype) {
        fail_in_line(line_at(node.offset_debug()), "Vicinal reads no document type");
      }
    }
    Tag tag = read(document.document_element(), 0);
    if (const pugi::xml_node more = document.document_element().next_sibling()) {
      fail_in_line(line_at(more.offset_debug()), fmt::format("text follows the {}'s end", what));
    }
    return tag;
  }

 private:
  Index line_at(std::size_t offset) {
    const std::size_t end = std::clamp(offset, counted_, text_.size());
    line_ += std::count(text_.begin() + counted_, text_.begin() + end, '\n');
    counted_ = end;
    return line_;
  }

  Tag read(pugi::xml_node element, int depth) {
    constexpr int deepest = 64;
    Tag tag{element.name(), line_at(element.offset_debug())};
    if (depth > deepest) tag.fail(fmt::format("tags nest over {} deep", deepest));
    for (const pugi::xml_attribute attribute : element.attributes()) {
      if (tag.attributes.emplace(attribute.name(), attribute.value()).second) continue;
      tag.fail(fmt::format("the attribute {} is given twice", quote(attribute.name())));
    }
    for (const pugi::xml_node child : element) {
      if (child.type() == pugi::node_element) tag.children.push_back(read(child, depth + 1));
      tag.text += child.value();
    }
    tag.text.erase(tag.text.find_last_not_of(xml_blanks) + 1);
    tag.text.erase(0, tag.text.find_first_not_of(xml_blanks));
    return tag;
  }

  std::string_view text_;
  std::size_t counted_ = 0;
  Index line_ = 1;
};
#endif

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

bool begins_as_xml(std::string_view text) {
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return text.substr(std::min(text.find_first_not_of(xml_blanks), text.size())).starts_with('<');
}

Tag parse_xml(std::string_view text, std::string_view what) {
  if (!is_utf8(text) || text.find('\0') != std::string_view::npos) {
    throw InputError("it is not text in UTF-8; save it as that");
  }
#if VICINAL_WITH_PUGIXML
  return TagReader(text).root(what);
#else
  throw Error(
      fmt::format("this {} is XML, and Vicinal was built without pugixml; install libpugixml-dev, "
                  "or conda-forge's pugixml, and build it again",
                  what));
#endif
}

}  // namespace vicinal
