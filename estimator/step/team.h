// What the ranks of a run agree on between steps. In a lone process it costs nothing.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "scull/executor/communicator.h"
#include "scull/io/checkpoint.h"
#include "scull/io/dataset.h"

namespace scull {

// Every rank must make the same calls in the same order.
class Team {
 public:
  // Null is this process alone.
  Team() : Team(nullptr) {}
  explicit Team(std::shared_ptr<Communicator> ranks)
      : ranks_(ranks ? std::move(ranks) : Communicator::Alone()) {}

  int size() const { return ranks_->size(); }
  int rank() const { return ranks_->rank(); }
  bool is_leader() const { return rank() == 0; }
  BatchPart part() const { return {rank(), size()}; }

  // Each rank's value.
  absl::StatusOr<Ints> Gather(int64_t own) const;
  absl::StatusOr<bool> Any(bool own) const;
  // The first rank's error, on all of them. One that only reports another's refusal comes last.
  absl::Status Together(const absl::Status& own) const;
  // Runs `work` on rank 0, and gives all its status.
  absl::Status OnLeader(const std::function<absl::Status()>& work) const;

  // These give every rank the value that rank `from` has.
  absl::Status Share(std::vector<std::string>& texts, int from = 0) const;
  absl::Status Share(TensorMap& tensors, int from = 0) const;
  absl::Status Share(Checkpoint& checkpoint) const;

 private:
  std::shared_ptr<Communicator> ranks_;
};

}  // namespace scull
