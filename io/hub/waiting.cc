#include "scull/io/hub/waiting.h"

#include <algorithm>
#include <thread>

namespace scull::hub {

absl::Status CheckNotStopped(const HubOptions& options) {
  if (!options.should_stop || !options.should_stop()) return absl::OkStatus();
  return absl::CancelledError("the download was stopped");
}

absl::Status Pause(std::chrono::milliseconds length, const HubOptions& options) {
  constexpr std::chrono::milliseconds kSlice(50);
  for (; length.count() > 0; length -= kSlice) {
    SCULL_RETURN_IF_ERROR(CheckNotStopped(options));
    std::this_thread::sleep_for(std::min(length, kSlice));
  }
  return absl::OkStatus();
}

absl::Status WithRetries(int retries, const HubOptions& options,
                         const std::function<absl::Status()>& attempt,
                         const std::function<bool()>& got_further) {
  constexpr int kMostDoublings = 6;
  for (int used = 0;; ++used) {
    absl::Status status = attempt();
    if (!absl::IsUnavailable(status)) return status;
    if (got_further && got_further()) used = 0;
    if (used >= retries) return status;
    const int factor = 1 << std::min(used, kMostDoublings);
    SCULL_RETURN_IF_ERROR(Pause(options.first_pause * factor, options));
  }
}

}  // namespace scull::hub
