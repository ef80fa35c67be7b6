#include "scull/io/formats/rules/families.h"

#include <map>

namespace scull {

const Rule* FindRule(const std::string& type) {
  static const auto rules = [] {
    std::map<std::string, Rule> all;
    for (const auto family : {
             ActivationRules,
             ArithmeticRules,
             AttentionRules,
             ControlFlowRules,
             ConvolutionRules,
             IndexingRules,
             MathRules,
             MatrixRules,
             ModeRules,
             NormalizationRules,
             PoolingRules,
             ReductionRules,
             ResizeRules,
             ShapeRules,
             SoftmaxRules,
             SlicingRules,
         }) {
      for (const Rule& rule : family()) all.emplace(rule.type, rule);
    }
    return all;
  }();
  const auto found = rules.find(type);
  return found == rules.end() ? nullptr : &found->second;
}

}  // namespace scull
