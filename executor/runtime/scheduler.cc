#include "scull/executor/runtime/scheduler.h"

#include <algorithm>
#include <chrono>

#include "absl/container/inlined_vector.h"
#include "oneapi/tbb/info.h"
#include "oneapi/tbb/task_group.h"

namespace scull {
namespace {

// One thread's contiguous share of a parallel loop, on a cache line of its own. The index of the
// share that a thread claims is its worker number.
struct alignas(64) Share {
  bool claimed;
  int64_t next, end;  // The tasks that nobody has started.
};

// Implements cpu::Parallel::run; `context` points to the number of threads. A thread starts on the
// share that matches its place in the arena, so that from one kernel to the next it tends to find
// its data in its own cache, and then helps with the others.
void ParallelFor(void* context, int64_t tasks, cpu::Parallel::Body body, const void* closure) {
  const int runners = static_cast<int>(std::min<int64_t>(*static_cast<const int*>(context), tasks));
  Share shares[kMostThreads];
  for (int i = 0; i < runners; ++i)
    shares[i] = {false, tasks * i / runners, tasks * (i + 1) / runners};
  const auto work = [&] {
    int worker = tbb::this_task_arena::current_thread_index() % runners;
    while (std::atomic_ref(shares[worker].claimed).exchange(true)) worker = (worker + 1) % runners;
    for (int i = 0; i < runners; ++i) {
      Share& share = shares[(worker + i) % runners];
      const std::atomic_ref next(share.next);
      const auto take = [&] { return next.fetch_add(1, std::memory_order_relaxed); };
      for (int64_t task = take(); task < share.end; task = take()) body(closure, task, worker);
    }
  };
  tbb::task_group group;
  for (int i = 1; i < runners; ++i) group.run(work);
  work();
  group.wait();
}

// Starts each step when its last dependency finishes.
class Dataflow {
 public:
  Dataflow(PlanRun& run, const cpu::Parallel& parallel)
      : run_(run), steps_(run.plan().steps), parallel_(parallel), finished_(steps_.size()) {}

  void Run() {
    Ready ready;
    for (const int step : run_.plan().first_steps) Add(step, ready);
    Drain(ready);
    group_.wait();
  }

 private:
  // The ready steps that one thread has kept for itself: every tiny step, and one other.
  struct Ready {
    // Removes a step and returns it; -1 if there is none.
    int Take() {
      if (tiny.empty()) return std::exchange(other, -1);
      const int step = tiny.back();
      tiny.pop_back();
      return step;
    }

    absl::InlinedVector<int, 32> tiny;
    int other = -1;
  };

  // Keeps a step that has become ready, or hands it to another thread.
  void Add(int step, Ready& ready) {
    if (steps_[step].is_tiny) return ready.tiny.push_back(step);
    if (ready.other < 0) {
      ready.other = step;
      return;
    }
    group_.run([this, step] {
      Ready own{.other = step};
      Drain(own);
    });
  }

  // Runs the kept steps, tiny ones first, and those that become ready in turn, until none is left.
  void Drain(Ready& ready) {
    for (int step = ready.Take(); step >= 0; step = ready.Take()) {
      run_.Launch(step, parallel_);
      for (const int next : steps_[step].successors) {
        const int needed = steps_[next].dependency_count;
        if (needed == 1 || finished_[next].fetch_add(1, std::memory_order_acq_rel) + 1 == needed)
          Add(next, ready);
      }
    }
  }

  PlanRun& run_;
  const std::vector<PlanStep>& steps_;
  const cpu::Parallel& parallel_;
  std::vector<std::atomic<int>>
      finished_;  // For each step, how many of its dependencies have finished.
  tbb::task_group group_;
};

}  // namespace

Scheduler::Scheduler(const ExecutorOptions& options)
    : threads_(options.threads),
      parallel_{threads_, ParallelFor, &threads_},
      host_arena_(options.host_arena) {
  if (host_arena_ || threads_ == 1) return;
  // TBB otherwise stops at one thread for each CPU. A lower limit set by the host still wins.
  if (threads_ > tbb::info::default_concurrency())
    permission_.emplace(tbb::global_control::max_allowed_parallelism, threads_);
  own_arena_.emplace(threads_);
}

void Scheduler::InArena(const std::function<void()>& work) {
  if (host_arena_) return host_arena_(work);
  own_arena_->execute(work);
}

void Scheduler::Run(PlanRun& run) {
  if (UsesThreads(run.plan())) return InArena([&] { Dataflow(run, parallel_).Run(); });
  for (int step = 0; step < std::ssize(run.plan().steps); ++step) run.Launch(step, {});
}

std::vector<double> Scheduler::RunTimed(PlanRun& run) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> seconds;
  const auto time_steps = [&](const cpu::Parallel& parallel) {
    for (int step = 0; step < std::ssize(run.plan().steps); ++step) {
      const Clock::time_point start = Clock::now();
      run.Launch(step, parallel);
      run.Finish();
      const std::chrono::duration<double> taken = Clock::now() - start;
      seconds.push_back(taken.count());
    }
  };
  if (UsesThreads(run.plan())) {
    InArena([&] { time_steps(parallel_); });
  } else {
    time_steps({});
  }
  return seconds;
}

}  // namespace scull
