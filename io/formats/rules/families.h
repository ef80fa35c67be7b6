// Lists the import rules (import/rule.h). Each family is one file in this folder or below it, which
// ends in the table of its ops. A new family is added here and in families.cc.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/io/formats/import/rule.h"

namespace scull {

using Rules = std::vector<Rule>;

// The rules of all families, by op type.
const std::map<std::string, Rule>& AllRules();

// Null if there is none.
const Rule* FindRule(const std::string& type);

Rules ActivationRules();
Rules ArithmeticRules();
Rules AttentionRules();
Rules CastRules();
Rules ControlFlowRules();
Rules EinsumRules();
Rules IndexingRules();
Rules LossRules();
Rules MathRules();
Rules MatrixRules();
Rules ModeRules();
Rules NormalizationRules();
Rules QuantizationRules();
Rules RandomRules();
Rules RearrangementRules();
Rules RecurrentRules();
Rules ReductionRules();
Rules ResizeRules();
Rules SamplingRules();
Rules ScikitLearnRules();
Rules ShapeRules();
Rules SignalRules();
Rules SlicingRules();
Rules WindowRules();

}  // namespace scull
