#include "scull/io/formats/export/onnx_file.h"

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/io/tensors/stored_array.h"

namespace scull::exporting {
namespace {

// The IR version of the ONNX release that introduced the opset.
int IrVersionOf(int opset) {
  if (opset < 15) return 7;
  if (opset < 19) return 8;
  if (opset < 21) return 9;
  return opset < 23 ? 10 : 11;
}

void StoreType(const Tensor& tensor, onnx::Tensor& stored) {
  stored.set_data_type(ToOnnxType(tensor.dtype()));
  for (const int64_t size : tensor.dims()) stored.add_dims(size);
}

void Store(const std::string& key, const std::string& value, onnx::Entry& stored) {
  stored.set_key(key);
  stored.set_value(value);
}

void Store(const Port& port, onnx::ValueInfo& stored) {
  stored.set_name(port.name);
  onnx::TensorType& type = *stored.mutable_type()->mutable_tensor_type();
  type.set_elem_type(ToOnnxType(port.type.dtype));
  onnx::TensorShape& shape = *type.mutable_shape();
  for (const Dim& size : port.type.shape) {
    if (size.is_constant()) {
      shape.add_dim()->set_dim_value(size.value());
    } else {
      shape.add_dim()->set_dim_param(ToString(size));
    }
  }
}

void Store(const std::string& name, const Attr& attr, onnx::Attribute& stored) {
  stored.set_name(name);
  if (attr.kind() == AttrKind::kInt) {
    stored.set_type(onnx::kInt);
    stored.set_i(attr.as<int64_t>());
  } else if (attr.kind() == AttrKind::kFloat) {
    stored.set_type(onnx::kFloat);
    stored.set_f(static_cast<float>(attr.as<double>()));
  } else if (attr.kind() == AttrKind::kString) {
    stored.set_type(onnx::kString);
    stored.set_s(attr.as<std::string>());
  } else if (attr.kind() == AttrKind::kInts) {
    stored.set_type(onnx::kInts);
    for (const int64_t value : attr.as<Ints>()) stored.add_ints(value);
  } else {
    stored.set_type(onnx::kTensor);
    StoreType(attr.as<Tensor>(), *stored.mutable_t());
    stored.mutable_t()->set_raw_data(std::string(BytesOf(attr.as<Tensor>())));
  }
}

void Store(const OnnxGraph& graph, onnx::Graph& stored) {
  stored.set_name(graph.name);
  for (const Port& input : graph.inputs) Store(input, *stored.add_input());
  for (const Port& output : graph.outputs) Store(output, *stored.add_output());
  for (const OnnxNode& node : graph.nodes) {
    onnx::Node& added = *stored.add_node();
    added.set_op_type(node.type);
    added.set_name(node.name);
    for (const std::string& input : node.inputs) added.add_input(input);
    for (const std::string& output : node.outputs) added.add_output(output);
    for (const auto& [name, attr] : node.attrs.values()) Store(name, attr, *added.add_attribute());
    for (const OnnxGraph& body : node.bodies) {
      onnx::Attribute& attribute = *added.add_attribute();
      attribute.set_name(body.name);
      attribute.set_type(onnx::kGraph);
      Store(body, *attribute.mutable_g());
    }
  }
}

absl::Status CheckDestination(const std::string& path, FileSystem& files) {
  const absl::StatusOr<std::string> old = ReadFile(path, kLargestOnnxBytes, files);
  if (!old.ok()) return absl::IsNotFound(old.status()) ? absl::OkStatus() : old.status();
  onnx::Model model;
  if (old->empty() || (model.ParseFromString(*old) && model.has_graph())) return {};
  return absl::FailedPreconditionError(
      Text("will not replace ", path, ", which is not an ONNX model"));
}

// The data's name follows its contents, so the rename of `path` alone commits both files.
absl::Status WriteExternalData(const std::string& path, const OnnxContents& contents,
                               onnx::Graph& graph, FileSystem& files) {
  constexpr size_t kPage = 4096;  // Lets a runtime map the weights.
  // The bytes from a weight's end to the next page.
  const auto padding = [](const Tensor& weight) { return (0 - weight.byte_size()) % kPage; };
  std::string checksums;
  for (const auto& [name, weight] : contents.weights) checksums += Checksum(BytesOf(weight));
  const std::string data_path = Text(path, ".", Checksum(checksums), ".data");

  size_t offset = 0;
  for (int i = 0; i < graph.initializer_size(); ++i) {
    const Tensor& weight = contents.weights[i].second;
    onnx::Tensor& stored = *graph.mutable_initializer(i);
    if (weight.size() == 0) continue;
    stored.set_data_location(onnx::kExternalData);
    Store("location", BaseName(data_path), *stored.add_external_data());
    Store("offset", Text(offset), *stored.add_external_data());
    Store("length", Text(weight.byte_size()), *stored.add_external_data());
    offset += weight.byte_size() + padding(weight);
  }
  const auto write = [&](WritableFile& file) {
    for (const auto& [name, weight] : contents.weights) {
      SCULL_RETURN_IF_ERROR(file.Append(BytesOf(weight)));
      SCULL_RETURN_IF_ERROR(file.Append(std::string(padding(weight), '\0')));
    }
    return absl::OkStatus();
  };
  return WriteFileAtomically(data_path, write, files);
}

}  // namespace

absl::Status WriteOnnxFile(const std::string& path, const OnnxContents& contents,
                           const OnnxExportOptions& options, FileSystem& files) {
  SCULL_RETURN_IF_ERROR(CheckDestination(path, files));
  onnx::Model model;
  model.set_ir_version(IrVersionOf(options.opset));
  model.set_producer_name("scull");
  model.add_opset_import()->set_version(options.opset);
  for (const auto& [key, value] : contents.metadata) Store(key, value, *model.add_metadata_props());
  onnx::Graph& graph = *model.mutable_graph();
  Store(contents.graph, graph);

  constexpr size_t kMostFraming = 16;  // A weight's tag and the lengths that grow with it.
  size_t weight_bytes = 0;
  for (const auto& [name, weight] : contents.weights) {
    onnx::Tensor& stored = *graph.add_initializer();
    stored.set_name(name);
    StoreType(weight, stored);
    weight_bytes += weight.byte_size() + kMostFraming;
  }
  if (!contents.weights.empty() &&
      std::cmp_greater(model.ByteSizeLong() + weight_bytes,
                       std::min(options.largest_file_bytes, kLargestOnnxBytes))) {
    SCULL_RETURN_IF_ERROR(WriteExternalData(path, contents, graph, files));
  } else {
    for (int i = 0; i < graph.initializer_size(); ++i) {
      graph.mutable_initializer(i)->set_raw_data(std::string(BytesOf(contents.weights[i].second)));
    }
  }
  if (std::cmp_greater(model.ByteSizeLong(), kLargestOnnxBytes)) {
    return InvalidArgument(path, ": the graph takes over 2 GB even without its weights");
  }
  return WriteFileAtomically(path, model.SerializeAsString(), files);
}

}  // namespace scull::exporting
