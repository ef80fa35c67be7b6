// This is `scull inspect --dot`, which prints a program as a graph for Graphviz.
#pragma once

#include "scull/tools/commands/command.h"

namespace scull {

// Draws the program that the path and --program name, folded to --depth.
absl::Status PrintDrawing(const Arguments& arguments);

}  // namespace scull
