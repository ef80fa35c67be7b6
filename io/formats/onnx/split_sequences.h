// The one use of ONNX's sequences that Scull reads.
#pragma once

#include "scull/io/formats/import/net.h"

namespace scull {

// PyTorch writes `split` and `chunk` as a SplitToSequence whose items are picked by SequenceAt.
// Where the sizes and the position are constants, each pick becomes a Slice of the whole tensor.
void SliceSplitSequences(Net& net);

}  // namespace scull
