#include "cli/progress.hpp"

#include <algorithm>
#include <cstdio>
#include <string>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/wording.hpp"

namespace vicinal::cli {
namespace {

Index terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string with_bar(const std::string& status, Index done, Index total) {
  const Index room = terminal_columns() - 1;
  const Index width = std::min<Index>(30, room - std::ssize(status) - 3);
  if (width < 5) return status.substr(0, room);
  const Index filled = width * done / total;
  return fmt::format("[{}{}] {}", std::string(filled, '#'), std::string(width - filled, '.'),
                     status);
}

Progress::Progress(Index done, Index epochs, Metric metric)
    : done_(done), epochs_(epochs), metric_(metric), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_ && shown_) std::fputc('\n', stderr);
}

bool Progress::is_due(Index epoch) const {
  if (!shown_ || epoch == epochs_) return true;
  if (on_terminal_) return since_shown_.seconds() >= 0.1;
  return epoch % ceil_div(epochs_, 10) == 0 || since_shown_.seconds() >= 30;
}

void Progress::show(const Epoch& epoch) {
  if (!is_due(epoch.number)) return;
  const double left = since_start_.milliseconds() * static_cast<double>(epochs_ - epoch.number) /
                      static_cast<double>(epoch.number - done_);
  const Quality& quality = epoch.quality;
  const std::string status = fmt::format(
      "epoch {:>{}}/{}  loss {:.4f}  {} {:>6}  {:>10} left", epoch.number,
      std::to_string(epochs_).size(), epochs_, epoch.loss, quality.valid ? "validation" : "train",
      figure(quality.valid ? quality.valid : quality.train, metric_), duration(left));
  if (on_terminal_) {
    fmt::print(stderr, "\r{}\x1b[K", with_bar(status, epoch.number, epochs_));
  } else {
    fmt::print(stderr, "{}\n", status);
  }
  shown_ = true;
  since_shown_ = {};
}

void ReadProgress::operator()(const Path& path, double share) {
  if (path != path_ || share < shown_share_) *this = {};
  path_ = path;
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (share >= 1) {
    if (on_terminal && shown_share_ > 0) fmt::print(stderr, "\x1b[K");
    shown_share_ = 0;
    return;
  }
  if (since_shown_.seconds() < 0.2 || (!on_terminal && share < shown_share_ + 0.1)) return;
  const auto done = static_cast<Index>(100 * share);
  const std::string status = fmt::format("reading {} {}%", path.filename().string(), done);
  // The cursor goes back to the start, so that whatever comes next writes over the bar.
  fmt::print(stderr, "{}", on_terminal ? with_bar(status, done, 100) + "\x1b[K\r" : status + "\n");
  shown_share_ = share;
  since_shown_ = {};
}

}  // namespace vicinal::cli
