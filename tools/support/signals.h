// SIGINT, SIGTERM and SIGHUP ask a command to stop. These functions let it first finish what must
// not be left half done.
#pragma once

#include <functional>

#include "scull/framework/status.h"

namespace scull {

// From now on these signals only set StopIsRequested. Under nohup, SIGHUP stays ignored.
void CatchStopSignals();
bool StopIsRequested();
// From now on SIGINT and SIGTERM end the process at once.
void ReleaseStopSignals();

// Runs `write` with the signals caught, so that it can finish or clean up. If one has arrived by
// then, it ends the process as it would have done at once.
absl::Status WithStopDeferred(const std::function<absl::Status()>& write);

}  // namespace scull
