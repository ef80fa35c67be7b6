// What the server counts for each model, and shows at /metrics.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

namespace scull::serving {

// The upper bounds of the histogram of the times that requests take.
inline constexpr std::array kSecondsBounds = {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3,
                                              0.01, 0.025,  0.05, 0.1,  0.25,   0.5,
                                              1.0,  2.5,    5.0,  10.0, 30.0,   120.0};

struct Answers {
  std::map<int, int64_t> by_status;
  // Each answer counts under the first bound that holds it, or else in the last place.
  std::array<int64_t, kSecondsBounds.size() + 1> by_seconds{};
  double seconds = 0;
};

// Thread-safe.
class Counters {
 public:
  void AddAnswer(int status, double seconds) {
    size_t place = 0;
    while (place < kSecondsBounds.size() && seconds > kSecondsBounds[place]) ++place;
    const std::lock_guard lock(mutex_);
    ++answers_.by_status[status];
    ++answers_.by_seconds[place];
    answers_.seconds += seconds;
  }
  Answers answers() const {
    const std::lock_guard lock(mutex_);
    return answers_;
  }

  // A batch is the requests that are predicted together, or one step of a language model.
  std::atomic<int64_t> batches = 0;
  std::atomic<int64_t> rows = 0;
  std::atomic<int64_t> generated_tokens = 0;
  std::atomic<int64_t> refused_exports = 0;

 private:
  mutable std::mutex mutex_;
  Answers answers_;
};

}  // namespace scull::serving
