// A Team is how the ranks of a run agree between steps: on an error, on a decision, or on a value
// that only one of them has. In a lone process it costs nothing.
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
  // With no communicator, or a null one, the team is this process alone.
  Team() : Team(nullptr) {}
  explicit Team(std::shared_ptr<Communicator> ranks)
      : ranks_(ranks ? std::move(ranks) : Communicator::Alone()) {}

  int size() const { return ranks_->size(); }
  int rank() const { return ranks_->rank(); }
  bool is_leader() const { return rank() == 0; }
  BatchPart part() const { return {rank(), size()}; }

  // Gather gives each rank's value in the order of the ranks, and Any whether one of them is true.
  absl::StatusOr<Ints> Gather(int64_t own) const;
  absl::StatusOr<bool> Any(bool own) const;
  // Gives every rank the error of the first rank that has one. An error that only reports another
  // rank's refusal counts only if there is no other.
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
