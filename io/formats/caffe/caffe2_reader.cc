// Reads a Caffe2 predict net as a Net, with the weights that its init net fills.
#include <algorithm>
#include <map>
#include <set>

#include "scull/io/formats/caffe/net_file.h"
#include "scull/io/formats/caffe/op_use.h"
#include "scull/io/formats/import/readers.h"
#include "scull/operators/nn/initializers.h"

namespace scull {
namespace {

// Arguments that choose how an operator runs, not what it gives. Scull's mode replaces is_test.
constexpr char kHints[] =
    "algo cudnn_exhaustive_search cudnn_state deterministic enable_tensor_core exhaustive_search "
    "float16_compute force_algo is_test no_gradient_to_input shared_buffer use_cudnn "
    "ws_nbytes_limit";

absl::StatusOr<caffe2::Net> ParseCaffe2(const std::string& bytes) {
  caffe2::Net net;
  SCULL_ASSIGN_OR_RETURN(const auto unknown, ParseNetFile(bytes, net));
  if (!unknown.empty()) {
    return Unsupported("the field '", unknown[0].name, "' on line ", unknown[0].line + 1);
  }
  if (net.op_size() == 0) return Damaged("the file has no operators");
  return net;
}

std::string NameOf(const caffe2::Operator& op) {
  return op.name().empty() && op.output_size() > 0 ? op.output(0) : op.name();
}

std::string DescribeOperator(const caffe2::Operator& op) {
  return Text("operator '", NameOf(op), "' (", op.type(), ")");
}

template <typename T, typename Values>
absl::StatusOr<Tensor> GivenTensor(const Ints& dims, const Values& values) {
  if (ElementCount(dims) != values.size()) {
    return Damaged("it has ", values.size(), " values for the shape ", dims);
  }
  SCULL_ASSIGN_OR_RETURN(const Tensor given, Tensor::Borrow<T>(dims, values.data()));
  return given.Clone();
}

// Empty unless the operator fills floats by a formula.
Initializer InitializerOfFill(const std::string& type, const OperatorArguments& args) {
  constexpr int64_t kFloat = 1;
  if (type == "ConstantFill" && args.Int("dtype", kFloat) == kFloat)
    return ConstantInit(args.Float("value"));
  if (type == "UniformFill") return UniformInit({args.Float("min"), args.Float("max", 1)});
  if (type == "GaussianFill") return NormalInit({args.Float("mean"), args.Float("std", 1)});
  if (type == "XavierFill") return KaimingInit({.gain = 1});
  if (type == "MSRAFill") return KaimingInit({.normal = true, .fan_out = true});
  return {};
}

absl::StatusOr<BlobValue> AddFilled(NetDraft& draft, const caffe2::Operator& fill) {
  const OperatorArguments args(fill);
  const Ints dims = args.IntList("shape");
  SCULL_RETURN_IF_ERROR(CheckType({DType::kFloat32, ToShape(dims)}));
  if (fill.input_size() > 0) return Unsupported("a fill with inputs");
  const caffe2::Argument& values =
      args.has("values") ? *args.Find("values") : caffe2::Argument::default_instance();
  NetWeight weight;
  if (fill.type() == "GivenTensorFill") {
    SCULL_ASSIGN_OR_RETURN(weight.value, GivenTensor<float>(dims, values.floats()));
  } else if (fill.type() == "GivenTensorIntFill" || fill.type() == "GivenTensorInt64Fill") {
    SCULL_ASSIGN_OR_RETURN(weight.value, GivenTensor<int64_t>(dims, values.ints()));
  } else {
    weight.initializer = InitializerOfFill(fill.type(), args);
    if (!weight.initializer) return Unsupported("this fill");
    weight.dims = [dims](const Shape&) { return dims; };
    weight.initializer_is_final = fill.type() == "ConstantFill";
    if (!weight.initializer_is_final) draft.Note("the init net draws its weights at random");
  }
  SCULL_RETURN_IF_ERROR(args.status());
  return draft.Weight(fill.output(0), std::move(weight), static_cast<int>(dims.size()));
}

absl::Status CheckUse(const caffe2::Operator& op, const OperatorRule& rule) {
  if (op.input_size() < rule.least_inputs || op.input_size() > rule.most_inputs ||
      op.output_size() == 0) {
    return InvalidArgument("it cannot have ", op.input_size(), " inputs and ", op.output_size(),
                           " outputs");
  }
  const std::string known = Text(" ", rule.arguments, " ", kHints, " ");
  for (const caffe2::Argument& argument : op.arg()) {
    if (argument.name() == "order") {
      if (argument.s() != "NCHW") return Unsupported("order '", argument.s(), "'");
    } else if (known.find(Text(" ", argument.name(), " ")) == std::string::npos) {
      return Unsupported("the argument '", argument.name(), "'");
    }
  }
  return {};
}

// The operator that fills each weight.
using Fills = std::map<std::string, const caffe2::Operator*>;

Fills FillsOf(const caffe2::Net& init, const caffe2::Net& net) {
  Fills fills;
  for (const caffe2::Operator& op : init.op()) {
    if (op.output_size() > 0) fills[op.output(0)] = &op;
  }
  // Many init nets also fill the input, with a placeholder. Then nothing would be left to feed.
  std::set<std::string> written;
  for (const caffe2::Operator& op : net.op()) {
    for (const std::string& input : op.input()) {
      if (!written.contains(input) && !fills.contains(input)) return fills;
    }
    written.insert(op.output().begin(), op.output().end());
  }
  if (net.op(0).input_size() > 0) fills.erase(net.op(0).input(0));
  return fills;
}

// A blob that no operator has written yet is a weight or an input.
absl::Status Declare(NetDraft& draft, const Fills& fills, const std::string& blob, bool is_weight) {
  if (draft.Find(blob) != nullptr) return {};
  const auto fill = fills.find(blob);
  if (fill == fills.end()) {
    if (is_weight) return InvalidArgument("the init net does not fill '", blob, "'");
    return draft.Input(blob, {}).status();
  }
  const absl::StatusOr<BlobValue> weight = AddFilled(draft, *fill->second);
  if (weight.ok()) draft.Write(blob, *weight);
  return WithContext(weight.status(), Text("the init net's ", DescribeOperator(*fill->second)));
}

absl::Status AddOperator(NetDraft& draft, const Fills& fills, const caffe2::Operator& op,
                         std::set<std::string>& unreadable) {
  if (op.type().empty()) return InvalidArgument("it has no type");
  const OperatorRule* const rule = FindOperatorRule(op.type());
  OperatorUse use{draft, op, OperatorArguments(op)};
  for (const std::string& blob : op.input()) {
    if (unreadable.contains(blob)) return Unsupported("reading the side output '", blob, "'");
    const bool is_weight = rule != nullptr && rule->has_weights && !use.inputs.empty();
    SCULL_RETURN_IF_ERROR(Declare(draft, fills, blob, is_weight));
    SCULL_ASSIGN_OR_RETURN(use.inputs.emplace_back(), draft.Read(blob));
  }
  BlobValues outputs;
  if (rule == nullptr) {
    outputs = draft.AddWithOutputs(op.output_size(), "caffe2." + op.type(), use.inputs);
  } else {
    const absl::Status checked = CheckUse(op, *rule);
    absl::StatusOr<BlobValues> converted = checked.ok() ? rule->convert(use) : checked;
    // A setting that Scull cannot honour is refused only if the operator turns out to be needed.
    if (absl::IsUnimplemented(converted.status()))
      converted = draft.AddUnsupported(op.output_size(), use.inputs, converted.status());
    SCULL_ASSIGN_OR_RETURN(outputs, std::move(converted));
    SCULL_RETURN_IF_ERROR(use.args.status());
  }
  for (int i = 0; i < op.output_size(); ++i) {
    if (i < std::ssize(outputs)) {
      draft.Write(op.output(i), outputs[i]);
      unreadable.erase(op.output(i));
    } else if (!fills.contains(op.output(i))) {
      unreadable.insert(op.output(i));
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<Net> ReadCaffe2(NetSource source) {
  SCULL_ASSIGN_OR_RETURN(const caffe2::Net net, ParseCaffe2(source.bytes));
  if (std::all_of(net.op().begin(), net.op().end(),
                  [](const caffe2::Operator& op) { return op.type().ends_with("Fill"); })) {
    return InvalidArgument("this is an init net; give the predict net, with this as its weights");
  }
  if (source.weights_path.empty()) {
    return InvalidArgument(
        "a Caffe2 predict net holds no weights and no shapes; give its init net "
        "as the weights");
  }
  SCULL_ASSIGN_OR_RETURN(source.bytes, ReadFile(source.weights_path, kMaxNetBytes, source.files));
  SCULL_ASSIGN_OR_RETURN(const caffe2::Net init,
                         WithContext(ParseCaffe2(source.bytes), source.weights_path));
  const Fills fills = FillsOf(init, net);
  NetDraft draft;
  std::set<std::string> unreadable;
  for (const caffe2::Operator& op : net.op()) {
    draft.Begin(NameOf(op), DescribeOperator(op));
    SCULL_RETURN_IF_ERROR(
        WithContext(AddOperator(draft, fills, op, unreadable), DescribeOperator(op)));
  }
  BlobValues outputs = net.external_output_size() == 0 ? draft.Unread() : BlobValues();
  for (const std::string& blob : net.external_output()) {
    if (unreadable.contains(blob)) {
      draft.Note(Text("the side output '", blob, "' is left out"));
    } else if (const BlobValue* value = draft.Find(blob)) {
      outputs.push_back(*value);
    } else {
      return InvalidArgument("no operator gives the output '", blob, "'");
    }
  }
  return std::move(draft).Finish(outputs);
}

}  // namespace scull
