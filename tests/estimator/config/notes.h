#pragma once

#include <string>
#include <vector>

#include "scull/estimator/hook.h"

namespace scull {

// A hook that keeps every note of a run.
class Notes : public Hook {
 public:
  void OnNote(const std::string& message) override { all.push_back(message); }
  std::vector<std::string> all;
};

}  // namespace scull
