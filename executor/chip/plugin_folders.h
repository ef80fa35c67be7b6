// Lists the folders in which Scull looks for plug-ins, and for the kernels that a bundle is linked
// with.
#pragma once

#include <string>
#include <vector>

namespace scull {

// In order: those of $SCULL_PLUGIN_PATH; ../lib/scull beside the running program; and, with glibc,
// each folder called "scull" on the library search path of the program or library that holds this
// code. Linking an installed Scull puts its lib/scull there, wherever the prefix is.
std::vector<std::string> PluginFolders();

}  // namespace scull
