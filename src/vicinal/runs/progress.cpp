#include "vicinal/runs/progress.hpp"

#include <algorithm>
#include <string>

#include <fmt/format.h>

#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {

std::string with_bar(const Console& console, const std::string& status, Index done, Index total) {
  const Index room = console.columns() - 1;
  const Index width = std::min<Index>(30, room - std::ssize(status) - 3);
  if (width < 5) return status.substr(0, room);
  const Index filled = width * done / total;
  return fmt::format("[{}{}] {}", std::string(filled, '#'), std::string(width - filled, '.'),
                     status);
}

Progress::Progress(Console console, Index done, Index epochs, Metric metric)
    : console_(std::move(console)),
      done_(done),
      epochs_(epochs),
      metric_(metric),
      on_terminal_(console_.is_terminal()) {}

Progress::~Progress() {
  if (on_terminal_ && shown_) console_.write("\n");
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
  console_.write(on_terminal_ ? "\r" + with_bar(console_, status, epoch.number, epochs_) + "\x1b[K"
                              : status + "\n");
  shown_ = true;
  since_shown_ = {};
}

void ReadProgress::operator()(const Path& path, double fraction) {
  if (path != path_ || fraction < shown_fraction_) *this = ReadProgress(console_);
  path_ = path;
  const bool on_terminal = console_.is_terminal();
  if (fraction >= 1) {
    if (on_terminal && shown_fraction_ > 0) console_.write("\x1b[K");
    shown_fraction_ = 0;
    return;
  }
  if (since_shown_.seconds() < 0.2 || (!on_terminal && fraction < shown_fraction_ + 0.1)) return;
  const auto done = static_cast<Index>(100 * fraction);
  const std::string status = fmt::format("reading {} {}%", path.filename().string(), done);
  // The cursor goes back to the start, so that whatever comes next writes over the bar.
  console_.write(on_terminal ? with_bar(console_, status, done, 100) + "\x1b[K\r" : status + "\n");
  shown_fraction_ = fraction;
  since_shown_ = {};
}

}  // namespace vicinal::runs
