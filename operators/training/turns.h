// Optimizers that take turns, as a GAN's critic and generator do. Each step of training then
// belongs to one of them, has a batch of its own, and sees the updates of all the steps before it.
//
// The program keeps its place among the turns as state, and makes only the updates that are due. A
// Trainer goes further, and does not even compute the others.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/framework/builder.h"

namespace scull {

struct Turn {
  // As in MinimizeOptions::name.
  std::string optimizer;
  // How many steps in a row are its own.
  int64_t steps = 1;
};

// Repeats these turns, in order, for as long as training lasts. An optimizer may have several, and
// one that has none updates at every step. Call it once, before the first Minimize.
void TakeTurns(Builder builder, const std::vector<Turn>& turns,
               Builder::Caller caller = Builder::Caller::current());

// The rest is for the code that applies gradients, or that runs such a program.

// The bool scalar that says whether this step is the optimizer's. Only one with a turn has it.
std::string HasTurnNameOf(const std::string& optimizer);
// The optimizers that have a turn.
std::vector<std::string> OptimizersWithTurns(const Program& program);
// Makes a run go on to the next step of the turns; with `when`, a bool scalar, only if that is
// true. It does nothing if there are no turns, or if it has been called before.
void AdvanceTurns(Builder builder, const Var& when);

}  // namespace scull
