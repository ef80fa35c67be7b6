// Each file in this folder defines one family of primitives, together with the functions of
// primitives.h that append them. PrimitiveOps() collects the families that are declared here.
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

}  // namespace scull
