// Finds the logits behind a model's last activation. It reads only the program, so a build without
// the importers has it too.
#include "scull/framework/primitives.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

Var LogitsOf(const Arg& output) {
  const Builder builder = output.builder();
  for (Var value = output; value.ok();) {
    for (const char* type : {"softmax", "log_softmax", "sigmoid"}) {
      if (const Vars logits = builder.InputsOf(value, type); !logits.empty())
        return Reshape(logits[0], output.shape());
    }
    const Vars reshaped = builder.InputsOf(value, "reshape");
    value = reshaped.empty() ? Var() : reshaped[0];
  }
  return output;
}

}  // namespace scull
