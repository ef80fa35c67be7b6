// Caffe's layers that read data. Their tops become inputs.
#include "scull/io/formats/caffe/layer_use.h"

namespace scull {
namespace {

LayerResult Input(const LayerUse& use) {
  const auto& shapes = use.layer.input_param().shape();
  const int count = use.layer.top_size();
  if (shapes.size() > 1 && shapes.size() != count) {
    return InvalidArgument("it has ", shapes.size(), " shapes for ", count, " tops");
  }
  BlobValues tops(count);
  for (int i = 0; i < count; ++i) {
    std::optional<Shape> shape;
    if (!shapes.empty()) {
      const auto& sizes = shapes[shapes.size() == 1 ? 0 : i].dim();
      shape.emplace(sizes.begin(), sizes.end());
    }
    SCULL_ASSIGN_OR_RETURN(tops[i], use.draft.Input(use.layer.top(i), shape));
  }
  return tops;
}

const caffe::Source& SourceOf(const caffe::Layer& layer) {
  if (layer.has_image_data_param()) return layer.image_data_param();
  return layer.has_window_data_param() ? layer.window_data_param() : layer.data_param();
}

caffe::Transform TransformOf(const caffe::Layer& layer) {
  const caffe::Source& old = SourceOf(layer);
  caffe::Transform transform = layer.transform_param();
  if (old.has_scale()) transform.set_scale(old.scale());
  if (old.has_mean_file()) transform.set_mean_file(old.mean_file());
  if (old.has_crop_size()) transform.set_crop_size(old.crop_size());
  if (old.has_mirror()) transform.set_mirror(old.mirror());
  return transform;
}

Shape ImageShape(const caffe::Layer& layer, const caffe::Transform& transform) {
  const caffe::MemoryData& memory = layer.memory_data_param();
  const auto size = [](int64_t first, int64_t second, const char* symbol) {
    if (first > 0) return Dim(first);
    return second > 0 ? Dim(second) : Dim(symbol);
  };
  const int means = transform.mean_value_size();
  return {size(SourceOf(layer).batch_size(), memory.batch_size(), "batch"),
          size(memory.channels(), means > 1 ? means : 0, "channels"),
          size(transform.crop_size(), memory.height(), "height"),
          size(transform.crop_size(), memory.width(), "width")};
}

// The first top holds images, and any other holds labels.
LayerResult ImageData(const LayerUse& use) {
  const caffe::Layer& layer = use.layer;
  NetDraft& draft = use.draft;
  const caffe::Transform transform = TransformOf(layer);
  if (transform.has_mean_file()) {
    return absl::UnimplementedError(
        "mean_file is not supported; give mean_value in its place, or use the deploy net");
  }
  BlobValues tops(layer.top_size());
  if (tops.empty()) return InvalidArgument("it has no top");
  Shape shape = ImageShape(layer, transform);
  // Freeing a fixed batch costs a trial run at that size, and training batches are large.
  if (!use.net_reshapes) shape[0] = "batch";
  for (int i = 0; i < layer.top_size(); ++i) {
    SCULL_ASSIGN_OR_RETURN(tops[i], draft.Input(layer.top(i), i == 0 ? shape : Shape{shape[0]}));
  }
  if (transform.mean_value_size() > 0) {
    SCULL_ASSIGN_OR_RETURN(const Tensor means, Tensor::Borrow({transform.mean_value_size(), 1, 1},
                                                              transform.mean_value().data()));
    tops[0] = draft.Add("Sub", {tops[0], draft.Constant(means.Clone())});
  }
  tops[0] = ScaledAndShifted(draft, tops[0], transform.scale(), 0);
  tops[0].as_fed = true;
  const bool transforms = transform.mean_value_size() > 0 || transform.scale() != 1;
  draft.Note(Text("the ", Describe(layer), " became the input '", layer.top(0), "'",
                  transforms ? "; its mean_value and scale are applied, so feed raw values" : "",
                  transform.crop_size() > 0 || transform.mirror()
                      ? "; it does not crop or mirror the images"
                      : ""));
  return tops;
}

}  // namespace

std::vector<LayerRule> DataLayers() {
  return {
      {"Input", 0, 0, Input},          {"HDF5Data", 0, 0, Input},
      {"Data", 0, 0, ImageData},       {"ImageData", 0, 0, ImageData},
      {"WindowData", 0, 0, ImageData}, {"MemoryData", 0, 0, ImageData},
  };
}

}  // namespace scull
