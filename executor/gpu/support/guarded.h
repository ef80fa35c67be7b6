// The GPU plug-ins report failures as exceptions, and no exception may cross scull_chip.h.
#pragma once

#include <cstddef>
#include <cstdio>
#include <exception>

#include "scull/executor/chip/scull_chip.h"

namespace scull::gpu {

// Runs `work`, and turns any exception into an error message.
template <typename Work>
ScullError Guarded(Work work) noexcept {
  thread_local char message[8192];
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof(message), "%s", error.what());
    return message;
  } catch (...) {
    return "the driver threw an exception";
  }
}

// An earlier Scull has no room for the features, and then uses none.
inline void SetFeatures(ScullDeviceInfo& info, uint64_t features) {
  if (info.size >= offsetof(ScullDeviceInfo, features) + sizeof(features)) info.features = features;
}

}  // namespace scull::gpu
