// A sweep adds to an op's record the cases that its tiny ones do not reach: sizes beyond a tile or
// a work group, operands that are views, and ops fused into one map.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/tools/conform/op_trial.h"

namespace scull {

struct Sweep {
  std::string type;  // Of the record that it adds to.
  // A failing case is shrunk by making its sizes smaller, down to 1.
  std::function<OpCase(const Ints& sizes)> make;
  std::vector<Ints> sizes;
  // The first sizes also run in these forms.
  std::vector<Form> views;
  Takes takes = kAll;
};

inline std::vector<Form> AllViews() {
  return {Form::kTransposed, Form::kSliced, Form::kBroadcast, Form::kOffset};
}

std::vector<Sweep> Sweeps();
// Adds the part of those that is in records/window_records.cc, whose cases it shares.
void AddWindowSweeps(std::vector<Sweep>& all);

// Records of several ops together, whose only cases are their sweeps.
std::vector<OpRecord> FusedRecords();
void AddFusedSweeps(std::vector<Sweep>& all);

}  // namespace scull
