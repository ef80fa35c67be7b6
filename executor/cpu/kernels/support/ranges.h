// These loops share independent items among the workers, when there is enough work to pay for it.
//
// Kernels pass them rough times, in constants named ...Nanoseconds. Such a time decides only how
// many tasks there are, and so never changes a result.
#pragma once

#include <algorithm>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu {

// Calls `body(begin, end, worker)` on non-empty ranges that cover [0, count). `item_nanoseconds` is
// a rough time for one item. The ranges depend on the worker count, so results must not.
template <typename F>
void ForRanges(const Parallel& parallel, int64_t count, double item_nanoseconds, const F& body) {
  // A shorter task does not repay the cost of handing it out.
  constexpr double kTaskNanoseconds = 5000;
  // Several tasks for each worker even out cores that share their hardware with other work.
  constexpr int64_t kTasksPerWorker = 16;
  if (count == 0) return;
  const double affordable = static_cast<double>(count) * item_nanoseconds / kTaskNanoseconds;
  if (parallel.workers <= 1 || affordable < 2) {
    body(int64_t{0}, count, 0);
    return;
  }
  const auto most = static_cast<double>(std::min(count, kTasksPerWorker * parallel.workers));
  auto tasks = static_cast<int64_t>(std::min(affordable, most));
  if (tasks > parallel.workers) tasks -= tasks % parallel.workers;
  parallel.For(tasks, [&](int64_t task, int worker) {
    body(count * task / tasks, count * (task + 1) / tasks, worker);
  });
}

// Calls `body(item, worker)` for each item in [0, count), shared out as by ForRanges.
template <typename F>
void ForEach(const Parallel& parallel, int64_t count, double item_nanoseconds, const F& body) {
  ForRanges(parallel, count, item_nanoseconds, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) body(item, worker);
  });
}

}  // namespace scull::cpu
