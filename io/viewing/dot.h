// Draws a program as a graph in Graphviz's DOT language.
#pragma once

#include <optional>
#include <string>

#include "scull/framework/program.h"

namespace scull {

// The ops of one name scope and role are one node, with scopes cut to `depth` parts; 0 draws each
// op. By default the depth is the greatest that gives at most 60 nodes. State and constants are
// counted in the nodes that read them.
std::string ToDot(const Program& program, std::optional<int> depth = {});

}  // namespace scull
