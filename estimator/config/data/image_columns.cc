// This file reads the section data.image. For an imported model, it first fills in the keys that
// the job leaves out from what the model's file shows.
#include <algorithm>

#include "scull/estimator/config/data/columns.h"

namespace scull {
namespace {

// The default side of an image: for an import whose file leaves it open, and for any other model.
constexpr int64_t kImportedImageSize = 224, kNativeImageSize = 64;

constexpr char kNormalizations[] =
    "imagenet (most PyTorch and timm models), centered (-1 to 1: most Keras MobileNets and ViTs), "
    "unit (0 to 1), none (0 to 255), or caffe (blue first, less ImageNet's mean: Caffe models, and "
    "Keras's ResNet50 and VGG)";

absl::Status ReadNormalization(const ConfigNode& image, ImageOptions& options) {
  const ConfigNode& named = image["normalize"];
  SCULL_RETURN_IF_ERROR(named.CheckOneOf({"imagenet", "centered", "unit", "none", "caffe"}));
  if (named.text == "imagenet") {
    options.mean = {0.485, 0.456, 0.406};
    options.deviation = {0.229, 0.224, 0.225};
  } else if (named.text == "caffe") {
    options.mean = {123.68 / 255, 116.779 / 255, 103.939 / 255};
    options.deviation = {1.0 / 255};
  } else if (named.text == "centered") {
    options.mean = options.deviation = {0.5};
  } else if (named.text == "none") {
    options.deviation = {1.0 / 255};
  }
  for (const auto& [key, values] :
       {std::pair{"mean", &options.mean}, std::pair{"std", &options.deviation}}) {
    if (!image[key].children.empty()) values->clear();
    for (const ConfigNode& value : image[key].children) values->push_back(*value.AsDouble());
  }
  return {};
}

// The first input with the four axes of images, or else the first. "" if the model has none.
std::string ImageInputOf(const ImportedModel& model) {
  const std::vector<std::string> inputs = model.inputs();
  const auto found = std::ranges::find_if(inputs, [&](const std::string& input) {
    return model.InputType(input).value_or(Type()).shape.size() == 4;
  });
  if (found != inputs.end()) return *found;
  return inputs.empty() ? "" : inputs[0];
}

// Fills in the keys of data.image that the job leaves out, or asks for them. With model.stem the
// model reads the stem's output, so its file gives only the images' sizes.
class ImageInference {
 public:
  explicit ImageInference(ColumnContext& context)
      : context_(context),
        image_(context.config.Child("data").Child("image")),
        input_(ImageInputOf(*context.imported)),
        type_(context.imported->InputType(input_).value_or(Type())),
        traits_(context.imported->AsImage(input_)) {}

  absl::Status Run() {
    if (context_.imported->folder() != nullptr) SCULL_RETURN_IF_ERROR(FollowFolder());
    SCULL_RETURN_IF_ERROR(InferLayout());
    InferSizes();
    SCULL_RETURN_IF_ERROR(InferNormalization());
    SCULL_RETURN_IF_ERROR(InferColorOrder());
    InferStretch();
    return {};
  }

 private:
  // The folder's preprocessor_config.json is needed unless the job says how to normalise.
  absl::Status FollowFolder() {
    const absl::StatusOr<ImageOptions>& own = context_.imported->folder()->image;
    const bool has_levels = !image_["normalize"].is_null() || !image_["mean"].children.empty() ||
                            !image_["std"].children.empty();
    if (!own.ok()) {
      if (has_levels) return {};
      return context_.config["model"]["import"].Error(
          own.status().message(), "; or say that yourself in data.image, with size and normalize");
    }
    for (const auto& [key, text] :
         {std::pair{"stretch", Text(own->stretch ? "true" : "false")},
          std::pair{"crop_share", Text(own->crop_share)}, std::pair{"filter", own->filter}}) {
      if (image_[key].is_null()) image_.Child(key).Set(text);
    }
    for (const auto& [key, values] :
         {std::pair{"mean", own->mean}, std::pair{"std", own->deviation}}) {
      if (!image_["normalize"].is_null() || !image_[key].children.empty()) continue;
      for (const double value : values) image_.Child(key).Append().Set(Text(value));
    }
    return {};
  }

  // A model of grey images may take them without an axis for the channel.
  bool HasNoChannelAxis() const { return type_.shape.size() == 3 && !context_.has_stem(); }

  absl::Status InferLayout() {
    if (!image_["layout"].is_null()) return {};
    const bool is_grey = image_["channels"].AsInt().value_or(0) == 1 || HasNoChannelAxis();
    const bool any_will_do = !context_.is_pretrained() || (is_grey && type_.shape.size() != 4);
    ConfigNode& layout = image_.Child("layout");
    if (!context_.has_stem() && traits_.channel_axis == ChannelAxis::kLast) {
      context_.Infer(layout, "channels_last", Text("as the model reads '", input_, "'"));
    } else if (context_.has_stem() || traits_.channel_axis == ChannelAxis::kFirst || any_will_do) {
      layout.Set("channels_first");
    } else {
      return layout.Error(
          "is needed, as the model does not show where its input '", input_,
          "' has the colours: channels_first (as in PyTorch and Caffe) or "
          "channels_last (as in Keras); for grey images, set data.image.channels: 1");
    }
    return {};
  }

  void InferSizes() {
    const bool channels_last = context_.has_stem() ? traits_.channel_axis == ChannelAxis::kLast
                                                   : image_["layout"].text == "channels_last";
    const Shape& shape = type_.shape;
    Shape planes = {3, kImportedImageSize, kImportedImageSize};  // Channels, height and width.
    if (HasNoChannelAxis()) planes = {1, shape[1], shape[2]};
    if (shape.size() == 4 && channels_last) planes = {shape[3], shape[1], shape[2]};
    if (shape.size() == 4 && !channels_last) planes = {shape[1], shape[2], shape[3]};
    if (image_["channels"].is_null()) image_.Child("channels").Set(planes[0] == 1 ? "1" : "3");
    if (!image_["size"].children.empty()) return;
    ConfigNode& size = image_.Child("size");
    for (const Dim& side : {planes[1], planes[2]})
      size.Append().Set(Text(side.is_constant() ? side.value() : kImportedImageSize));
  }

  absl::Status InferNormalization() {
    const bool has_own_numbers =
        !image_["mean"].children.empty() || !image_["std"].children.empty();
    const bool takes_bytes = type_.dtype == DType::kUInt8 && !context_.has_stem();
    ConfigNode& normalize = image_.Child("normalize");
    if (takes_bytes && (has_own_numbers || (!normalize.is_null() && normalize.text != "none")))
      return normalize.Error("must be none, with no mean or std, as the model takes bytes");
    if (!normalize.is_null() || has_own_numbers) return {};
    if (traits_.range != PixelRange::kUnknown && !context_.has_stem()) {
      const char* name = "centered";
      if (traits_.range == PixelRange::kBytes) name = "none";
      if (traits_.range == PixelRange::kUnit) name = "unit";
      context_.Infer(normalize, name, traits_.range_evidence);
    } else if (!context_.is_pretrained()) {
      normalize.Set("unit");
    } else {
      return normalize.Error("is needed, as ",
                             context_.has_stem()
                                 ? "model.stem does not show what pixels it expects"
                                 : "the model's file does not show what pixels it was trained on",
                             ". Choose ", kNormalizations, "; or give data.image.mean and std");
    }
    return {};
  }

  absl::Status InferColorOrder() {
    if (!image_["order"].is_null() || image_["normalize"].text == "caffe") return {};
    const bool matters = image_["channels"].AsInt().value_or(0) == 3 && context_.is_pretrained() &&
                         !context_.has_stem();
    ConfigNode& order = image_.Child("order");
    if (matters && traits_.is_bgr == true) {
      context_.Infer(order, "bgr", "the model takes blue first");
    } else if (matters && !traits_.is_bgr && context_.imported->report().format != "ONNX") {
      return order.Error(
          "is needed: bgr for a model that was trained in Caffe or Caffe2, or rgb for most that "
          "were converted from another tool");
    } else {
      order.Set("rgb");
    }
    return {};
  }

  void InferStretch() {
    if (!image_["stretch"].is_null()) return;
    const std::vector<Column> stored = StoredFeatures(*context_.imported);
    const auto image = std::ranges::find(stored, ColumnType::kImage, &Column::type);
    const ImageOptions options = image != stored.end() ? image->image : ImageOptions();
    image_.Child("stretch").Set(options.stretch ? "true" : "false");
    if (options.crop_share != 1 && image_["crop_share"].is_null())
      image_.Child("crop_share").Set(Text(options.crop_share));
    if (options.filter != ImageOptions().filter && image_["filter"].is_null())
      image_.Child("filter").Set(options.filter);
  }

  ColumnContext& context_;
  ConfigNode& image_;
  const std::string input_;
  const Type type_;  // With no axes if the file gives no shape.
  const ImageTraits traits_;
};

}  // namespace

absl::StatusOr<ImageOptions> ReadImageOptions(const ConfigNode& image) {
  ImageOptions options{kNativeImageSize, kNativeImageSize, image["channels"].AsInt().value_or(3),
                       image["stretch"].AsBool().value_or(false)};
  if (const std::vector<ConfigNode>& sizes = image["size"].children; !sizes.empty()) {
    if (sizes.size() > 2) return image["size"].Expected("one size, or [height, width]");
    options.height = *sizes.front().AsInt();
    options.width = *sizes.back().AsInt();
  }
  for (const ConfigNode& kind : image["augment"].children) {
    SCULL_RETURN_IF_ERROR(kind.CheckOneOf({"crop", "flip"}));
    if (kind.text == "crop") options.random_crop = true;
    if (kind.text == "flip") options.random_flip = true;
  }
  SCULL_RETURN_IF_ERROR(ReadNormalization(image, options));
  SCULL_RETURN_IF_ERROR(image["layout"].CheckOneOf({"channels_first", "channels_last"}));
  options.channels_last = image["layout"].text == "channels_last";
  const ConfigNode& order = image["order"];
  SCULL_RETURN_IF_ERROR(order.CheckOneOf({"rgb", "bgr"}));
  options.bgr = order.is_null() ? image["normalize"].text == "caffe" : order.text == "bgr";
  SCULL_RETURN_IF_ERROR(image["filter"].CheckOneOf({"bilinear", "bicubic"}));
  options.filter = image["filter"].AsString().value_or(options.filter);
  options.crop_share = image["crop_share"].AsDouble().value_or(1);
  return options;
}

namespace {

// Every pixel is to get a class, so none may be cropped away.
absl::Status UseWholeImages(ConfigNode& image) {
  if (!image["stretch"].AsBool().value_or(true))
    return image["stretch"].Expected("true, as the label is a mask");
  if (image["crop_share"].AsDouble().value_or(1) != 1)
    return image["crop_share"].Expected("1, as the label is a mask");
  image.Child("stretch").Set("true");
  image.Child("crop_share").Set("1");
  return {};
}

}  // namespace

absl::Status SettleImages(ColumnContext& context, Preprocessing& preprocessing) {
  std::vector<Column>& features = preprocessing.features;
  const bool has_masks =
      std::ranges::count(preprocessing.labels, ColumnType::kMask, &Column::type) > 0;
  if (std::ranges::count(features, ColumnType::kImage, &Column::type) == 0) {
    const FolderTraits* folder = context.imported == nullptr ? nullptr : context.imported->folder();
    if (folder == nullptr || !folder->takes_images) return {};
    return context.config["data"]["train"].Error(
        "has no column of images, which model.import reads");
  }
  if (context.imported == nullptr && !has_masks) return {};
  if (has_masks) SCULL_RETURN_IF_ERROR(UseWholeImages(context.config.Child("data").Child("image")));
  if (context.imported != nullptr) SCULL_RETURN_IF_ERROR(ImageInference(context).Run());
  SCULL_ASSIGN_OR_RETURN(const ImageOptions options,
                         ReadImageOptions(context.config["data"]["image"]));
  for (Column& column : features) {
    if (column.type == ColumnType::kImage) column.image = options;
  }
  return {};
}

}  // namespace scull
