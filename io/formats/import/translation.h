// A Translation builds a net in a Builder, once, for inputs of given types.
//
// It finds the nodes that the wanted values need and visits them in order. For each, it looks up
// the Vars of the node's inputs, calls the op's rule (rule.h), and records the Vars of its outputs.
// A weight is declared when it is first read: as a parameter, as other state or as a constant, as
// the SettledNet says. Ops that turn out not to be needed, such as arithmetic on shapes, leave the
// program when it is built.
#pragma once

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

// The state that `programs` start with, if the model was built in their root scope. Stored weights
// are not copied, but share the net's memory.
absl::StatusOr<Scope> FirstState(const SettledNet& model, const ProgramPair& programs);

}  // namespace scull
