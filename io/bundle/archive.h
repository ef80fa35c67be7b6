// Turns a bundle's source into a static library, by running the compiler and binutils.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/status.h"

namespace scull::bundling {

// Makes libNAME.a in `folder` from NAME.cc and the kernels that it calls. Its only global symbol is
// the entry function, so several bundles, and Scull itself, can share a program. The compiler and
// the kernels are as in BundleOptions, where empty means the default.
absl::Status BuildArchive(const std::string& folder, const std::string& name,
                          const std::vector<std::string>& given_compiler,
                          const std::string& given_kernels);

}  // namespace scull::bundling
