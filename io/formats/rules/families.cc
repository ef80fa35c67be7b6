#include "scull/io/formats/rules/families.h"

namespace scull {

const std::map<std::string, Rule>& AllRules() {
  static const auto rules = [] {
    std::map<std::string, Rule> all;
    for (const auto family : {
             ActivationRules,   ArithmeticRules, AttentionRules,     CastRules,
             ControlFlowRules,  EinsumRules,     IndexingRules,      LossRules,
             MathRules,         MatrixRules,     ModeRules,          NormalizationRules,
             QuantizationRules, RandomRules,     RearrangementRules, RecurrentRules,
             ReductionRules,    ResizeRules,     SamplingRules,      ScikitLearnRules,
             ShapeRules,        SignalRules,     SlicingRules,       WindowRules,
         }) {
      for (const Rule& rule : family()) all.emplace(rule.type, rule);
    }
    return all;
  }();
  return rules;
}

const Rule* FindRule(const std::string& type) {
  const auto found = AllRules().find(type);
  return found == AllRules().end() ? nullptr : &found->second;
}

}  // namespace scull
