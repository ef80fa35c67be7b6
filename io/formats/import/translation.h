// Builds a net's nodes in a Builder, each by its rule.
#pragma once

#include <map>
#include <set>
#include <string>

#include "scull/io/formats/import/translation_state.h"

namespace scull {

class Translation final : public TranslationState {
 public:
  Translation(const SettledNet& net, Builder into, TranslationOptions settings = {});

  // Builds the named values from these inputs. An error is also left in the builder.
  absl::StatusOr<VarMap> Run(const VarMap& inputs, const Strings& wanted);

 private:
  absl::StatusOr<Vars> Build(const Net& net, const Strings& wanted) override;
  absl::Status BuildNode(const NetNode& node);
  // As Find, but declares a weight when it is first asked for.
  Var ValueOf(const std::string& name);
  // `output`, with a check that each input in `assumed` holds the example's values.
  Var Guarded(Var output);

  const std::string scope_;  // The caller's name scope, in which the weights are declared.
};

// The state that programs built in the root scope start with. It shares the net's memory.
absl::StatusOr<Scope> FirstState(const SettledNet& model, const ProgramPair& programs);

}  // namespace scull
