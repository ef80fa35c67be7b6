// Works out each weight's use from where its values go.
//
// A value is data if it depends on the values of the net's inputs. Any other value is made of
// weights, sizes and positions alone, and carries a list of the weights that it comes from. Where
// such a value meets data, the node that applies it decides whether those weights are learned.
#pragma once

#include "scull/io/formats/weights/settled_net.h"

namespace scull {

// Fills in `weights`, `statistics` and `layer_inputs` from the net.
void FindUses(SettledNet& settled);

}  // namespace scull
