#include "scull/tools/support/signals.h"

#include <array>
#include <atomic>
#include <csignal>

namespace scull {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> caught_signal = 0;

}  // namespace

void CatchStopSignals() {
  struct sigaction catching = {};
  catching.sa_handler = [](int signal) { caught_signal = signal; };
  catching.sa_flags = SA_RESTART;
  for (const int signal : kStopSignals) {
    struct sigaction before = {};
    sigaction(signal, nullptr, &before);
    if (signal != SIGHUP || before.sa_handler != SIG_IGN) sigaction(signal, &catching, nullptr);
  }
}

bool StopIsRequested() { return caught_signal != 0; }

void ReleaseStopSignals() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
}

absl::Status WithStopDeferred(const std::function<absl::Status()>& write) {
  std::array<struct sigaction, kStopSignals.size()> before = {};
  for (size_t i = 0; i < before.size(); ++i) sigaction(kStopSignals[i], nullptr, &before[i]);
  CatchStopSignals();
  absl::Status status = write();
  for (size_t i = 0; i < before.size(); ++i) sigaction(kStopSignals[i], &before[i], nullptr);
  if (const int signal = caught_signal.exchange(0); signal != 0) std::raise(signal);
  return status;
}

}  // namespace scull
