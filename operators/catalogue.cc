#include "scull/operators/catalogue.h"

namespace scull {

bool LayerCall::HasInputs(int least, int most) const {
  if (std::ssize(inputs) >= least && (most < 0 || std::ssize(inputs) <= most)) return true;
  const std::string range = most < 0 ? " or more" : most > least ? Text(" to ", most) : "";
  Builder(builder).Fail(
      Text("layer '", name, "' has ", inputs.size(), " inputs, expected ", least, range));
  return false;
}

}  // namespace scull
