#include "client/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "absl/strings/str_format.h"

namespace hone::cli {
namespace {

constexpr int kBarCells = 20;

int TerminalColumns() {
  winsize size = {};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar()
    : visible_(isatty(STDERR_FILENO) && absl::NullSafeStringView(std::getenv("TERM")) != "dumb") {}

void ProgressBar::Show(double fraction, absl::string_view detail) const {
  if (!visible_) return;
  const int percent = static_cast<int>(100 * std::clamp(fraction, 0.0, 1.0));
  const std::string line = absl::StrFormat(
      "[%-*s] %3d%%  %s", kBarCells, std::string(percent * kBarCells / 100, '#'), percent, detail);
  // A line that wrapped could not be redrawn.
  absl::FPrintF(stderr, "\r%s\033[K", line.substr(0, TerminalColumns() - 1));
}

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs("\r\033[K", stderr);
}

}  // namespace hone::cli
