// An exporter may leave out a bias that is zero, as all are in an untrained model. The layer would
// then train without one, so such biases are put back.
#pragma once

#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/import/net.h"

namespace scull {

// Puts back each bias that the exporter's records show to have been dropped, unless the options
// list the parameters and leave it out. A note names the layers that still have no bias.
void RestoreBiases(Net& net, const ImportOptions& options);

}  // namespace scull
