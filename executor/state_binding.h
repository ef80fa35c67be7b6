// Internal. Lends a Scope's memory to one run, and settles the scope afterwards.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "scull/executor/plan.h"
#include "scull/framework/scope.h"

namespace scull {

class StateBinding {
 public:
  // `writable` is `scope`, or null if the run may not write.
  StateBinding(const Scope& scope, Scope* writable) : scope_(scope), writable_(writable) {}

  // The state's memory. State that the run only writes may be new, and joins the scope in Commit.
  absl::StatusOr<std::byte*> Bind(const External& state);

  void Commit();
  // After a run that failed with its writes half done.
  void Invalidate(const absl::Status& cause);

 private:
  const Scope& scope_;
  Scope* writable_;
  std::vector<Scope::Entry*> changed_;
  std::vector<std::pair<std::string, Tensor>> created_;
};

}  // namespace scull
