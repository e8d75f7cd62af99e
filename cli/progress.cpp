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

/// The status behind a bar that takes the room left. A line that wrapped could not be redrawn.
std::string with_bar(const std::string& status, Index done, Index total) {
  const Index room = terminal_columns() - 1;
  const Index width = std::min<Index>(30, room - std::ssize(status) - 3);
  if (width < 5) return status.substr(0, room);
  const Index filled = width * done / total;
  return fmt::format("[{}{}] {}", std::string(filled, '#'), std::string(width - filled, '.'),
                     status);
}

}  // namespace

Progress::Progress(Index epochs, Metric metric)
    : epochs_(epochs), metric_(metric), on_terminal_(isatty(STDERR_FILENO) != 0) {}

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
                      static_cast<double>(epoch.number);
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

}  // namespace vicinal::cli
