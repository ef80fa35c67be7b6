// Checksums of what a program computes, which do not depend on how it was written down.
//
// Two builds may name and order a model's ops differently, add checks, give an op a new optional
// attribute or differentiate it in another way. None of that changes these checksums.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "scull/framework/program.h"

namespace scull {

// For each variable, a checksum of the ops and the named inputs and state that it follows from.
std::map<std::string, uint64_t> RecipesOf(const Program& program);

// Of the outputs of all its signatures.
std::string DescribePredictions(const Program& predict);

struct TrainingDescription {
  // The forward pass as training runs it: the loss, dropout and running statistics.
  std::string loss;
  // What is trained and how it is updated, apart from the main learning rate.
  std::string optimizer;
  // How the main learning rate follows from the step; empty if it is constant or there is none.
  std::string schedule;
  std::string initializers;
};
TrainingDescription DescribeTraining(const Program& startup, const Program& main);

}  // namespace scull
