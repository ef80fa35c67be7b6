// These rules convert Caffe's layers that read data. Their tops become inputs of the net.
#include <algorithm>
#include <filesystem>

#include "scull/io/formats/caffe/layer_use.h"
#include "scull/io/formats/caffe/net_file.h"

namespace scull {
namespace {

LayerResult InputLayer(const LayerUse& use) {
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

caffe::Transform DataTransformOf(const caffe::Layer& layer) {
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

// Caffe reads the path from wherever it was started. Scull looks only in the net's own folder:
// under the whole path if that stays inside, and otherwise under the file's name.
absl::StatusOr<std::string> ReadMeanFile(const NetSource& source, const std::string& given) {
  const std::string folder = ParentPath(source.path);
  const std::filesystem::path written(given);
  const bool stays_inside = written.is_relative() && std::ranges::count(written, "..") == 0;
  std::string path = JoinPath(folder, given);
  if (!stays_inside || !source.files.Stat(path).ok()) path = JoinPath(folder, BaseName(given));
  return WithContext(ReadFile(path, kMaxNetBytes, source.files),
                     Text("its mean_file '", given, "' belongs beside the net"));
}

// The mean image as [channels, height, width]. With a crop_size it is cut to its centre, as Caffe
// cuts the images of the test phase.
absl::StatusOr<Tensor> MeanImage(const NetSource& source, const caffe::Transform& transform) {
  SCULL_ASSIGN_OR_RETURN(const std::string bytes, ReadMeanFile(source, transform.mean_file()));
  caffe::Blob blob;
  SCULL_RETURN_IF_ERROR(WithContext(ParseNetFile(bytes, blob).status(), "its mean_file"));
  SCULL_ASSIGN_OR_RETURN(const Tensor whole, ToTensor(blob));
  Ints dims = whole.dims();
  if (dims.size() == 4 && dims[0] == 1) dims.erase(dims.begin());
  const int64_t crop = transform.crop_size();
  if (dims.size() != 3 || whole.size() == 0 || crop > std::min(dims[1], dims[2])) {
    return InvalidArgument("its mean_file holds ", whole.dims(), ", expected one image",
                           crop > 0 ? Text(" of at least ", crop, " by ", crop) : "");
  }
  if (crop == 0) return whole.Reshape(dims);
  const int64_t height = dims[1], width = dims[2];
  const int64_t top = (height - crop) / 2, left = (width - crop) / 2;
  std::vector<float> centre;
  for (int64_t channel = 0; channel < dims[0]; ++channel) {
    for (int64_t row = top; row < top + crop; ++row) {
      const auto kept = whole.data<float>().subspan((channel * height + row) * width + left, crop);
      centre.insert(centre.end(), kept.begin(), kept.end());
    }
  }
  return Tensor::FromValues({dims[0], crop, crop}, centre);
}

// What the layer subtracts from each image; no value if nothing.
absl::StatusOr<std::optional<Tensor>> MeanOf(const NetSource& source,
                                             const caffe::Transform& transform) {
  const auto& values = transform.mean_value();
  if (transform.has_mean_file()) {
    if (!values.empty()) return InvalidArgument("it has both mean_file and mean_value");
    return MeanImage(source, transform);
  }
  if (values.empty()) return std::nullopt;
  return Tensor::FromValues({values.size(), 1, 1},
                            std::vector<float>(values.begin(), values.end()));
}

// The first top holds images, and any other holds labels.
LayerResult ImageData(const LayerUse& use) {
  const caffe::Layer& layer = use.layer;
  NetDraft& draft = use.draft;
  const caffe::Transform transform = DataTransformOf(layer);
  SCULL_ASSIGN_OR_RETURN(const std::optional<Tensor> mean, MeanOf(use.source, transform));
  BlobValues tops(layer.top_size());
  if (tops.empty()) return InvalidArgument("it has no top");
  Shape shape = ImageShape(layer, transform);
  if (mean && transform.has_mean_file()) std::ranges::copy(mean->dims(), shape.begin() + 1);
  // Freeing a fixed batch costs a trial run at that size, and training batches are large.
  if (!use.net_reshapes) shape[0] = "batch";
  for (int i = 0; i < layer.top_size(); ++i) {
    SCULL_ASSIGN_OR_RETURN(tops[i], draft.Input(layer.top(i), i == 0 ? shape : Shape{shape[0]}));
  }
  if (mean) tops[0] = draft.Add("Sub", {tops[0], draft.Constant(*mean)});
  tops[0] = ScaledAndShifted(draft, tops[0], transform.scale(), 0);
  tops[0].as_fed = true;
  const bool transforms = mean || transform.scale() != 1;
  draft.Note(Text("the ", Describe(layer), " became the input '", layer.top(0), "'",
                  transforms ? "; its mean and scale are applied, so feed raw values" : "",
                  transform.crop_size() > 0 || transform.mirror()
                      ? "; it does not crop or mirror the images"
                      : ""));
  return tops;
}

}  // namespace

std::vector<LayerRule> DataLayers() {
  return {
      {"Input", 0, 0, InputLayer},     {"HDF5Data", 0, 0, InputLayer},
      {"Data", 0, 0, ImageData},       {"ImageData", 0, 0, ImageData},
      {"WindowData", 0, 0, ImageData}, {"MemoryData", 0, 0, ImageData},
  };
}

}  // namespace scull
