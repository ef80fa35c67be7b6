// How a decoder attends when it is given whole rows of tokens, as in training.
#pragma once

#include "scull/io/formats/decoder.h"

namespace scull {

// Each token attends to the earlier ones of its own sequence that the mask shows.
Attend AttendWithinRows(const DecoderInputs& inputs);

}  // namespace scull
