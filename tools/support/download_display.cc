#include "scull/tools/support/download_display.h"

#include "scull/tools/commands/command.h"

namespace scull {
namespace {

constexpr uint64_t kMillionBytes = 1'000'000;
constexpr uint64_t kLeastShownBytes = 5 * kMillionBytes;
constexpr auto kPause = std::chrono::seconds(3);

}  // namespace

void DownloadDisplay::operator()(const HubProgress& progress) {
  const auto now = std::chrono::steady_clock::now();
  const bool is_finished = progress.bytes == progress.total;
  const bool has_news =
      progress.file != file_ || is_finished != is_finished_ || now - shown_at_ >= kPause;
  if (progress.total < kLeastShownBytes || !has_news) return;
  file_ = progress.file;
  is_finished_ = is_finished;
  shown_at_ = now;
  Log(Text("downloading ", file_, ": ", progress.bytes / kMillionBytes, " of ",
           progress.total / kMillionBytes, " MB"));
}

}  // namespace scull
