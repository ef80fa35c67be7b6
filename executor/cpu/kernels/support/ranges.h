// Shares independent items among workers when there is enough work to pay for it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu {

// Calls `body(begin, end, worker)` on non-empty ranges that cover [0, count). `item_nanoseconds` is
// a rough time for one item. The ranges depend on the worker count, so results must not.
template <typename F>
void ForRanges(const Parallel& parallel, int64_t count, double item_nanoseconds, const F& body) {
  constexpr double kTaskNanoseconds = 5000;
  // Cores that share their hardware with other work run at unequal speeds.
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

}  // namespace scull::cpu
