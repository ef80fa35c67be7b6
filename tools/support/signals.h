// The signals that ask a command to stop: SIGINT, SIGTERM and SIGHUP.
#pragma once

#include <functional>

#include "scull/framework/status.h"

namespace scull {

// From now on these signals only set StopIsRequested. Under nohup, SIGHUP stays ignored.
void CatchStopSignals();
bool StopIsRequested();

// Runs `write` with the signals caught, so that it can finish or clean up. If one has arrived by
// then, it ends the process as it would have done at once.
absl::Status WithStopDeferred(const std::function<absl::Status()>& write);

}  // namespace scull
