// One line of progress, redrawn in place.

#ifndef HONE_CLIENT_CLI_PROGRESS_BAR_H_
#define HONE_CLIENT_CLI_PROGRESS_BAR_H_

#include "absl/strings/string_view.h"

namespace hone::cli {

// Draws on standard error, and only if that is a terminal. The line is wiped at the end.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // `detail` is ASCII, and is cut to fit the terminal.
  void Show(double fraction, absl::string_view detail) const;
  bool visible() const { return visible_; }

 private:
  bool visible_;
};

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_PROGRESS_BAR_H_
