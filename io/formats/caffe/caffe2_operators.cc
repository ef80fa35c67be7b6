// These rules turn the operators of Caffe2's image classifiers into ONNX nodes.
#include <algorithm>
#include <vector>

#include "scull/io/formats/caffe/op_use.h"

namespace scull {
namespace {

enum LegacyPad : uint8_t { kExplicit, kValid, kSame, kCaffePooling };

// A setting for each axis, which may be written as one number ("pad"), as a number for each suffix
// ("pad_t") or as a list ("pads"). Empty if it is left out.
absl::StatusOr<Ints> ArgumentPerAxis(const OperatorArguments& args, const std::string& name,
                                     const Strings& suffixes = {"_h", "_w"}) {
  if (args.has(name)) return Ints(suffixes.size(), args.Int(name));
  Ints values;
  for (const std::string& suffix : suffixes) {
    if (args.has(name + suffix)) values.push_back(args.Int(name + suffix));
  }
  if (values.empty()) return args.IntList(name + "s");
  if (values.size() == suffixes.size()) return values;
  return InvalidArgument(name, " is given for only some of the axes");
}

absl::StatusOr<NetAttrs> OperatorWindowAttrs(const OperatorUse& use, bool pools) {
  SCULL_ASSIGN_OR_RETURN(const Ints kernel, ArgumentPerAxis(use.args, "kernel"));
  SCULL_ASSIGN_OR_RETURN(const Ints strides, ArgumentPerAxis(use.args, "stride"));
  SCULL_ASSIGN_OR_RETURN(const Ints dilations, ArgumentPerAxis(use.args, "dilation"));
  SCULL_ASSIGN_OR_RETURN(Ints pads, ArgumentPerAxis(use.args, "pad", {"_t", "_l", "_b", "_r"}));
  NetAttrs attrs;
  const int64_t legacy = use.args.Int("legacy_pad");
  if (legacy == kSame && use.op.type() != "ConvTranspose") {
    attrs["auto_pad"] = std::string("SAME_UPPER");
  } else if (legacy == kCaffePooling && pools && use.args.Int("count_include_pad") == 0) {
    attrs["ceil_mode"] = int64_t{1};
    std::copy_n(pads.begin(), pads.size() / 2, pads.begin() + std::ssize(pads) / 2);
  } else if (legacy != kExplicit && legacy != kValid) {
    return Unsupported("legacy_pad ", legacy, " with these arguments");
  }
  if (!kernel.empty()) attrs["kernel_shape"] = kernel;
  if (!strides.empty()) attrs["strides"] = strides;
  if (!dilations.empty()) attrs["dilations"] = dilations;
  if (!pads.empty()) attrs["pads"] = pads;
  return attrs;
}

OperatorResult ConvOperator(const OperatorUse& use) {
  SCULL_ASSIGN_OR_RETURN(NetAttrs attrs, OperatorWindowAttrs(use, false));
  const int64_t groups = use.args.Int("group", 1);
  attrs["group"] = groups;
  const bool transposed = use.op.type() == "ConvTranspose";
  if (transposed) {
    SCULL_ASSIGN_OR_RETURN(attrs["output_padding"], ArgumentPerAxis(use.args, "adj"));
  }
  use.draft.RankOf(use.x(), use.draft.RankOf(use.inputs[1]));
  if (const Ints filter = use.draft.DimsOf(use.inputs[1]); filter.size() > 2 && groups > 0) {
    use.draft.SetChannels(use.x(), transposed ? Dim(filter[0]) : Dim(filter[1]) * groups);
  }
  return BlobValues{use.draft.Add(use.op.type(), use.inputs, attrs)};
}

OperatorResult Pool(const OperatorUse& use) {
  const std::string& type = use.op.type();
  if (use.args.Int("global_pooling") != 0)
    return BlobValues{use.draft.Add("Global" + type, use.inputs)};
  SCULL_ASSIGN_OR_RETURN(NetAttrs attrs, OperatorWindowAttrs(use, true));
  if (type == "AveragePool") attrs["count_include_pad"] = use.args.Int("count_include_pad");
  return BlobValues{use.draft.Add(type, use.inputs, attrs)};
}

OperatorResult FullyConnected(const OperatorUse& use) {
  BlobValues operands = use.inputs;
  SCULL_ASSIGN_OR_RETURN(operands[0], use.draft.AsRows(use.x(), use.args.Int("axis", 1)));
  if (const int64_t axis = use.args.Int("axis_w", 1); operands[1].rank != 2 || axis != 1) {
    operands[1] = use.draft.Add("Flatten", {operands[1]}, {{"axis", axis}});
  }
  return BlobValues{use.draft.Product(operands, true)};
}

OperatorResult Simple(const OperatorUse& use, const std::string& type, const NetAttrs& attrs = {},
                      int opset = 17) {
  return BlobValues{use.draft.Add(type, use.inputs, attrs, opset)};
}

OperatorResult SameInOnnx(const OperatorUse& use) { return Simple(use, use.op.type()); }

OperatorResult SpatialBatchNorm(const OperatorUse& use) {
  return Simple(use, "BatchNormalization",
                {{"epsilon", use.args.Float("epsilon", 1e-5)},
                 {"momentum", use.args.Float("momentum", 0.9)}});
}

OperatorResult LrnOperator(const OperatorUse& use) {
  return Simple(use, "LRN",
                {{"size", use.args.Int("size")},
                 {"alpha", use.args.Float("alpha")},
                 {"beta", use.args.Float("beta")},
                 {"bias", use.args.Float("bias", 1)}});
}

// As in ONNX before opset 13, the axes from "axis" on count as one.
OperatorResult Softmax(const OperatorUse& use) {
  return Simple(use, "Softmax", {{"axis", use.args.Int("axis", 1)}}, 11);
}

OperatorResult LeakyReluOrElu(const OperatorUse& use) {
  const double alpha = use.args.Float("alpha", use.op.type() == "Elu" ? 1 : 0.01);
  return Simple(use, use.op.type(), {{"alpha", alpha}});
}

OperatorResult WithNumber(const OperatorUse& use, const char* type, double number) {
  return BlobValues{use.draft.Add(type, {use.x(), use.draft.Constant(number)})};
}

OperatorResult ClipOperator(const OperatorUse& use) {
  const auto bound = [&](const char* name) {
    return use.args.has(name) ? use.draft.Constant(use.args.Float(name)) : BlobValue();
  };
  return BlobValues{use.draft.Add("Clip", {use.x(), bound("min"), bound("max")})};
}

// With an axis, the second operand starts there; otherwise it is aligned at the end.
OperatorResult BinaryOperator(const OperatorUse& use) {
  BlobValues operands = use.inputs;
  const int64_t axis = use.op.type() == "PRelu" ? 1 : use.args.Int("axis", -1);
  if (axis != -1) {
    SCULL_ASSIGN_OR_RETURN(operands[1], use.draft.Aligned(operands[1], use.x(), axis));
  }
  const int rank = std::max(use.draft.RankOf(operands[0]), use.draft.RankOf(operands[1]));
  return BlobValues{NetDraft::AtRank(rank, use.draft.Add(use.op.type(), operands))};
}

OperatorResult SplitOperator(const OperatorUse& use) {
  BlobValues operands = use.inputs;
  if (use.args.has("split")) operands.push_back(use.draft.Constant(use.args.IntList("split")));
  return use.draft.AddWithOutputs(use.op.output_size(), "Split", operands,
                                  {{"axis", use.args.Int("axis", 1)}});
}

OperatorResult ReshapeOperator(const OperatorUse& use) {
  if (use.inputs.size() == 1)
    return BlobValues{use.draft.Reshaped(use.x(), 0, {}, use.args.IntList("shape"))};
  const Ints stored = use.draft.DimsOf(use.inputs[1]);
  if (stored.size() != 1) return Unsupported("a shape that is computed");
  return BlobValues{NetDraft::AtRank(stored[0], use.draft.Add("Reshape", use.inputs))};
}

OperatorResult FlattenOperator(const OperatorUse& use) {
  return BlobValues{NetDraft::AtRank(
      2, use.draft.Add("Flatten", use.inputs, {{"axis", use.args.Int("axis", 1)}}))};
}

OperatorResult Transpose(const OperatorUse& use) {
  if (!use.args.has("axes")) return Simple(use, "Transpose");
  return Simple(use, "Transpose", {{"perm", use.args.IntList("axes")}});
}

OperatorResult SqueezeOrExpand(const OperatorUse& use) {
  const Ints axes = use.args.IntList("dims");
  const bool squeezes = use.op.type() == "Squeeze";
  const int64_t rank = use.draft.RankOf(use.x()) + std::ssize(axes) * (squeezes ? -1 : 1);
  if (axes.empty() || rank < 0) return InvalidArgument("dims ", axes, " do not fit the input");
  return BlobValues{NetDraft::AtRank(rank, use.draft.Add(squeezes ? "Squeeze" : "Unsqueeze",
                                                         {use.x(), use.draft.Constant(axes)}))};
}

OperatorResult ChannelShuffle(const OperatorUse& use) {
  NetDraft& draft = use.draft;
  const int64_t groups = use.args.Int("group", 1);
  if (draft.RankOf(use.x()) != 4 || groups < 1)
    return InvalidArgument("it needs an image and a group");
  const BlobValue grouped = draft.Reshaped(use.x(), 1, 2, {groups, -1});
  const BlobValue mixed = draft.Add("Transpose", {grouped}, {{"perm", Ints{0, 2, 1, 3, 4}}});
  return BlobValues{draft.Reshaped(mixed, 1, 3, {-1})};
}

std::vector<OperatorRule> OperatorRules() {
  const std::string window =
      "kernel kernel_h kernel_w kernels stride stride_h stride_w strides dilation dilation_h "
      "dilation_w dilations pad pad_t pad_l pad_b pad_r pads legacy_pad ";
  return {
      {"Conv", 2, 3, window + "group", ConvOperator, true},
      {"ConvTranspose", 2, 3, window + "group adj adj_h adj_w adjs", ConvOperator, true},
      {"MaxPool", 1, 1, window + "global_pooling", Pool},
      {"AveragePool", 1, 1, window + "global_pooling count_include_pad", Pool},
      {"FC", 3, 3, "axis axis_w", FullyConnected, true},
      {"SpatialBN", 5, 5, "epsilon momentum", SpatialBatchNorm, true},
      {"PRelu", 2, 2, "", BinaryOperator, true},
      {"LRN", 1, 1, "size alpha beta bias", LrnOperator},
      {"Softmax", 1, 1, "axis", Softmax},
      {"Relu", 1, 1, "", SameInOnnx},
      {"Sigmoid", 1, 1, "", SameInOnnx},
      {"Tanh", 1, 1, "", SameInOnnx},
      {"Sum", 1, kAnyInputs, "", SameInOnnx},
      {"LeakyRelu", 1, 1, "alpha", LeakyReluOrElu},
      {"Elu", 1, 1, "alpha", LeakyReluOrElu},
      {"Clip", 1, 1, "min max", ClipOperator},
      {"Dropout", 1, 1, "ratio",
       [](const OperatorUse& use) {
         return WithNumber(use, "Dropout", use.args.Float("ratio", 0.5));
       }},
      {"Scale", 1, 1, "scale",
       [](const OperatorUse& use) { return WithNumber(use, "Mul", use.args.Float("scale", 1)); }},
      {"Add", 2, 2, "broadcast axis", BinaryOperator},
      {"Sub", 2, 2, "broadcast axis", BinaryOperator},
      {"Mul", 2, 2, "broadcast axis", BinaryOperator},
      {"Div", 2, 2, "broadcast axis", BinaryOperator},
      {"Copy", 1, 1, "", [](const OperatorUse& use) { return Simple(use, "Identity"); }},
      {"Concat", 1, kAnyInputs, "axis",
       [](const OperatorUse& use) {
         return Simple(use, "Concat", {{"axis", use.args.Int("axis", 1)}});
       }},
      {"Split", 1, 1, "axis split", SplitOperator},
      {"Reshape", 1, 2, "shape", ReshapeOperator},
      {"Flatten", 1, 1, "axis", FlattenOperator},
      {"Transpose", 1, 1, "axes", Transpose},
      {"Squeeze", 1, 1, "dims", SqueezeOrExpand},
      {"ExpandDims", 1, 1, "dims", SqueezeOrExpand},
      {"ChannelShuffle", 1, 1, "group kernel", ChannelShuffle},
  };
}

}  // namespace

const caffe2::Argument* OperatorArguments::Find(const std::string& name) const {
  for (const caffe2::Argument& argument : op_.arg()) {
    if (argument.name() == name) return &argument;
  }
  return nullptr;
}

int64_t OperatorArguments::Int(const std::string& name, int64_t otherwise) const {
  const caffe2::Argument* argument = Find(name);
  if (argument != nullptr && !argument->has_i()) Mistyped(name, "an integer");
  return argument != nullptr ? argument->i() : otherwise;
}

double OperatorArguments::Float(const std::string& name, double otherwise) const {
  const caffe2::Argument* argument = Find(name);
  if (argument == nullptr) return otherwise;
  if (!argument->has_f() && !argument->has_i()) Mistyped(name, "a number");
  return argument->has_f() ? argument->f() : static_cast<double>(argument->i());
}

Ints OperatorArguments::IntList(const std::string& name) const {
  const caffe2::Argument* argument = Find(name);
  if (argument == nullptr) return {};
  if (argument->has_i() || argument->has_f() || argument->floats_size() > 0) {
    Mistyped(name, "a list of integers");
  }
  return {argument->ints().begin(), argument->ints().end()};
}

const OperatorRule* FindOperatorRule(const std::string& type) {
  static const std::vector<OperatorRule> rules = OperatorRules();
  const auto found = std::ranges::find(rules, type, &OperatorRule::type);
  return found == rules.end() ? nullptr : &*found;
}

}  // namespace scull
