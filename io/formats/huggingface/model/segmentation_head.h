// transformers has no head for segmentation on these bodies, so this is Scull's own.
#pragma once

#include "scull/framework/var.h"

namespace scull {

// Scores [batch, classes, height, width] for each pixel of `pixels`, from images of features, the
// largest first. The coarse ones say what is there, and the fine ones where its edges are.
Var SegmentationHead(const Vars& feature_maps, const Var& pixels, int64_t classes, double dropout);

}  // namespace scull
