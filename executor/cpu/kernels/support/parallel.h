// How a kernel shares its work, with no dependency on a threading library.
#pragma once

#include <cstdint>

namespace scull::cpu {

// A parallel-for callback. A kernel's bits must not depend on `workers`, or on which worker runs
// which task: sums are split by shape alone and combined in a fixed order.
struct Parallel {
  using Body = void (*)(const void* closure, int64_t task, int worker);

  // The most tasks that run at once.
  int workers = 1;
  // Null runs every task on the calling thread.
  void (*run)(void* context, int64_t tasks, Body body, const void* closure) = nullptr;
  void* context = nullptr;

  // Calls `body(task, worker)` for each task in [0, tasks) and waits. No two calls that overlap
  // have the same `worker`, which is below `workers`, so it can index scratch memory. Worker w
  // starts on the w-th contiguous share of the tasks. Sharing costs a few microseconds, so smaller
  // work should be one task. A body must not call For.
  template <typename F>
  void For(int64_t tasks, const F& body) const {
    if (run == nullptr || workers <= 1 || tasks <= 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    const Body call = [](const void* closure, int64_t task, int worker) {
      (*static_cast<const F*>(closure))(task, worker);
    };
    run(context, tasks, call, &body);
  }
};

// What every kernel gets besides its operands. Kernels never allocate.
struct Workspace {
  // At least the bytes that the kernel's ScratchBytes asked for with `parallel.workers`; aligned
  // to 64, with arbitrary contents. Operands are aligned only to their element size, and no byte
  // outside them may be read.
  void* scratch = nullptr;
  Parallel parallel;
};

}  // namespace scull::cpu
