// Internal. The rules, by family. Each function is one file.
#pragma once

#include <vector>

#include "scull/io/formats/rule.h"

namespace scull {

using Rules = std::vector<Rule>;

Rules ActivationRules();
Rules ArithmeticRules();
Rules AttentionRules();
Rules ControlFlowRules();
Rules ConvolutionRules();
Rules IndexingRules();
Rules MathRules();
Rules MatrixRules();
Rules ModeRules();
Rules NormalizationRules();
Rules PoolingRules();
Rules ReductionRules();
Rules ResizeRules();
Rules ShapeRules();
Rules SoftmaxRules();
Rules SlicingRules();

}  // namespace scull
