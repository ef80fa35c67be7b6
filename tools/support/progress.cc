#include "scull/tools/support/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "scull/tools/commands/command.h"

namespace scull {
namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr char kEraseLine[] = "\r\033[K";

bool CanRedraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (terminal == nullptr || Text(terminal) != "dumb");
}

// Leaves the last column free, since writing there wraps the line on some terminals.
int UsableColumns() {
  winsize size{};
  return (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80) - 1;
}

std::string Duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e12));
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

// Empty if there is too little room.
std::string Bar(double fraction, int room) {
  constexpr int kNarrowest = 5, kWidest = 30, kFrame = 3;  // The frame is two brackets and a space.
  const int width = std::min(room - kFrame, kWidest);
  if (width < kNarrowest) return "";
  const int done = static_cast<int>(width * std::min(fraction, 1.0));
  return Text("[", std::string(done, '#'), std::string(width - done, '-'), "] ");
}

}  // namespace

ProgressDisplay::ProgressDisplay(int64_t log_steps)
    : log_steps_(log_steps), on_terminal_(CanRedraw()) {}

absl::Status ProgressDisplay::OnStart(const Trainer&, const Progress&) {
  start_ = Clock::now();
  return {};
}

absl::Status ProgressDisplay::OnStep(const Trainer&, const Progress& progress) {
  ++steps_;
  examples_ += progress.examples;
  tokens_ += progress.tokens.read;
  token_seconds_ += progress.seconds;
  const auto weight =
      static_cast<double>(tokens_ > 0 ? progress.tokens.trained : progress.examples);
  recent_weight_ += weight;
  recent_loss_sum_ += progress.loss * weight;
  const Clock::time_point now = Clock::now();
  const bool is_due = on_terminal_ ? !bar_is_drawn_ || now - shown_ >= kRedrawInterval
                                   : log_steps_ > 0 && progress.step % log_steps_ == 0;
  if (is_due || progress.step == progress.total_steps) Show(progress, now);
  return {};
}

void ProgressDisplay::Show(const Progress& progress, Clock::time_point now) {
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const int64_t total = progress.total_steps.value_or(0);
  const double loss = recent_loss_sum_ / std::max(1.0, recent_weight_);
  std::string line = absl::StrFormat("step %d%s  loss %.4g  ", progress.step,
                                     total > 0 ? Text("/", total) : "", loss);
  line += tokens_ > 0 ? absl::StrFormat("perplexity %.4g  %.0f tokens/s", std::exp(loss),
                                        tokens_ / token_seconds_)
                      : absl::StrFormat("%.0f examples/s", examples_ / seconds);
  if (total > 0) line += Text("  ", Duration(seconds / steps_ * (total - progress.step)), " left");
  shown_ = now;
  recent_loss_sum_ = 0;
  recent_weight_ = 0;
  if (!on_terminal_) return Log(line);

  const int columns = UsableColumns();
  if (total > 0) {
    line.insert(0, Bar(static_cast<double>(progress.step) / total,
                       columns - static_cast<int>(line.size())));
  }
  std::fprintf(stderr, "%s%.*s", kEraseLine, columns, line.c_str());
  bar_is_drawn_ = true;
}

absl::Status ProgressDisplay::OnEvaluation(const Evaluation& evaluation) {
  std::string line = Text("evaluation", evaluation.set.empty() ? "" : " of ", evaluation.set,
                          " at step ", evaluation.step, ":");
  for (const auto& [name, value] : evaluation.metrics) {
    line += absl::StrFormat("  %s %.4g", name, value);
  }
  OnNote(line);
  return {};
}

void ProgressDisplay::OnNote(const std::string& message) {
  EraseBar();
  Log(message);
}

void ProgressDisplay::OnWarning(const std::string& message) { OnNote(Text("warning: ", message)); }

void ProgressDisplay::EraseBar() {
  if (bar_is_drawn_) std::fputs(kEraseLine, stderr);
  bar_is_drawn_ = false;
}

}  // namespace scull
