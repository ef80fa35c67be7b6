// These functions rewrite a net that has just been read from ONNX. They leave it with ordinary
// nodes that read their weights by name, which is what the search for parameters expects.
#pragma once

#include "scull/io/formats/import/net.h"

namespace scull {

// Spells out the ops that ONNX Runtime's optimiser writes, such as FusedConv.
void ExpandFusedOps(Net& net);

// Gives a scikit-learn classifier its class names, and probabilities that come from a Softmax.
void SimplifyScikitLearnClassifier(Net& net);

// Lets a Loop's body read from outside what the loop only passes from turn to turn, as TensorFlow's
// loops do with their weights.
void HoistLoopInvariants(Net& net);

// PyTorch writes `split` and `chunk` as a SplitToSequence whose items are picked by SequenceAt.
// Where the sizes and the position are constants, each pick becomes a Slice of the whole tensor.
void SliceSplitSequences(Net& net);

}  // namespace scull
