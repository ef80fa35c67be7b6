// Small ONNX files, written from a line for each node.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "google/protobuf/text_format.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {

// Varied values within [-1, 1], other ones for each seed.
inline Tensor Wavy(const Ints& dims, int seed = 0) {
  std::vector<float> values(ElementCount(dims));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::sin(static_cast<float>(i * i % 97 + 3 * i + seed));
  return *Tensor::FromValues(dims, values);
}

inline Tensor Filled(const Ints& dims, float value) {
  return *Tensor::FromValues(dims, std::vector<float>(ElementCount(dims), value));
}

inline Tensor List(const Ints& values) { return *Tensor::FromValues({std::ssize(values)}, values); }

inline void Store(const Tensor& value, onnx::Tensor& stored) {
  stored.set_data_type(ToOnnxType(value.dtype()));
  for (const int64_t size : value.dims()) stored.add_dims(size);
  stored.set_raw_data(value.bytes(), value.byte_size());
}

// `line` is "outputs = Type inputs", and the node is named after its first output. `more` is
// protobuf text.
inline onnx::Node& AddNode(google::protobuf::RepeatedPtrField<onnx::Node>& nodes,
                           const std::string& line, const std::string& more = "") {
  onnx::Node& node = *nodes.Add();
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(more, &node)) << more;
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  const auto equals = std::ranges::find(words, "=");
  for (auto word = words.begin(); word != equals; ++word) node.add_output(*word);
  for (auto word = equals + 2; word != words.end(); ++word)
    node.add_input(*word == "-" ? "" : *word);
  node.set_op_type(equals[1]);
  if (!node.has_name()) node.set_name(words[0] + "_node");
  return node;
}

struct OnnxFile {
  explicit OnnxFile(int opset = 17) { model.add_opset_import()->set_version(opset); }

  OnnxFile& Input(const std::string& name, const Shape& shape, DType dtype = DType::kFloat32) {
    onnx::ValueInfo& info = *graph().add_input();
    info.set_name(name);
    onnx::TensorType& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(ToOnnxType(dtype));
    type.mutable_shape();
    for (const Dim& size : shape) {
      onnx::Dimension& dim = *type.mutable_shape()->add_dim();
      size.is_constant() ? dim.set_dim_value(size.value()) : dim.set_dim_param(ToString(size));
    }
    return *this;
  }

  OnnxFile& Weight(const std::string& name, const Tensor& value) {
    Store(value, *graph().add_initializer());
    graph().mutable_initializer()->rbegin()->set_name(name);
    return *this;
  }

  OnnxFile& Constant(const std::string& name, const Tensor& value) {
    onnx::Node& node =
        AddNode(*graph().mutable_node(), name + " = Constant", "attribute {name: 'value' type: 4}");
    Store(value, *node.mutable_attribute(0)->mutable_t());
    return *this;
  }

  OnnxFile& Node(const std::string& line, const std::string& more = "") {
    AddNode(*graph().mutable_node(), line, more);
    return *this;
  }

  // The output is the last node's, unless some are listed.
  std::string Bytes() const {
    onnx::Model whole = model;
    if (whole.graph().output().empty())
      whole.mutable_graph()->add_output()->set_name(model.graph().node().rbegin()->output(0));
    return whole.SerializeAsString();
  }

  onnx::Graph& graph() { return *model.mutable_graph(); }

  onnx::Model model;
};

}  // namespace scull
