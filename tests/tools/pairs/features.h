// The rows of the table of pairs: each way of training, and what to expect of it.
#pragma once

#include <ostream>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/tests/tools/pairs/jobs.h"

namespace scull {

struct Feature {
  const char* name;
  SmallJob (*job)(const TempDir& dir) = JobOnIds;
  Words overrides;
  // Where training could ignore the feature and still pass, these overrides turn it off, and the
  // result must then differ.
  Words turned_off;
  // For what a config cannot say, a saved program takes the place of its layers.
  absl::StatusOr<ProgramPair> (*program)() = nullptr;

  bool imports_onnx = false;  // The job is trained once, converted to ONNX, and trained from that.
  bool needs_importers = false;
  bool needs_image_codecs = false;
  bool uses_bfloat16 = false;
  bool recomputes = false;
  bool generates_text = false;
  bool schedule_spans_the_run = false;  // Fewer steps would change the learning rates.

  int int8_layers = 2;
  // How far the logits may be from those of one CPU process, after training on a chip or on ranks.
  // The default allows for sums that are taken in another order.
  double tolerance = 1e-5;
};

inline void PrintTo(const Feature& feature, std::ostream* out) { *out << feature.name; }

std::vector<Feature> PairedFeatures();

}  // namespace scull
