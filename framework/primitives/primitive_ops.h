// Internal. The definitions of the primitives, by family.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/op_def.h"

namespace scull {

// An op that needs no decomposition because the executor knows it by name.
OpDef Primitive(std::string type);

std::vector<OpDef> ElementWisePrimitives();
std::vector<OpDef> ViewPrimitives();
std::vector<OpDef> ReductionPrimitives();
std::vector<OpDef> IndexingPrimitives();
std::vector<OpDef> SourceAndEffectPrimitives();

// `base` with every family added. The families are Scull's own, so a refusal is a bug.
OpRegistry WithOps(OpRegistry base, const std::vector<std::vector<OpDef>>& families);

}  // namespace scull
