// A Writer has a language model write the answers of all who are asking, a token of each at a time.
// Requests join and leave between any two steps.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "scull/estimator/generator.h"
#include "scull/estimator/serving/models/counters.h"
#include "scull/estimator/serving/work_queue.h"

namespace scull::serving {

// The answers that one client wants. All of its functions are called on the writer's thread.
struct Writing {
  std::vector<GenerationRequest> requests;
  // If this gives true before a step, the writing ends as Cancelled.
  std::function<bool()> is_abandoned;
  // Called once every request has been found good, and before any text comes.
  std::function<void()> on_start;
  // Called once, with an answer for each request or else the first error.
  std::function<void(absl::StatusOr<std::vector<Answer>> answers)> finish;
};

// Thread-safe.
class Writer {
 public:
  // `sequences` is how many answers the generator writes at once.
  Writer(Generator generator, int64_t sequences, Counters& counters)
      : generator_(std::move(generator)),
        share_(std::max<int64_t>(1, sequences / 2)),
        counters_(counters) {}

  void Add(Writing writing);
  const Language& language() const { return generator_.language(); }

 private:
  struct Open {
    Writing writing;
    std::vector<int64_t> tickets;  // For the requests that have been given to the generator.
    std::vector<Answer> answers;
    size_t answered = 0;
  };

  // These run on `thread_`.
  void Start(Writing writing);
  void Note(const std::shared_ptr<Open>& open, int64_t ticket);
  void Step();
  absl::Status Take(const std::shared_ptr<Open>& open, FinishedRequest finished);
  void End(const std::shared_ptr<Open>& open, const absl::Status& status);
  void PostStep();

  Generator generator_;
  // The most answers of one writing that the generator has at a time, so that others find room.
  const size_t share_;
  Counters& counters_;
  std::map<int64_t, std::shared_ptr<Open>> by_ticket_;
  bool is_step_due_ = false;
  WorkQueue thread_{1};
};

// Has the generator take the room, and compile the plans, that `sequences` usual chats need. It
// stops early once `is_out_of_time` gives true. An error means that the model cannot answer.
absl::Status WarmGenerator(Generator& generator, int64_t sequences,
                           const std::function<bool()>& is_out_of_time);

}  // namespace scull::serving
