// Reads an ONNX file as a Net. Functions are inlined, Constant nodes become weights, and the values
// inside bodies and functions get names that are unique in the whole net.
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "scull/io/formats/import/readers.h"
#include "scull/io/formats/onnx/data_files.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/rewrites.h"
#include "scull/io/formats/onnx/torch_records.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/io/tensor_file.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {
namespace {

template <typename T>
using List = google::protobuf::RepeatedPtrField<T>;

constexpr int kDeepestCall = 32;
constexpr int64_t kMostNodes = 1'000'000;

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// The version of ONNX's own domain; 0 if the list has none.
int OpsetOf(const List<onnx::OperatorSet>& sets) {
  for (const onnx::OperatorSet& set : sets) {
    if (IsStandard(set.domain()))
      return static_cast<int>(std::clamp<int64_t>(set.version(), 1, 1000));
  }
  return 0;
}

// The context of one graph, or of one call of a function.
struct Frame {
  std::string Resolve(const std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) return found->second;
    return outer == nullptr ? name : outer->Resolve(name);
  }

  int opset = 0;
  int depth = 0;
  std::string scope;
  const NetAttrs* arguments = nullptr;  // Of the function that it is in.
  const Frame* outer = nullptr;
  std::map<std::string, std::string> names;  // From the file's names to the net's.
};

Dim SymbolFor(std::string name) {
  constexpr size_t kLongestSymbol = 60;
  if (name.size() > kLongestSymbol) name.erase(0, name.size() - kLongestSymbol);
  for (char& letter : name) letter = absl::ascii_isalnum(letter) ? letter : '_';
  const Dim symbol(name.c_str());
  return symbol.is_valid() && symbol.symbol() == name ? symbol : Dim(Text("n", name).c_str());
}

// Sizes that are named become symbols, and each that is left open gets a symbol of its own.
Shape DeclaredShape(const onnx::TensorShape& shape, const std::string& input) {
  Shape sizes;
  for (const onnx::Dimension& dim : shape.dim()) {
    const std::string& name = dim.dim_param();
    const bool is_open = name.empty() || name == "?" || name == "None" || name == "-1";
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    const std::string symbol = is_open ? Text(input, "_", sizes.size()) : name;
    sizes.push_back(is_fixed ? Dim(dim.dim_value()) : SymbolFor(symbol));
  }
  return sizes;
}

absl::StatusOr<NetInput> ReadInput(const onnx::ValueInfo& info) {
  const onnx::Type& type = info.type();
  if (type.has_sequence_type()) return Unsupported("the type sequence");
  if (type.has_optional_type()) return Unsupported("the type optional");
  if (type.has_map_type() || type.has_sparse_tensor_type())
    return Unsupported("a map or sparse type");
  if (!type.has_tensor_type()) return InvalidArgument("it has no type");
  NetInput input{info.name()};
  SCULL_ASSIGN_OR_RETURN(input.dtype, ImportedType(type.tensor_type().elem_type()));
  if (!type.tensor_type().has_shape()) return input;
  input.shape = DeclaredShape(type.tensor_type().shape(), info.name());
  SCULL_RETURN_IF_ERROR(CheckType({input.dtype, *input.shape}));
  return input;
}

absl::StatusOr<Tensor> ValueOfConstant(const NetNode& node) {
  if (node.attrs.size() != 1 || node.outputs.size() != 1)
    return InvalidArgument("it needs one attribute and one output");
  const auto& [name, attr] = *node.attrs.begin();
  if (const auto* tensor = std::get_if<Tensor>(&attr)) return *tensor;
  if (const auto* whole = std::get_if<int64_t>(&attr)) return Tensor::Scalar(*whole);
  if (const auto* real = std::get_if<double>(&attr))
    return Tensor::Scalar(static_cast<float>(*real));
  if (const auto* list = std::get_if<Ints>(&attr))
    return Tensor::FromValues({std::ssize(*list)}, *list);
  if (const auto* list = std::get_if<Floats>(&attr))
    return Tensor::FromValues({std::ssize(*list)}, std::vector<float>(list->begin(), list->end()));
  return Unsupported("the attribute '", name, "'");
}

// A weight of a type that Scull lacks. Its strings, if it has any, may still serve as class names.
NetNode UnsupportedWeight(const std::string& name, const onnx::Tensor& stored,
                          const absl::Status& reason) {
  const Strings strings(stored.string_data().begin(), stored.string_data().end());
  return {.type = "Constant",
          .name = name,
          .outputs = {name},
          .attrs = {{"value_strings", strings}},
          .origin = Text("weight '", name, "'"),
          .unsupported = Text(reason.message())};
}

// Remembers which values have 16 bits in the file, since Scull widens them all to float32 and a
// cast to such a type must still round.
class HalfTypes {
 public:
  // For an input or a weight. `type` is ONNX's number for its element type.
  void Declare(const std::string& value, int64_t type) {
    if (onnx::IsHalf(type)) types_[value] = type;
  }

  // Takes each node in the file's order, with the message that it was read from. A CastLike to a
  // 16-bit value gets that type as the attribute `to`, so that it can round.
  void Follow(const onnx::Node& stored, NetNode& node) {
    const int64_t type = TypeOfResult(stored, node);
    if (node.type == "CastLike" && type != 0) node.attrs["to"] = type;
    for (const std::string& output : node.outputs) Declare(output, type);
  }

 private:
  // 0 unless it is a 16-bit float.
  int64_t TypeOfInput(const NetNode& node, size_t index) const {
    return index < node.inputs.size() ? ValueOr(types_, node.inputs[index]) : 0;
  }

  // Integers and bools that come from a 16-bit value are marked too. That does no harm, because
  // they become floats again only through the ops that are named here.
  int64_t TypeOfResult(const onnx::Node& stored, const NetNode& node) const {
    for (const onnx::Attribute& attribute : stored.attribute()) {
      if (attribute.name() == "to" || attribute.name() == "dtype") return attribute.i();
      if (attribute.has_t()) return attribute.t().data_type();
    }
    if (node.type == "CastLike" || node.type == "Where" || node.type == "DequantizeLinear")
      return TypeOfInput(node, 1);
    static const std::set<std::string> unrelated = {"ConstantOfShape", "If", "Loop", "OneHot",
                                                    "Scan"};
    return unrelated.contains(node.type) ? 0 : TypeOfInput(node, 0);
  }

  std::map<std::string, int64_t> types_;
};

class Reader {
 public:
  Reader(const onnx::Model& model, const NetSource& source, const ReadableFile& file)
      : data_(source.path, file, source.files), fed_(source.fed.begin(), source.fed.end()) {
    net_.torch = ReadTorchModel(model);
    for (const onnx::Function& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  absl::StatusOr<Net> Read(onnx::Model& model) && {
    onnx::Graph& graph = *model.mutable_graph();
    for (const onnx::Node& node : graph.node())
      taken_.insert(node.output().begin(), node.output().end());
    std::set<std::string> listed;
    for (const onnx::ValueInfo& info : graph.input()) listed.insert(info.name());
    // Each weight's bytes go as soon as they are converted, so the model is never held twice.
    for (onnx::Tensor& tensor : *graph.mutable_initializer()) {
      if (listed.contains(tensor.name())) {
        if (fed_.contains(tensor.name())) continue;
        net_.input_defaults.insert(tensor.name());
      }
      SCULL_RETURN_IF_ERROR(AddInitializer(tensor.name(), tensor, net_));
      std::string().swap(*tensor.mutable_raw_data());
    }
    for (const onnx::ValueInfo& info : graph.input()) {
      if (net_.input_defaults.contains(info.name())) continue;
      half_types_.Declare(info.name(), info.type().tensor_type().elem_type());
      absl::StatusOr<NetInput> input = ReadInput(info);
      SCULL_RETURN_IF_ERROR(WithContext(input.status(), Text("input '", info.name(), "'")));
      taken_.insert(net_.inputs.emplace_back(*std::move(input)).name);
    }
    SCULL_RETURN_IF_ERROR(ReadGraph(graph, {.opset = OpsetOf(model.opset_import())}, net_));
    for (const onnx::Entry& entry : model.metadata_props())
      net_.metadata[entry.key()] = entry.value();
    if (has_halves_) net_.notes.emplace_back("16-bit floats are widened to float32");
    net_.is_stored_in_bfloat16 = bfloat16_majority_ > 0;
    ExpandFusedOps(net_);
    SimplifyScikitLearnClassifier(net_);
    HoistLoopInvariants(net_);
    SliceSplitSequences(net_);
    return std::move(net_);
  }

 private:
  // Gives a value of the frame a name that is not yet taken.
  std::string Define(const std::string& name, Frame& frame) {
    std::string unique = frame.scope.empty() ? name : Text(frame.scope, ".", name);
    for (const std::string wanted = unique; !taken_.insert(unique).second;)
      unique = Text(wanted, "_", ++renamed_);
    return frame.names[name] = unique;
  }

  void DefineOutputs(const List<onnx::Node>& nodes, Frame& frame) {
    for (const onnx::Node& node : nodes) {
      for (const std::string& name : node.output()) {
        if (!name.empty() && !frame.names.contains(name)) Define(name, frame);
      }
    }
  }

  absl::Status AddWeight(const std::string& name, NetWeight weight) {
    taken_.insert(name);
    if (net_.weights.emplace(name, std::move(weight)).second) return {};
    return InvalidArgument("'", name, "' is defined twice");
  }

  absl::StatusOr<Tensor> ReadWidened(const onnx::Tensor& stored) {
    SCULL_ASSIGN_OR_RETURN(const Tensor value, FromOnnxTensor(stored, &data_));
    if (IsFloat(value.dtype()))
      bfloat16_majority_ += value.dtype() == DType::kBFloat16 ? value.size() : -value.size();
    SCULL_ASSIGN_OR_RETURN(const Tensor widened, WidenHalves(value));
    if (stored.data_location() != onnx::kExternalData || widened.byte_size() < kLeastMappedBytes)
      return widened;
    SCULL_ASSIGN_OR_RETURN(const ExternalPlace place, PlaceOf(stored));
    SCULL_ASSIGN_OR_RETURN(const std::string path, data_.PathOf(place.location));
    return store_.Hold(widened, WeightSource::Of(value, path, place.offset));
  }

  absl::Status AddInitializer(const std::string& name, const onnx::Tensor& stored, Net& into) {
    half_types_.Declare(name, stored.data_type());
    has_halves_ |= onnx::IsHalf(stored.data_type());
    absl::StatusOr<Tensor> value = ReadWidened(stored);
    if (absl::IsUnimplemented(value.status())) {
      taken_.insert(name);
      into.nodes.push_back(UnsupportedWeight(name, stored, value.status()));
      return {};
    }
    SCULL_RETURN_IF_ERROR(WithContext(value.status(), Text("weight '", name, "'")));
    return AddWeight(name, {*std::move(value)});
  }

  absl::Status ReadGraph(const onnx::Graph& graph, const Frame& frame, Net& into) {
    if (!graph.sparse_initializer().empty()) return Unsupported("a sparse initializer");
    for (const onnx::ValueInfo& info : graph.output())
      into.outputs.push_back(frame.Resolve(info.name()));
    for (const onnx::Node& node : graph.node()) SCULL_RETURN_IF_ERROR(ReadNode(node, frame, into));
    return {};
  }

  absl::StatusOr<NetAttr> ReadBody(const onnx::Graph& graph, const Frame& outer) {
    Frame frame{outer.opset, outer.depth + 1, outer.scope, outer.arguments, &outer};
    const auto body = std::make_shared<Net>();
    for (const onnx::Tensor& tensor : graph.initializer())
      SCULL_RETURN_IF_ERROR(AddInitializer(Define(tensor.name(), frame), tensor, *body));
    for (const onnx::ValueInfo& info : graph.input()) {
      if (!frame.names.contains(info.name())) body->inputs.push_back({Define(info.name(), frame)});
    }
    DefineOutputs(graph.node(), frame);
    SCULL_RETURN_IF_ERROR(ReadGraph(graph, frame, *body));
    return body;
  }

  // The oldest files leave out an attribute's kind, which then shows by the field that is set.
  absl::StatusOr<NetAttr> ReadAttr(const onnx::Attribute& attr, const Frame& frame) {
    const auto is = [&](int kind, bool is_set) {
      return attr.type() == 0 ? is_set : attr.type() == kind;
    };
    if (is(onnx::kFloat, attr.has_f())) return double{attr.f()};
    if (is(onnx::kInt, attr.has_i())) return attr.i();
    if (is(onnx::kString, attr.has_s())) return attr.s();
    if (is(onnx::kTensor, attr.has_t())) return ReadWidened(attr.t());
    if (is(onnx::kGraph, attr.has_g())) return ReadBody(attr.g(), frame);
    if (is(onnx::kFloats, !attr.floats().empty()))
      return Floats(attr.floats().begin(), attr.floats().end());
    if (is(onnx::kStrings, !attr.strings().empty()))
      return Strings(attr.strings().begin(), attr.strings().end());
    if (is(onnx::kInts, true)) return Ints(attr.ints().begin(), attr.ints().end());
    return NetAttr();
  }

  // Adds those that `attrs` does not have yet.
  absl::Status ReadAttrs(const List<onnx::Attribute>& stored, const Frame& frame, NetAttrs& attrs) {
    for (const onnx::Attribute& attr : stored) {
      if (attr.ref_attr_name().empty()) {
        SCULL_ASSIGN_OR_RETURN(NetAttr value, ReadAttr(attr, frame));
        attrs.emplace(attr.name(), std::move(value));
      } else if (frame.arguments != nullptr && frame.arguments->contains(attr.ref_attr_name())) {
        attrs.emplace(attr.name(), frame.arguments->at(attr.ref_attr_name()));
      }
    }
    return {};
  }

  absl::Status Inline(const onnx::Function& function, NetNode call, const Frame& caller,
                      Net& into) {
    if (caller.depth >= kDeepestCall)
      return InvalidArgument("the function '", function.name(),
                             "' calls itself, or nests too deep");
    if (std::ssize(call.inputs) > function.input_size() ||
        std::ssize(call.outputs) > function.output_size())
      return InvalidArgument("it has more inputs or outputs than its function");
    const int opset = OpsetOf(function.opset_import());
    Frame frame{opset == 0 ? caller.opset : opset, caller.depth + 1, call.name, &call.attrs};
    SCULL_RETURN_IF_ERROR(ReadAttrs(function.attribute_proto(), frame, call.attrs));
    call.inputs.resize(function.input_size());
    for (int i = 0; i < function.input_size(); ++i) frame.names[function.input(i)] = call.inputs[i];
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [known, is_new] = frame.names.emplace(function.output(i), call.outputs[i]);
      if (!is_new)
        into.nodes.push_back({"Identity", call.name, {known->second}, {call.outputs[i]}});
    }
    DefineOutputs(function.node(), frame);
    for (const onnx::Node& node : function.node())
      SCULL_RETURN_IF_ERROR(ReadNode(node, frame, into));
    return {};
  }

  absl::Status ReadNode(const onnx::Node& stored, const Frame& frame, Net& into) {
    NetNode node{IsStandard(stored.domain()) ? stored.op_type()
                                             : Text(stored.domain(), ".", stored.op_type()),
                 ScopeOf(stored)};
    node.origin =
        Text("node '", stored.name().empty() ? node.name : stored.name(), "' (", node.type, ")");
    if (!frame.scope.empty() && !node.name.starts_with(frame.scope))
      node.name = Text(frame.scope, ".", node.name);
    node.opset = frame.opset;
    node.torch_call = ReadTorchCall(stored, net_.torch);
    for (const std::string& name : stored.input()) node.inputs.push_back(frame.Resolve(name));
    for (const std::string& name : stored.output()) node.outputs.push_back(frame.Resolve(name));
    const std::string origin = node.origin;
    const absl::Status status = AddNode(stored, std::move(node), frame, into);
    // Of nested calls only the outermost few are worth naming.
    return frame.depth < 4 ? WithContext(status, origin) : status;
  }

  absl::Status AddNode(const onnx::Node& stored, NetNode node, const Frame& frame, Net& into) {
    if (++node_count_ > kMostNodes)
      return Unsupported("a model of more than ", kMostNodes, " nodes");
    // What Scull cannot read is refused only if the node turns out to be needed.
    const auto keep_as_unsupported = [&](const absl::Status& status) {
      if (!absl::IsUnimplemented(status) || node_count_ > kMostNodes) return status;
      node.unsupported = Text(status.message());
      into.nodes.push_back(std::move(node));
      return absl::OkStatus();
    };
    if (const absl::Status read = ReadAttrs(stored.attribute(), frame, node.attrs); !read.ok())
      return keep_as_unsupported(read);
    const auto function = functions_.find({stored.domain(), stored.op_type(), stored.overload()});
    if (function != functions_.end())
      return Inline(*function->second, std::move(node), frame, into);
    if (IsStandard(stored.domain()) && node.opset == 0)
      return Damaged("the file names no opset for it, and so may be truncated");
    half_types_.Follow(stored, node);
    if (node.type == "Constant") {
      absl::StatusOr<Tensor> value = ValueOfConstant(node);
      if (!value.ok()) return keep_as_unsupported(value.status());
      net_.torch.has_constant_nodes = true;
      return AddWeight(node.outputs[0], {.value = *std::move(value), .was_node = true});
    }
    into.nodes.push_back(std::move(node));
    return {};
  }

  DataFiles data_;
  WeightStore store_;
  const std::set<std::string> fed_;
  HalfTypes half_types_;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::Function*> functions_;
  Net net_;
  std::set<std::string> taken_;
  int64_t renamed_ = 0, node_count_ = 0;
  bool has_halves_ = false;
  int64_t bfloat16_majority_ = 0;  // The stored bfloat16 elements, less those of other floats.
};

}  // namespace

absl::StatusOr<Net> ReadOnnx(NetSource source, const ReadableFile& file) {
  onnx::Model model;
  if (source.bytes.starts_with("version https://git-lfs"))
    return Damaged("it is a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
  if (!model.ParseFromString(source.bytes) || !model.has_graph())
    return Damaged("it is truncated or damaged, or is no ONNX, Caffe or Caffe2 model");
  if (!source.weights_path.empty())
    return InvalidArgument("an ONNX model holds its own weights, so it takes no weights file");
  std::string().swap(source.bytes);
  return Reader(model, source, file).Read(model);
}

}  // namespace scull
