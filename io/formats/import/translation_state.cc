#include "scull/io/formats/import/translation_state.h"

namespace scull {

std::optional<Tensor> TranslationState::IfConstant(const Var& value) {
  const KnownValue* found = known.Find(value).value_or(nullptr);
  if (found == nullptr || !found->is_constant() || !found->assumed.empty()) return std::nullopt;
  return found->tensor;
}

absl::StatusOr<const KnownValue*> TranslationState::Require(const Var& value) {
  SCULL_ASSIGN_OR_RETURN(const KnownValue* found, known.Find(value));
  if (found == nullptr)
    return Unsupported("a shape that depends on data, as ", value.type(), " does here,");
  assumed.insert(found->assumed.begin(), found->assumed.end());
  return found;
}

}  // namespace scull
