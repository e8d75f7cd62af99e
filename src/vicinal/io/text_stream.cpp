#include "vicinal/io/text_stream.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {
namespace {

using namespace std::string_view_literals;

constexpr Index head_bytes = 4096;
// Small, so that a block is parsed while it is still in the cache.
constexpr Index block_bytes = Index{1} << 20;

const char* encoding_of(std::string_view head) {
  if (head.starts_with("\xff\xfe\0\0"sv) || head.starts_with("\0\0\xfe\xff"sv)) return "UTF-32";
  return head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff") ? "UTF-16" : nullptr;
}

const char* why_not_text(std::string_view head) {
  for (const auto start : {"\x1f\x8b"sv, "BZh91AY"sv,
                           "\xfd"
                           "7zXZ"sv,
                           "\x28\xb5\x2f\xfd"sv}) {
    if (head.starts_with(start)) return "it is packed, and not by gzip alone; unpack it";
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "this is a pickle, which could run code and is never read; save its arrays with "
           "numpy.savez";
  }
  if (head.find('\0') == std::string_view::npos) return nullptr;
  return "this is neither text nor a format that Vicinal reads; save it as CSV in UTF-8, or as "
         ".npy";
}

}  // namespace

Index count_lines(std::string_view text) {
  if (text.empty()) return 0;
  Index lines = text.back() == '\n' || text.back() == '\r' ? 1 : 0;
  // Counting in bytes keeps the vectors full.
  constexpr std::size_t stretch = 224;
  for (std::size_t first = 0; first + 1 < text.size(); first += stretch) {
    const char* at = text.data() + first;
    const std::size_t count = std::min(stretch, text.size() - 1 - first);
    std::uint8_t ends = 0;
    for (std::size_t i = 0; i < count; ++i) {
      ends += (at[i] == '\n') | ((at[i] == '\r') & (at[i + 1] != '\n'));
    }
    lines += ends;
  }
  return lines;
}

TextStream::TextStream(Path path, ReadObserver observer)
    : bytes_(std::move(path)), observer_(std::move(observer)) {
  if (const char* encoding = encoding_of(head_of(bytes_.path()))) decoder_.emplace(encoding);
  read_more(head_bytes);
  if (text_.starts_with("\xef\xbb\xbf")) text_.erase(0, 3);
  if (const char* cause = why_not_text(text_)) fail_in(bytes_.path(), cause);
}

Index TextStream::most_bytes() const {
  return bytes_.bytes_on_disk() * (bytes_.is_packed() ? best_deflate_ratio : 1) + 1;
}

void TextStream::read_more(Index bytes) {
  std::string encoded;
  std::string& to = decoder_ ? encoded : text_;
  const Index held = std::ssize(to);
  to.resize(held + bytes);
  to.resize(held + bytes_.read(to.data() + held, bytes));
  ended_ = std::ssize(to) < held + bytes;
  if (decoder_ &&
      (!decoder_->decode(encoded, text_) || (ended_ && decoder_->is_inside_character()))) {
    fail_in(path(), fmt::format("its Unicode is damaged in line {}; save it again, as UTF-8",
                                line_ + count_lines(text_)));
  }
  if (ended_ && !text_.empty() && text_.back() != '\n' && text_.back() != '\r') text_ += '\n';
}

Index TextStream::whole_lines(Index bytes) {
  for (;; bytes = std::min(2 * bytes, most_line_bytes + 2)) {
    while (!ended_ && std::ssize(text_) < bytes) {
      read_more(std::max(bytes - std::ssize(text_), head_bytes));
    }
    if (ended_) return std::ssize(text_);
    // A CR at the very end may be half of a CRLF.
    const auto last = text_.find_last_of("\r\n", text_.size() - (text_.back() == '\r' ? 2 : 1));
    if (last != std::string::npos) return static_cast<Index>(last) + 1;
    if (bytes > most_line_bytes) {
      fail_in(path(), fmt::format("line {} is longer than the limit of {} MiB; check that this is "
                                  "a table, with a row to a line",
                                  line_, most_line_bytes >> 20));
    }
  }
}

TextBlock TextStream::peek(Index bytes) {
  const Index size = whole_lines(std::max(bytes, head_bytes));
  return {std::string_view(text_).substr(0, size), line_};
}

void TextStream::skip(Index bytes) {
  line_ += count_lines(std::string_view(text_).substr(0, bytes));
  text_.erase(0, bytes);
}

void TextStream::take(std::string& block, const Cut& cut) {
  Index size = 0;
  for (Index bytes = block_bytes; size == 0; bytes *= 2) {
    size = whole_lines(bytes);
    // The parser then finds the quote that is never closed.
    if (ended_ || bytes >= most_line_bytes) break;
    size = cut(std::string_view(text_).substr(0, size));
  }
  block.swap(text_);
  text_.assign(block, size);
  block.resize(size);
  line_ += count_lines(block);
}

void TextStream::each_block(const std::function<Commit(const TextBlock&)>& parse, const Cut& cut,
                            FilePart part) {
  std::mutex reading;
  Index taken = 0;
  std::atomic<bool> stops = false;
  std::mutex committing;
  std::condition_variable next_turn;
  Index turn = 0;
  std::exception_ptr first_error;

  const auto commit_in_turn = [&](Index number, const Commit& commit, double fraction,
                                  const std::exception_ptr& error) {
    std::unique_lock waiting(committing);
    next_turn.wait(waiting, [&] { return turn == number; });
    fraction_done_ = fraction;
    if (!first_error) first_error = error;
    if (!first_error) {
      first_error = attempt([&] {
        commit();
        observer_.progress(path(), fraction);
      });
    }
    if (first_error) stops = true;
    ++turn;
    next_turn.notify_all();
  };
  const auto work = [&](Index /*worker*/) {
    for (std::string text; !stops;) {
      std::unique_lock taking(reading);
      if (stops) return;
      const Index number = taken++;
      const Index line = line_;
      std::exception_ptr error = attempt([&] { take(text, cut); });
      const double fraction = ended_ ? 1 : bytes_.fraction_read();
      const int owner = part.number_at(fraction);
      if (error || text.empty() || owner > part.number) stops = true;
      taking.unlock();

      Commit commit = [] {};
      const bool is_own = !error && !text.empty() && owner == part.number;
      if (is_own) error = attempt([&] { commit = parse({text, line}); });
      commit_in_turn(number, commit, part.done_at(fraction), error);
    }
  };
  parallel_for(ended_ ? 1 : std::min<Index>(thread_count(), ceil_div(most_bytes(), block_bytes)), 1,
               work);
  if (first_error) std::rethrow_exception(first_error);
}

std::string read_text(const Path& path, const ReadObserver& observer) {
  std::string text;
  const auto keep = [&](const TextBlock& block) -> Commit {
    return [&text, lines = std::string(block.text)] {
      if (text.size() + lines.size() > text.capacity()) require_host_bytes(2 * std::ssize(text));
      text += lines;
    };
  };
  TextStream(path, observer).each_block(keep, [](std::string_view lines) {
    return std::ssize(lines);
  });
  return text;
}

}  // namespace vicinal
