#include "scull/io/formats/task_head.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"

namespace scull {
namespace {

constexpr std::array kTaskNames = {"features",  "classification", "token_classification",
                                   "embedding", "segmentation",   "generation"};

}  // namespace

std::string ToString(Task task) { return kTaskNames[static_cast<size_t>(task)]; }

absl::StatusOr<Task> ParseTask(const std::string& name) {
  const auto* const found = std::ranges::find(kTaskNames, name);
  if (found != kTaskNames.end()) return static_cast<Task>(found - kTaskNames.begin());
  return InvalidArgument("the task is '", name, "', expected one of ",
                         absl::StrJoin(kTaskNames, ", "));
}

}  // namespace scull
