// Finds the likeliest labels of a model that was trained with CTC (ctc.h). Many choices of classes
// spell the same labels, and this adds them up, so it can do better than CtcDecode. It works on a
// model's output, and is not a part of its program.
#pragma once

#include <cstdint>
#include <vector>

#include "scull/framework/tensor.h"

namespace scull {

struct CtcBeamOptions {
  int64_t blank = 0;
  // How many spellings are kept from one position to the next, up to 100,000.
  int64_t beams = 16;
};

struct CtcSpelling {
  Ints labels;
  // Of the choices that the search has kept, so it is at most the true one.
  double log_probability = 0;
};

// `logits` is one row without its padding, as [length, classes] or [1, length, classes]. Gives up
// to `beams` spellings, the likeliest first.
absl::StatusOr<std::vector<CtcSpelling>> CtcBeamSearch(const Tensor& logits,
                                                       const CtcBeamOptions& options = {});

}  // namespace scull
