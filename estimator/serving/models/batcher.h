// A Batcher runs the predictions that have gathered while the model was busy, several at a time. It
// never waits for more to come, so a lone request loses no time.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "scull/estimator/predictor.h"
#include "scull/estimator/serving/models/counters.h"
#include "scull/estimator/serving/work_queue.h"

namespace scull::serving {

struct Prediction {
  // It must last until `finish` has been called or dropped.
  const Predictor* predictor = nullptr;
  std::string signature;
  TensorMap inputs;
  // If this gives true when the prediction's turn comes, it ends as Cancelled.
  std::function<bool()> is_abandoned;
  std::function<void(absl::StatusOr<TensorMap> outputs)> finish;
};

// Thread-safe. Only predictions of the same predictor and signature share a batch.
class Batcher {
 public:
  // Batches run where `post` puts them, one at a time. One has at most `most_rows`, unless it is a
  // single request.
  Batcher(Poster post, int64_t most_rows, Counters& counters)
      : post_(std::move(post)), most_rows_(most_rows), counters_(counters) {}

  void Add(Prediction prediction);

 private:
  std::vector<Prediction> TakeBatch();
  void RunBatch();

  const Poster post_;
  const int64_t most_rows_;
  Counters& counters_;
  std::mutex mutex_;
  std::deque<Prediction> waiting_;
  // Whether a task has been posted that has yet to take its batch.
  bool is_due_ = false;
};

// The size of the first axis of the first input that has one, or else 1.
int64_t RowsIn(const TensorMap& inputs);

}  // namespace scull::serving
