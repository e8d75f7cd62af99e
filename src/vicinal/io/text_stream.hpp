#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/decoder.hpp"
#include "vicinal/io/file_part.hpp"

namespace vicinal {

/// Lines in UTF-8. Each ends in LF, CRLF or CR, and so does the last.
struct TextBlock {
  std::string_view text;
  Index first_line = 1;
};

/// What is to be done with a block once those before it are done.
using Commit = std::function<void()>;

/// A text file in blocks of whole lines, without its packing, encoding and byte-order mark. Only
/// the blocks in hand are in memory.
class TextStream {
 public:
  explicit TextStream(Path path, ReadObserver observer = {});

  const Path& path() const { return bytes_.path(); }
  /// What the text cannot exceed, for checking what a header promises.
  Index most_bytes() const;

  /// The lines that come next: about `bytes` of them, and at least one unless the file has ended.
  /// They last until the next call.
  TextBlock peek(Index bytes);
  bool is_all(const TextBlock& peeked) const {
    return ended_ && peeked.text.size() == text_.size();
  }
  /// Drops that much of what was peeked at, up to the end of a line.
  void skip(Index bytes);

  /// Of lines, how many bytes make whole records.
  using Cut = std::function<Index(std::string_view)>;
  /// Parses the rest on all threads, and runs the commits in the file's order. Of several errors
  /// it throws the first in that order. Before the part it only counts lines, and after it stops.
  void each_block(const std::function<Commit(const TextBlock&)>& parse, const Cut& cut,
                  FilePart part = {});
  /// Of that part, up to the block that is being committed.
  double fraction_done() const { return fraction_done_; }

 private:
  void read_more(Index bytes);
  Index whole_lines(Index bytes);
  /// Moves the next block into `block`, which is left empty at the end.
  void take(std::string& block, const Cut& cut);

  ByteStream bytes_;
  ReadObserver observer_;
  std::optional<TextDecoder> decoder_;
  std::string text_;  ///< read, but not yet given out
  Index line_ = 1;
  bool ended_ = false;
  double fraction_done_ = 0;
};

/// All of a file, for formats that are not made of rows.
std::string read_text(const Path& path, const ReadObserver& observer = {});

/// How many lines end in the text.
Index count_lines(std::string_view text);

}  // namespace vicinal
