#include "scull/io/formats/caffe/caffe_file.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "google/protobuf/unknown_field_set.h"
#include "scull/io/formats/caffe/net_file.h"

namespace scull {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using TextPlaces = google::protobuf::TextFormat::ParseInfoTree;

bool AcceptsAnyField(const std::string& message) {
  return message == "Ignored" || message == "Source" || message == "Blob";
}

// The settings that are set, such as convolution_param.
std::vector<const FieldDescriptor*> SettingsOf(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  std::erase_if(fields, [](const FieldDescriptor* field) {
    return field->is_repeated() || field->message_type() == nullptr;
  });
  return fields;
}

// Words for the first unknown field in a binary message, which has only a number; or "".
std::string UnknownNumberIn(const Message& message, const std::string& name) {
  if (AcceptsAnyField(Text(message.GetDescriptor()->name()))) return "";
  const auto& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Text("without a prototxt, field ", unknown.field(0).number(), " of ", name);
  }
  for (const FieldDescriptor* field : SettingsOf(message)) {
    std::string found = UnknownNumberIn(reflection.GetMessage(message, field), Text(field->name()));
    if (!found.empty()) return found;
  }
  return "";
}

// INNER_PRODUCT becomes InnerProduct.
std::string NewTypeOf(const caffe::OldLayer& old) {
  static const std::map<std::string, std::string> irregular = {
      {"ABSVAL", "AbsVal"}, {"ARGMAX", "ArgMax"},
      {"BNLL", "BNLL"},     {"HDF5_DATA", "HDF5Data"},
      {"LRN", "LRN"},       {"MVN", "MVN"},
      {"RELU", "ReLU"},     {"SOFTMAX_LOSS", "SoftmaxWithLoss"},
      {"TANH", "TanH"}};
  const std::string name = Text(caffe::OldLayer::Type_Name(old.type()));
  if (const auto found = irregular.find(name); found != irregular.end()) return found->second;
  std::string type;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] != '_')
      type += i == 0 || name[i - 1] == '_' ? name[i] : absl::ascii_tolower(name[i]);
  }
  return type;
}

absl::Status Upgrade(caffe::OldLayer& old, caffe::Layer& layer) {
  if (old.has_layer()) return Unsupported("Caffe's first format, with a layer inside layers,");
  layer.set_name(old.name());
  layer.set_type(NewTypeOf(old));
  layer.mutable_bottom()->Swap(old.mutable_bottom());
  layer.mutable_top()->Swap(old.mutable_top());
  layer.mutable_blobs()->Swap(old.mutable_blobs());
  layer.mutable_include()->Swap(old.mutable_include());
  layer.mutable_exclude()->Swap(old.mutable_exclude());
  layer.mutable_loss_weight()->Swap(old.mutable_loss_weight());
  for (int i = 0; i < std::max({old.param_size(), old.blobs_lr_size(), old.weight_decay_size()});
       ++i) {
    caffe::Learning& learning = *layer.add_param();
    if (i < old.param_size()) learning.set_name(old.param(i));
    if (i < old.blobs_lr_size()) learning.set_lr_mult(old.blobs_lr(i));
    if (i < old.weight_decay_size()) learning.set_decay_mult(old.weight_decay(i));
  }
  for (const FieldDescriptor* field : SettingsOf(old)) {
    caffe::Layer::GetReflection()
        ->MutableMessage(&layer, caffe::Layer::descriptor()->FindFieldByName(field->name()))
        ->CopyFrom(caffe::OldLayer::GetReflection()->GetMessage(old, field));
  }
  return {};
}

// Gives each field to the last layer that starts before it.
absl::Status Distribute(const std::vector<UnknownField>& fields, const TextPlaces& places,
                        const char* list, Strings& by_layer) {
  const FieldDescriptor* layers = caffe::Net::descriptor()->FindFieldByName(list);
  int layer = 0;
  for (const UnknownField& field : fields) {
    if (AcceptsAnyField(field.owner)) continue;
    const std::string words = Text("the field '", field.name, "' on line ", field.line + 1);
    if (field.owner == "Net" || by_layer.empty()) return Unsupported(words);
    for (; layer + 1 < std::ssize(by_layer); ++layer) {
#pragma GCC diagnostic push  // Its successor is not in protobuf 3.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
      const auto next = places.GetLocation(layers, layer + 1);
#pragma GCC diagnostic pop
      if (std::pair(next.line, next.column) > std::pair(field.line, field.column)) break;
    }
    if (by_layer[layer].empty()) by_layer[layer] = words;
  }
  return {};
}

}  // namespace

absl::StatusOr<CaffeFile> ParseCaffe(const std::string& bytes) {
  if (bytes.starts_with("\x89HDF")) return Unsupported("a caffemodel in HDF5");
  CaffeFile file;
  caffe::Net& net = file.net;
  TextPlaces places;
  SCULL_ASSIGN_OR_RETURN(const auto unknown, ParseNetFile(bytes, net, &places));
  if (std::ranges::count(unknown, "base_lr", &UnknownField::name) > 0) {
    return InvalidArgument("this is a solver; give the net that it names");
  }
  const bool is_old = net.layers_size() > 0;
  if (is_old && net.layer_size() > 0) return InvalidArgument("it mixes 'layer' and 'layers'");
  if (!is_old && net.layer_size() == 0) return Damaged("the file has no layers");
  for (const caffe::Layer& layer : net.layer()) {
    file.unknown_fields.push_back(UnknownNumberIn(layer, "the layer"));
  }
  for (caffe::OldLayer& old : *net.mutable_layers()) {
    file.unknown_fields.push_back(UnknownNumberIn(old, "the layer"));
    SCULL_RETURN_IF_ERROR(Upgrade(old, *net.add_layer()));
  }
  net.clear_layers();
  SCULL_RETURN_IF_ERROR(
      Distribute(unknown, places, is_old ? "layers" : "layer", file.unknown_fields));
  for (caffe::Layer& layer : *net.mutable_layer()) {
    if (layer.name().empty() && layer.top_size() > 0) layer.set_name(layer.top(0));
  }
  return file;
}

std::string Describe(const caffe::Layer& layer) {
  return Text("layer '", layer.name(), "' (", layer.type(), ")");
}

absl::StatusOr<Tensor> ToTensor(const caffe::Blob& blob) {
  Ints dims(blob.shape().dim().begin(), blob.shape().dim().end());
  if (blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width()) {
    dims = {blob.num(), blob.channels(), blob.height(), blob.width()};
  }
  const int64_t count = std::max(blob.data_size(), blob.double_data_size());
  if (!CheckedByteSize(DType::kFloat32, dims).ok() || ElementCount(dims) != count) {
    return Damaged("a blob of shape ", dims, " holds ", count, " values");
  }
  if (blob.double_data_size() == count) {
    SCULL_ASSIGN_OR_RETURN(const Tensor stored, Tensor::Borrow(dims, blob.double_data().data()));
    return stored.Cast(DType::kFloat32);
  }
  SCULL_ASSIGN_OR_RETURN(const Tensor stored, Tensor::Borrow(dims, blob.data().data()));
  return stored.Clone();
}

}  // namespace scull
