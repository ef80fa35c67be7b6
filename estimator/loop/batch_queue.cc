#include "scull/estimator/loop/batch_queue.h"

#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/step/team.h"

namespace scull {

absl::Status BatchQueue::Open(const Dataset& data, int64_t position) {
  const Team team(config_.ranks);
  BatchOptions options = TrainingBatches(config_);
  options.prefetch = true;
  options.part = team.part();
  auto opened = data.Open(options, position);
  SCULL_RETURN_IF_ERROR(team.Together(opened.status()));
  batches_ = *std::move(opened);
  ReadAhead();
  if (trainer_.step() == 0 && AtEnd()) return InvalidArgument("the training data has no rows");
  return {};
}

absl::StatusOr<Batch> BatchQueue::Take() {
  if (!read_status_.ok()) return WithContext(read_status_, Text("step ", trainer_.step() + 1));
  Batch batch = std::move(ahead_.front());
  ahead_.pop_front();
  return batch;
}

void BatchQueue::ReadAhead() {
  if (!ahead_.empty() || (config_.max_steps && trainer_.step() >= *config_.max_steps)) return;
  int64_t wanted = trainer_.batches_per_step();
  if (wanted > 1) {  // A checkpoint from before a bad row holds part of a step.
    const absl::StatusOr<Tensor> done = trainer_.GetWeight(kAccumulatedRunsName);
    if (done.ok()) wanted -= CastScalar<int64_t>(done->At(0)) / trainer_.batch_parts();
  }
  absl::StatusOr<std::optional<Batch>> next;
  do {
    next = batches_->Next();
    if (!next.ok() || !next->has_value()) break;
    ahead_.push_back(std::move(*next).value_or(Batch()));
  } while (std::ssize(ahead_) < wanted);
  read_status_ = Team(config_.ranks).Together(next.status());
  if (!read_status_.ok() || std::ssize(ahead_) < wanted) ahead_.clear();
}

}  // namespace scull
