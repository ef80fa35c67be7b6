// A StateBinding lends a Scope's memory to one run, and settles the scope afterwards. State is
// written in place. New state joins the scope, and versions move on, only when the run has
// succeeded.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "scull/executor/plan/plan.h"
#include "scull/framework/scope.h"

namespace scull {

// State moves to the side where a run writes it, and stays there. A run that only reads it on the
// other side gets a copy, which is kept until the state changes.
class StateBinding {
 public:
  // `writable` is `scope`, or null if the run may not write. `chip` may be null.
  StateBinding(const Scope& scope, Scope* writable, const Chip* chip)
      : scope_(scope), writable_(writable), chip_(chip) {}

  // The state's memory, which lasts as long as this. New memory joins the scope in Commit.
  absl::StatusOr<void*> Bind(const External& state);

  // After a run that succeeded: adds the new state, and gives all that was written a new version.
  void Commit();
  // After a run that failed with its writes half done: makes the scope refuse further use.
  void Invalidate(const absl::Status& cause);

 private:
  // `entry` is null if the run needs no earlier value.
  absl::StatusOr<void*> BindOnCpu(const External& state, Scope::Entry* entry);
  absl::StatusOr<void*> BindOnChip(const External& state, Scope::Entry* entry);

  const Scope& scope_;
  Scope* writable_;
  const Chip* chip_;
  std::vector<Scope::Entry*> changed_;  // Written in place.
  std::vector<std::pair<std::string, Scope::Entry>> created_;
  // These keep memory alive for the run that the scope does not own.
  std::vector<Tensor> cpu_copies_;
  std::vector<ChipMemory> chip_copies_;
};

}  // namespace scull
