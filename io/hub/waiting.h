// Pauses and retries, which HubOptions::should_stop can cut short.
#pragma once

#include <chrono>
#include <functional>

#include "scull/io/hub/hub.h"

namespace scull::hub {

// Both are Cancelled if the caller has asked to stop.
absl::Status CheckNotStopped(const HubOptions& options);
absl::Status Pause(std::chrono::milliseconds length, const HubOptions& options);

// Calls `attempt` again while it is Unavailable, up to `retries` times in a row. A failure after
// which `got_further` is true starts a new row.
absl::Status WithRetries(int retries, const HubOptions& options,
                         const std::function<absl::Status()>& attempt,
                         const std::function<bool()>& got_further = nullptr);

}  // namespace scull::hub
