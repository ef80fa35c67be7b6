// Gathers what a file reveals of each float weight, apart from how the weight is used: the records
// and the names that PyTorch's exporters leave, and values that are plainly a table of sinusoids.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "scull/io/formats/import/net.h"

namespace scull {

enum class Evidence : uint8_t {
  kNone,
  // It was an attribute of a PyTorch module, and so is no literal, but it may have been a buffer.
  kAttribute,
  // The exporter recorded that it was a parameter.
  kParameter,
  // It was a buffer or a literal, or it holds sinusoids.
  kFixed,
};

// Has an entry for each weight of the net.
std::map<std::string, Evidence> GatherEvidence(const Net& net);

// Whether the call took a parameter that the file does not hold under its own name, because the
// exporter merged, transposed or dropped it.
bool TookLostParameter(const TorchCall& call, const Net& net);

// The listed parameters that the file does not hold and that no call took. They were unused, or the
// exporter worked out an op on them ahead of time, and the result is a tensor with no record.
Strings FoldedParameters(const Net& net);

// Whether TorchScript's exporter wrote the net and no other tool has rewritten it since. Literals
// are then Constant nodes, and weights that several nodes read are truly shared.
bool IsAsTraced(const Net& net);

// The float weights of a TorchScript export that have the name of a module's attribute. Each was a
// parameter or a buffer, and the file does not say which.
Strings TracedAttributes(const Net& net);

}  // namespace scull
