// A model that is written in C++ has no config to compare, so a run recognises it by checksums of
// what its programs compute. The checksum of a value, called its recipe, covers the op that makes
// it and the recipes of that op's inputs, back to the named inputs and state.
//
// Two builds may name and order a model's ops differently, add checks, give an op a new optional
// attribute or differentiate it in another way. None of that changes these checksums. Checkpoints
// store them, so they must stay the same from one release to the next.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "scull/framework/program.h"

namespace scull {

// For each variable, a checksum of the ops and the named inputs and state that it follows from.
std::map<std::string, uint64_t> RecipesOf(const Program& program);

// A checksum of the outputs of all the program's signatures.
std::string DescribePredictions(const Program& predict);

// Each member is a checksum.
struct TrainingDescription {
  // The forward pass as training runs it: the loss, dropout and running statistics.
  std::string loss;
  // `loss` takes every derivative in the forward pass for the same. This tells them apart, and is
  // empty if there is none.
  std::string derivatives;
  // What is trained and how it is updated, apart from each optimizer's main learning rate.
  std::string optimizer;
  // How those rates follow from the steps; empty if they are constant or there is none.
  std::string schedule;
  std::string initializers;
};
TrainingDescription DescribeTraining(const Program& startup, const Program& main);

}  // namespace scull
