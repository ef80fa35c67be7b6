// Biases that an exporter left out because they were zero.
#pragma once

#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/import/net.h"

namespace scull {

// Puts back each bias that the exporter's records show to have been dropped, unless the options
// list the parameters and leave it out. A note names the layers that still have no bias.
void RestoreBiases(Net& net, const ImportOptions& options);

}  // namespace scull
