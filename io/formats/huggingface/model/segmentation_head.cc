#include "scull/io/formats/huggingface/model/segmentation_head.h"

#include "scull/operators/operators.h"

namespace scull {
namespace {

constexpr int64_t kChannels = 64;
// Batches are small, so the head normalises each row by itself.
constexpr GroupNormOptions kNorm{.groups = 8};

Var ScaledAs(const Var& x, const Var& other) {
  if (!x.ok() || !other.ok() || (x.dim(2) == other.dim(2) && x.dim(3) == other.dim(3))) return x;
  if (!other.dim(2).is_constant() || !other.dim(3).is_constant())
    return x.builder().Fail("segmentation needs images of a fixed height and width");
  return Resize(x, {.size = ToInts({other.dim(2), other.dim(3)}), .mode = "bilinear"});
}

}  // namespace

Var SegmentationHead(const Vars& feature_maps, const Var& pixels, int64_t classes, double dropout) {
  const auto in_scope = pixels.builder().InScope("head");
  Var sum;
  for (size_t stage = feature_maps.size(); stage-- > 0;) {
    const Var narrow =
        Conv2D(Text("lateral.", stage), feature_maps[stage], {.channels = kChannels, .kernel = 1});
    const Var normal = GroupNorm(Text("lateral_norm.", stage), narrow, kNorm);
    sum = sum ? normal + ScaledAs(sum, normal) : normal;
  }
  const Var mixed = Conv2D("mix", Relu(sum), {.channels = kChannels, .kernel = 3, .padding = 1});
  const Var features = Dropout(Relu(GroupNorm("mix_norm", mixed, kNorm)), dropout);
  return ScaledAs(Conv2D("classifier", features, {.channels = classes, .kernel = 1}), pixels);
}

}  // namespace scull
