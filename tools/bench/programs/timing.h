// The benchmark programs share these helpers for timing their work and ending.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// Times `work`, which returns a status.
template <typename F>
absl::StatusOr<double> Milliseconds(const F& work) {
  const auto start = std::chrono::steady_clock::now();
  SCULL_RETURN_IF_ERROR(work());
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  return time.count();
}

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Prints any error, and gives the value for main to return.
inline int ExitCode(const absl::Status& status) {
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}

}  // namespace scull
