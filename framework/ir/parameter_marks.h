// What a program under construction knows of its parameters, for the rewrites that decide which of
// them train. Each function takes a Var that is a state.
#pragma once

#include "scull/framework/var.h"

namespace scull {

// Whether it was declared as a parameter, and has been frozen. A statistic or a constant never is.
bool IsFrozenParameter(const Var& state);
// Freezes a parameter, or lets one train although a pattern or an import has frozen it.
void SetTrainable(const Var& state, bool trainable);

// An importer marks the parameters of a model's head: the last layers, which belong to its task.
void MarkAsHead(const Var& state);
bool IsMarkedAsHead(const Var& state);

// Lets Build accept a freeze pattern that has matched no state, as it must for a mode that builds
// only some of a model's layers.
void AllowUnmatchedFreezes(const Builder& builder);

}  // namespace scull
