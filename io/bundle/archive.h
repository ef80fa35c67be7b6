// Runs the compiler and binutils on a bundle's source.
#pragma once

#include <string>

#include "scull/io/bundle/bundle.h"

namespace scull::bundling {

// Makes libNAME.a in `folder` from NAME.cc and the kernels that it calls. Its only global symbol is
// the entry function, so several bundles, and Scull itself, can share a program.
absl::Status BuildArchive(const std::string& folder, const BundleOptions& options);

}  // namespace scull::bundling
