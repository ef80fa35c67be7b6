// An optimizer counts its updates in a Scope, under a name that two programs may both use. Adam's
// first steps, and any schedule, would then be wrong in each. StepCounts refuses such a run.
#pragma once

#include "scull/framework/program.h"
#include "scull/framework/scope.h"

namespace scull {

// For one run of a program. Both arguments must outlive it.
class StepCounts {
 public:
  StepCounts(const Program& program, Scope& scope);

  // Refuses to go on with a count that a program with other parameters has begun, unless neither
  // program's updates depend on the count. Setting the count, or restoring the scope, frees it.
  absl::Status Check() const;
  // Notes that the run has been made.
  void NoteRun();

 private:
  Scope& scope_;
  const std::vector<Scope::CountUse>& uses_;

  static const std::vector<Scope::CountUse>& UsesOf(const Program& program, Scope& scope);
};

}  // namespace scull
