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

// One parallel loop. A thread starts on the share that matches its place in the arena, so that from
// one kernel to the next it tends to find its data in its own cache, and then helps with the
// others.
class Loop {
 public:
  Loop(int runners, int64_t tasks, cpu::Parallel::Body body, const void* closure)
      : runners_(runners), body_(body), closure_(closure) {
    for (int i = 0; i < runners; ++i)
      shares_[i] = {false, tasks * i / runners, tasks * (i + 1) / runners};
  }

  void Run() {
    Spread(runners_);
    group_.wait();
  }

 private:
  // Works as one of `runners` threads, and first asks for the others. Each of those asks for more
  // in turn, so the time until all have started grows only with the logarithm of their number.
  void Spread(int runners) {
    while (runners > 1 && !all_taken_.load(std::memory_order_relaxed)) {
      const int half = runners / 2;
      group_.run([this, half] { Spread(half); });
      runners -= half;
    }
    TakeTasks();
  }

  void TakeTasks() {
    int worker = tbb::this_task_arena::current_thread_index() % runners_;
    while (std::atomic_ref(shares_[worker].claimed).exchange(true))
      worker = (worker + 1) % runners_;
    for (int i = 0; i < runners_ && !all_taken_.load(std::memory_order_relaxed); ++i) {
      Share& share = shares_[(worker + i) % runners_];
      const std::atomic_ref next(share.next);
      // Reading first keeps threads from fighting over the cache lines of shares that are empty.
      while (next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) body_(closure_, task, worker);
      }
    }
    all_taken_.store(true, std::memory_order_relaxed);
  }

  const int runners_;
  const cpu::Parallel::Body body_;
  const void* const closure_;
  Share shares_[kMostThreads];
  std::atomic<bool> all_taken_ = false;
  tbb::task_group group_;
};

// Implements cpu::Parallel::run; `context` points to the number of threads.
void ParallelFor(void* context, int64_t tasks, cpu::Parallel::Body body, const void* closure) {
  const int runners = static_cast<int>(std::min<int64_t>(*static_cast<const int*>(context), tasks));
  // While the caller waits for the last task, it could otherwise take up another step, and its own
  // would stand still until that one had ended.
  tbb::this_task_arena::isolate([&] { Loop(runners, tasks, body, closure).Run(); });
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
      run.LaunchAlone(step, parallel);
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
