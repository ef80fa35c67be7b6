// An error names the line of the model that caused it. A function that takes an Arg gets that by
// itself (see var.h). One that takes none has a last parameter for its caller, and calls Blame.
#pragma once

#include "scull/framework/builder.h"

namespace scull {

// Until the guard goes, errors are blamed on `caller`, unless an outer call has the blame already.
Builder::Guard Blame(const Builder& builder, Builder::Caller caller);

}  // namespace scull
