#include "scull/executor/runtime/scheduler.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/info.h"
#include "oneapi/tbb/task_arena.h"
#include "oneapi/tbb/task_group.h"

namespace scull {
namespace {

// One runner's contiguous share of a parallel loop, on a cache line of its own.
struct alignas(64) Share {
  bool claimed;
  int64_t next, end;
};

// cpu::Parallel::run. A thread starts on the share that matches its place in the arena, so that
// from one kernel to the next it tends to find its data in its own cache, and then helps with the
// others.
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
      for (int64_t task = 0; (task = next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        body(closure, task, worker);
      }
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
  // What one thread has kept for itself: every tiny step, and one other.
  struct Ready {
    absl::InlinedVector<int, 32> tiny;
    int other = -1;
  };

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

  void Drain(Ready& ready) {
    while (!ready.tiny.empty() || ready.other >= 0) {
      const bool tiny = !ready.tiny.empty();
      const int step = tiny ? ready.tiny.back() : std::exchange(ready.other, -1);
      if (tiny) ready.tiny.pop_back();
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
  std::vector<std::atomic<int>> finished_;  // For each step, how many of its dependencies are.
  tbb::task_group group_;
};

}  // namespace

struct Scheduler::Arena {
  void Execute(const std::function<void()>& work) { host ? host(work) : own->execute(work); }

  int threads;
  HostArena host;
  cpu::Parallel parallel;
  std::optional<tbb::global_control> permission;
  std::optional<tbb::task_arena> own;
};

Scheduler::Scheduler(int threads, HostArena host_arena) : arena_(std::make_unique<Arena>()) {
  arena_->threads = threads;
  arena_->host = std::move(host_arena);
  arena_->parallel = {threads, ParallelFor, &arena_->threads};
  if (arena_->host || threads == 1) return;
  // TBB otherwise stops at one thread for each CPU. A lower limit set by the host still wins.
  if (threads > tbb::info::default_concurrency()) {
    arena_->permission.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
  arena_->own.emplace(threads);
}

Scheduler::~Scheduler() = default;

void Scheduler::Run(PlanRun& run) const {
  if (arena_->threads > 1 && run.plan().worth_threads) {
    arena_->Execute([&] { Dataflow(run, arena_->parallel).Run(); });
    return;
  }
  for (int step = 0; step < std::ssize(run.plan().steps); ++step) run.Launch(step, {});
}

std::vector<double> Scheduler::RunTimed(PlanRun& run) const {
  using Clock = std::chrono::steady_clock;
  const bool shared = arena_->threads > 1 && run.plan().worth_threads;
  std::vector<double> seconds(run.plan().steps.size());
  const auto work = [&] {
    for (int step = 0; step < std::ssize(seconds); ++step) {
      const Clock::time_point start = Clock::now();
      run.Launch(step, shared ? arena_->parallel : cpu::Parallel());
      run.Finish();
      seconds[step] = std::chrono::duration<double>(Clock::now() - start).count();
    }
  };
  shared ? arena_->Execute(work) : work();
  return seconds;
}

}  // namespace scull
