#include "scull/executor/runtime/replay.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

namespace scull {
namespace {

// Follows scheduler.cc event by event. The worker that starts a step owns it: it runs the serial
// stretches, offers each loop to idle workers, and does nothing else until the loop has ended.
class Simulation {
 public:
  Simulation(const Plan& plan, const std::vector<StepTimes>& times, int workers,
             const SharingCosts& costs)
      : plan_(plan),
        times_(times),
        costs_(costs),
        progress_(times.size()),
        idle_since_(workers - 1, 0.0),
        result_{.workers = workers, .steps = std::vector<PredictedStep>(times.size())} {}

  PredictedRun Run() && {
    Kept kept;
    for (const int step : plan_.first_steps) MakeReady(step, kept);
    StartNext(std::move(kept));
    HandOutOffers();
    while (!events_.empty()) {
      const auto event = events_.extract(events_.begin());
      AdvanceTo(event.key());
      event.mapped()();
      HandOutOffers();
    }
    return std::move(result_);
  }

 private:
  // The ready steps that a worker keeps for itself: every tiny one, and one other.
  struct Kept {
    std::vector<int> tiny;
    int other = -1;
  };
  // The tasks of a loop that one worker starts on, and that nobody has taken yet.
  struct Share {
    size_t next, end;
  };
  struct Progress {
    int finished_dependencies = 0;
    double start = 0;
    Kept kept;        // What its owner goes on with.
    size_t loop = 0;  // The loop that is running, or that comes next.
    double loop_start = 0;
    std::vector<Share> shares;
    size_t untaken_tasks = 0;
    size_t invited = 0;  // The workers that have been given a share, the owner included.
    int inside = 0;      // The workers that are taking tasks.
  };
  // Work for an idle worker: a whole step, or a share of that step's loop.
  struct Offer {
    int step;
    std::optional<size_t> loop;
  };

  void After(double seconds, std::function<void()> event) {
    events_.emplace(now_ + seconds, std::move(event));
  }

  // Keeps a worker busy for that long.
  void Work(double seconds, std::function<void()> then) {
    ++busy_;
    After(seconds, [this, then = std::move(then)] {
      --busy_;
      then();
    });
  }

  // Moves the clock, and blames the idle workers' time on the steps that are running.
  void AdvanceTo(double time) {
    const double lost = (time - now_) * (result_.workers - busy_) / result_.workers;
    for (const int step : running_)
      result_.steps[step].lost_seconds += lost / static_cast<double>(running_.size());
    now_ = time;
  }

  void MakeReady(int step, Kept& kept) {
    if (plan_.steps[step].is_tiny || !plan_.worth_threads) {
      kept.tiny.push_back(step);
    } else if (kept.other < 0) {
      kept.other = step;
    } else {
      offers_.push_back({step});
    }
  }

  void StartNext(Kept kept) {
    const int step = kept.tiny.empty() ? std::exchange(kept.other, -1) : kept.tiny.back();
    if (step < 0) return idle_since_.push_back(now_);
    if (!kept.tiny.empty()) kept.tiny.pop_back();
    progress_[step].start = now_;
    progress_[step].kept = std::move(kept);
    running_.push_back(step);
    RunSerialStretch(step);
  }

  void RunSerialStretch(int step) {
    const size_t loop = progress_[step].loop;
    Work(times_[step].serial[loop],
         [this, step, loop] { loop < times_[step].loops.size() ? Fork(step) : Finish(step); });
  }

  void Fork(int step) {
    Progress& progress = progress_[step];
    const size_t tasks = times_[step].loops[progress.loop].size();
    const size_t runners = std::min<size_t>(result_.workers, tasks);
    progress.shares.clear();
    for (size_t i = 0; i < runners; ++i)
      progress.shares.push_back({tasks * i / runners, tasks * (i + 1) / runners});
    progress.loop_start = now_;
    progress.untaken_tasks = tasks;
    progress.invited = 1;
    progress.inside = 1;
    offers_.push_back({step, progress.loop});
    TakeTask(step, 0, /*is_owner=*/true);
  }

  // A worker takes the tasks of its own share, and then those of the following shares.
  void TakeTask(int step, size_t share, bool is_owner) {
    Progress& progress = progress_[step];
    if (progress.untaken_tasks == 0) {
      if (!is_owner) idle_since_.push_back(now_);
      if (--progress.inside > 0) return;
      ++progress.loop;
      return After(costs_.join, [this, step] { RunSerialStretch(step); });
    }
    while (progress.shares[share].next == progress.shares[share].end)
      share = (share + 1) % progress.shares.size();
    --progress.untaken_tasks;
    const double seconds = times_[step].loops[progress.loop][progress.shares[share].next++];
    Work(costs_.claim + seconds, [=, this] { TakeTask(step, share, is_owner); });
  }

  void Finish(int step) {
    std::erase(running_, step);
    result_.steps[step].seconds = now_ - progress_[step].start;
    result_.seconds = now_;
    Kept kept = std::move(progress_[step].kept);
    for (const int next : plan_.steps[step].successors) {
      if (++progress_[next].finished_dependencies == plan_.steps[next].dependency_count)
        MakeReady(next, kept);
    }
    StartNext(std::move(kept));
  }

  bool HasTasksLeft(const Offer& offer) const {
    return progress_[offer.step].loop == offer.loop && progress_[offer.step].untaken_tasks > 0;
  }

  // Removes an idle worker, and gives the time that it needs to wake.
  double TakeIdleWorker() {
    const bool is_asleep = now_ - idle_since_.back() > costs_.sleep_after;
    idle_since_.pop_back();
    return is_asleep ? costs_.wake : 0;
  }

  void HandOutOffers() {
    while (!offers_.empty() && !idle_since_.empty()) {
      const Offer offer = offers_.front();
      const Progress& progress = progress_[offer.step];
      if (offer.loop && HasTasksLeft(offer) && progress.invited < progress.shares.size()) {
        InviteToLoop(offer);
        continue;
      }
      offers_.pop_front();
      if (offer.loop) continue;
      After(costs_.hand_over + TakeIdleWorker(),
            [this, offer] { StartNext({.other = offer.step}); });
    }
  }

  void InviteToLoop(const Offer& offer) {
    const size_t share = progress_[offer.step].invited++;
    const auto levels = static_cast<double>(std::bit_width(share));
    const double reached = progress_[offer.step].loop_start + levels * costs_.hand_over;
    After(std::max(reached - now_, costs_.hand_over) + TakeIdleWorker(), [this, offer, share] {
      if (!HasTasksLeft(offer)) return idle_since_.push_back(now_);
      ++progress_[offer.step].inside;
      TakeTask(offer.step, share, /*is_owner=*/false);
    });
  }

  const Plan& plan_;
  const std::vector<StepTimes>& times_;
  const SharingCosts& costs_;
  std::vector<Progress> progress_;
  double now_ = 0;
  std::multimap<double, std::function<void()>> events_;  // By their time.
  std::deque<Offer> offers_;                             // The oldest comes first.
  std::vector<double> idle_since_;                       // For each idle worker.
  int busy_ = 0;              // The workers that are neither idle nor waiting.
  std::vector<int> running_;  // The steps that have started and not finished.
  PredictedRun result_;
};

double Sum(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

}  // namespace

double StepTimes::SerialSeconds() const { return Sum(serial); }

double StepTimes::TotalSeconds() const {
  double seconds = Sum(serial);
  for (const std::vector<double>& tasks : loops) seconds += Sum(tasks);
  return seconds;
}

PredictedRun Replay(const Plan& plan, const std::vector<StepTimes>& times, int workers,
                    const SharingCosts& costs) {
  PredictedRun run = Simulation(plan, times, workers, costs).Run();
  for (size_t i = 0; i < times.size(); ++i) {
    PredictedStep& step = run.steps[i];
    step.loops = std::ssize(times[i].loops);
    for (const std::vector<double>& tasks : times[i].loops) step.tasks += std::ssize(tasks);
    step.work_seconds = times[i].TotalSeconds();
    step.serial_seconds = times[i].SerialSeconds();
  }
  return run;
}

}  // namespace scull
