// The small jobs that the table of pairs trains. Each function writes its job's data to `dir`.
#pragma once

#include "scull/framework/tensor.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {

struct SmallJob {
  std::string config;  // The text of job.yaml, which trains for 6 steps.
  TensorMap inputs;    // Tensors that the trained model takes.
  // For a model of raw data: a file or folder for `scull predict`, and the same rows as the
  // server's JSON instances.
  std::string raw_input;
  Json instances;
};

// A few named layers, which overrides can replace.
SmallJob JobOnIds(const TempDir& dir);
// Its batch norm keeps a batch whole, so only recomputation can meet a memory limit.
SmallJob JobWithLargeActivations(const TempDir& dir);
// LoRA on a tiny Llama.
SmallJob JobOnChats(const TempDir& dir);
// A tiny BERT.
SmallJob JobOnTexts(const TempDir& dir);
// A tiny ResNet. It needs the image codecs.
SmallJob JobOnImages(const TempDir& dir);
// The default network, on a CSV file with numbers, a category and missing values.
SmallJob JobOnATable(const TempDir& dir);

}  // namespace scull
