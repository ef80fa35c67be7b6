// Where optimizers take turns, the train program holds the updates of them all, and makes those
// that are due. TurnPrograms has a copy for each turn that lacks the other turns' updates, so that
// nothing is computed for them.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/step/built_model.h"
#include "scull/executor/executor.h"

namespace scull {

class TurnPrograms {
 public:
  static absl::StatusOr<TurnPrograms> Of(const BuiltModel& train);

  // The train program itself if there are no turns.
  const std::vector<Program>& all() const { return programs_; }
  // The one for the next run on this state. Never null.
  absl::StatusOr<const Program*> Next(const Executor& executor, const Scope& scope) const;

 private:
  std::vector<Program> programs_;
  // For each of those programs, the variable of `chooser_` that says whether its turn has come.
  std::vector<std::string> flags_;
  Program chooser_;
};

}  // namespace scull
