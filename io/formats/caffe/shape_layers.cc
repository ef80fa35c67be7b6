// These rules convert Caffe's layers that only move elements.
#include <algorithm>
#include <limits>

#include "scull/io/formats/caffe/layer_use.h"

namespace scull {
namespace {

LayerResult Split(const LayerUse& use) {
  BlobValues tops;
  for (int i = 0; i < use.layer.top_size(); ++i)
    tops.push_back(use.draft.Add("Identity", {use.x()}));
  return tops;
}

LayerResult ConcatLayer(const LayerUse& use) {
  const caffe::Concat& settings = use.layer.concat_param();
  const int64_t axis = settings.has_concat_dim() ? int64_t{settings.concat_dim()} : settings.axis();
  return BlobValues{use.draft.Add("Concat", use.bottoms, {{"axis", axis}})};
}

LayerResult Slice(const LayerUse& use) {
  const caffe::Slice& settings = use.layer.slice_param();
  NetDraft& draft = use.draft;
  const int64_t axis = settings.has_slice_dim() ? int64_t{settings.slice_dim()} : settings.axis();
  const int parts = use.layer.top_size();
  if (settings.slice_point_size() == 0) {
    return draft.AddWithOutputs(parts, "Split", {use.x()}, {{"axis", axis}});
  }
  Ints points = {0};
  points.insert(points.end(), settings.slice_point().begin(), settings.slice_point().end());
  points.push_back(std::numeric_limits<int64_t>::max());
  if (std::ranges::adjacent_find(points, std::greater_equal()) != points.end()) {
    return InvalidArgument("each slice_point must be larger than the one before it");
  }
  BlobValues tops;
  for (size_t i = 1; i < points.size(); ++i) {
    tops.push_back(
        draft.Add("Slice", {use.x(), draft.Constant(Ints{points[i - 1]}),
                            draft.Constant(Ints{points[i]}), draft.Constant(Ints{axis})}));
  }
  return tops;
}

LayerResult Flatten(const LayerUse& use) {
  const caffe::Flatten& settings = use.layer.flatten_param();
  if (settings.end_axis() == -1) {
    SCULL_ASSIGN_OR_RETURN(const BlobValue rows, use.draft.AsRows(use.x(), settings.axis()));
    return BlobValues{use.draft.Add("Identity", {rows})};
  }
  SCULL_ASSIGN_OR_RETURN(const int first, use.draft.AxisOf(use.x(), settings.axis()));
  SCULL_ASSIGN_OR_RETURN(const int last, use.draft.AxisOf(use.x(), settings.end_axis()));
  if (last < first) return InvalidArgument("end_axis comes before axis");
  return BlobValues{use.draft.Reshaped(use.x(), first, last + 1, {-1})};
}

LayerResult Reshape(const LayerUse& use) {
  const caffe::Reshape& settings = use.layer.reshape_param();
  const Ints sizes(settings.shape().dim().begin(), settings.shape().dim().end());
  if (settings.axis() == 0 && settings.num_axes() == -1) {
    return BlobValues{use.draft.Reshaped(use.x(), 0, {}, sizes)};
  }
  // The axis may be the place after the last.
  const int rank = use.draft.RankOf(use.x());
  SCULL_ASSIGN_OR_RETURN(const int first, ResolveAxis(settings.axis(), rank + 1));
  const int count = settings.num_axes() == -1 ? rank - first : settings.num_axes();
  if (count < 0 || count > rank - first) {
    return InvalidArgument("num_axes is ", count, ", but the input has ", rank - first,
                           " from the axis on");
  }
  return BlobValues{use.draft.Reshaped(use.x(), first, first + count, sizes)};
}

// Axes that are not listed follow, in their order.
LayerResult Permute(const LayerUse& use) {
  const auto& listed = use.layer.permute_param().order();
  Ints order(listed.begin(), listed.end());
  for (int axis = 0; axis < use.draft.RankOf(use.x()); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return BlobValues{use.draft.Add("Transpose", {use.x()}, {{"perm", order}})};
}

LayerResult Crop(const LayerUse& use) {
  const caffe::Crop& settings = use.layer.crop_param();
  NetDraft& draft = use.draft;
  SCULL_ASSIGN_OR_RETURN(const int first, draft.AxisOf(use.x(), settings.axis()));
  const Ints axes = AxisRange(first, draft.RankOf(use.x()));
  Ints offsets(settings.offset().begin(), settings.offset().end());
  if (offsets.size() <= 1) offsets.assign(axes.size(), offsets.empty() ? 0 : int64_t{offsets[0]});
  if (offsets.size() != axes.size()) {
    return InvalidArgument("it has ", offsets.size(), " offsets for ", axes.size(), " axes");
  }
  const BlobValue starts = draft.Constant(offsets);
  const BlobValue sizes = draft.Add("Shape", {use.bottoms[1]}, {{"start", int64_t{first}}});
  return BlobValues{draft.Add(
      "Slice", {use.x(), starts, draft.Add("Add", {starts, sizes}), draft.Constant(axes)})};
}

LayerResult Tile(const LayerUse& use) {
  const caffe::Tile& settings = use.layer.tile_param();
  if (settings.tiles() < 1) return InvalidArgument("it needs tiles of 1 or more");
  SCULL_ASSIGN_OR_RETURN(const int axis, use.draft.AxisOf(use.x(), settings.axis()));
  Ints repeats(use.draft.RankOf(use.x()), 1);
  repeats[axis] = settings.tiles();
  return BlobValues{use.draft.Add("Tile", {use.x(), use.draft.Constant(repeats)})};
}

}  // namespace

std::vector<LayerRule> ShapeLayers() {
  return {
      {"Split", 1, 1, Split},
      {"Silence", 1, kAnyInputs, [](const LayerUse&) -> LayerResult { return BlobValues(); }},
      {"Concat", 1, kAnyInputs, ConcatLayer},
      {"Slice", 1, 1, Slice},
      {"Flatten", 1, 1, Flatten},
      {"Reshape", 1, 1, Reshape},
      {"Permute", 1, 1, Permute},
      {"Crop", 2, 2, Crop},
      {"Tile", 1, 1, Tile},
  };
}

}  // namespace scull
