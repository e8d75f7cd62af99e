#include "vicinal/io/csv.hpp"

#include <algorithm>
#include <vector>

#include "vicinal/core/parallel.hpp"
#include "vicinal/io/sample.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// Past any apostrophes, since text that looks guarded must be guarded too.
bool needs_guard(std::string_view text) {
  const auto first = text.find_first_not_of('\'');
  if (first == std::string_view::npos) return false;
  text.remove_prefix(first);
  const bool is_padded_number = trim(text) != text && kind_of(trim(text)) != Kind::word;
  return std::string_view("=+-@\t\r\n").find(text.front()) != std::string_view::npos ||
         may_spell_whole_number(text) || is_padded_number;
}

}  // namespace

std::string csv_field(std::string_view text) {
  const bool is_guarded = needs_guard(text);
  if (!is_guarded && !text.empty() && trim(text) == text &&
      text.find_first_of("\",;|#%{ \t\r\n") == std::string::npos) {
    return std::string(text);
  }
  std::string field = is_guarded ? "\"'" : "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

std::string_view unguarded(std::string_view text) {
  return text.starts_with('\'') && needs_guard(text) ? text.substr(1) : text;
}

void write_lines(OutputFile& file, Index count, Index size,
                 const std::function<void(Index, std::string&)>& write) {
  const Index block = rows_per_block(size);
  std::vector<std::string> texts(Index{4} * thread_count());
  for (Index first = 0; first < count; first += block * std::ssize(texts)) {
    parallel_for(std::ssize(texts), 1, [&](Index part) {
      const Index begin = first + part * block;
      texts[part].clear();
      for (Index i = begin; i < std::min(count, begin + block); ++i) write(i, texts[part]);
    });
    for (const std::string& text : texts) file.write(text);
  }
}

}  // namespace vicinal
