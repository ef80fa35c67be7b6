// Spells out the fused ops that ONNX Runtime's optimiser writes as standard ONNX nodes. The
// operands and defaults are those of ONNX Runtime's schemas for its own ops.
#include <algorithm>
#include <utility>

#include "scull/io/formats/onnx/node_writer.h"
#include "scull/io/formats/onnx/rewrites.h"

namespace scull {
namespace {

constexpr double kDefaultEpsilon = 1e-12;

// `term` may be left out.
std::string Plus(NodeWriter& writer, const std::string& x, const std::string& term) {
  return term.empty() ? x : writer.Add("Add", {x, term});
}

std::string Times(NodeWriter& writer, const std::string& x, double factor) {
  if (factor == 1) return x;
  const std::string number = writer.Constant(Tensor::Scalar(static_cast<float>(factor)));
  return writer.Add("Mul", {x, writer.Add("CastLike", {number, x})});
}

std::string TakeActivation(NodeWriter& writer) {
  const auto type = writer.Take<std::string>("activation", "Identity");
  return type == "Silu" ? "Swish" : type;
}

void FusedConv(NodeWriter& writer) {
  const std::string activation = TakeActivation(writer);
  const auto values = writer.Take<Floats>("activation_params", {});
  const Strings names = activation == "Clip" ? Strings{"min", "max"} : Strings{"alpha", "beta"};
  NetAttrs settings;
  for (size_t i = 0; i < std::min(values.size(), names.size()); ++i) settings[names[i]] = values[i];
  const std::string product =
      writer.Add("Conv", {writer.input(0), writer.input(1), writer.input(2)}, writer.other_attrs());
  writer.Finish(activation, {Plus(writer, product, writer.input(3))}, settings);
}

void FusedGemm(NodeWriter& writer) {
  const std::string activation = TakeActivation(writer);
  NetAttrs settings;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (writer.other_attrs().contains("activation_" + name))
      settings[name] = writer.Take<double>("activation_" + name, 0);
  }
  const std::string product = writer.Add("Gemm", writer.node().inputs, writer.other_attrs());
  writer.Finish(activation, {product}, settings);
}

// `letter` is "A" or "B", as in the attributes' names.
std::string ProductOperand(NodeWriter& writer, size_t input, const std::string& letter) {
  const auto matrices = writer.Take<int64_t>("trans" + letter, 0);
  const auto batch = writer.Take<int64_t>("transBatch" + letter, 0);
  std::string operand = writer.input(input);
  if (matrices == 0 && batch == 0) return operand;
  // An ordinary Transpose needs the rank, which is known this early only for a weight.
  const Tensor* stored = writer.StoredValue(operand);
  if (stored != nullptr && stored->rank() == 2 && batch == 0)
    return writer.Add("Transpose", {operand});
  return writer.Add("scull.TransposeMatrices", {operand},
                    {{"matrices", matrices}, {"batch", batch}});
}

void FusedMatMul(NodeWriter& writer) {
  const auto alpha = writer.Take<double>("alpha", 1);
  const Strings operands = {ProductOperand(writer, 0, "A"), ProductOperand(writer, 1, "B")};
  if (alpha == 1) return writer.Finish("MatMul", operands, writer.other_attrs());
  const std::string product = writer.Add("MatMul", operands, writer.other_attrs());
  writer.Finish("Identity", {Times(writer, product, alpha)});
}

// Also BiasGelu, whose second input is the bias.
void Gelu(NodeWriter& writer) {
  writer.Finish("Gelu", {Plus(writer, writer.input(0), writer.input(1))}, writer.other_attrs());
}

void FastGelu(NodeWriter& writer) {
  NetAttrs attrs = writer.other_attrs();
  attrs["approximate"] = std::string("tanh");
  writer.Finish("Gelu", {Plus(writer, writer.input(0), writer.input(1))}, attrs);
}

// The node's other attributes, with `value` for `name` if it leaves that out.
NetAttrs WithDefault(const NodeWriter& writer, const char* name, double value) {
  NetAttrs attrs = writer.other_attrs();
  attrs.emplace(name, value);
  return attrs;
}

void QuickGelu(NodeWriter& writer) {
  writer.Finish("Swish", writer.node().inputs, WithDefault(writer, "alpha", 1.702));
}

// Gives the node's optional output `index`, if it has that.
void AlsoGive(NodeWriter& writer, size_t index, const std::string& value) {
  if (!writer.output(index).empty()) writer.AddGiving({writer.output(index)}, "Identity", {value});
}

// The inputs are x, the skip connection, the norm's weight, its bias if it centres, and x's bias.
template <bool kCentres>
void SkipNorm(NodeWriter& writer) {
  const std::string biased = Plus(writer, writer.input(0), writer.input(kCentres ? 4 : 3));
  const std::string sum = writer.Add("Add", {biased, writer.input(1)});
  writer.AddGiving({writer.output(0), writer.output(1), writer.output(2)},
                   kCentres ? "LayerNormalization" : "RMSNormalization",
                   {sum, writer.input(2), kCentres ? writer.input(3) : ""},
                   WithDefault(writer, "epsilon", kDefaultEpsilon));
  AlsoGive(writer, 3, sum);
}

void RmsNorm(NodeWriter& writer) {
  writer.Finish("RMSNormalization", writer.node().inputs, writer.other_attrs());
}

void EmbedLayerNorm(NodeWriter& writer) {
  enum : uint8_t { kIds, kTypes, kWords, kPlaces, kTypeTable, kWeight, kBias, kMask, kPositions };
  writer.Take<int64_t>("mask_index_type", 0);  // It only guides shape inference.
  const auto number = [&](int64_t value) { return writer.Constant(Tensor::Scalar(value)); };
  const std::string ids = writer.input(kIds);
  std::string positions = writer.input(kPositions);
  if (positions.empty()) {
    const std::string length = writer.Add("Shape", {ids}, {{"start", int64_t{1}}});
    positions = writer.Add("Range", {number(0), length, number(1)});
  }
  std::string sum = writer.Add("Gather", {writer.input(kWords), ids});
  sum = Plus(writer, sum, writer.Add("Gather", {writer.input(kPlaces), positions}));
  if (!writer.input(kTypes).empty())
    sum = Plus(writer, sum, writer.Add("Gather", {writer.input(kTypeTable), writer.input(kTypes)}));
  writer.AddGiving({writer.output(0)}, "LayerNormalization",
                   {sum, writer.input(kWeight), writer.input(kBias)},
                   WithDefault(writer, "epsilon", kDefaultEpsilon));
  AlsoGive(writer, 2, sum);

  if (writer.output(1).empty()) return;
  // This output counts each row's tokens, and is 0 if there is no mask.
  const std::string mask =
      writer.input(kMask).empty() ? writer.Add("Sub", {ids, ids}) : writer.input(kMask);
  writer.AddGiving({writer.output(1)}, "ReduceSum", {mask},
                   {{"axes", Ints{1}}, {"keepdims", int64_t{0}}});
}

// The query's, key's and value's parts of the last axis. They are equal if `sizes` is empty.
Strings ThreeParts(NodeWriter& writer, const std::string& joined, const Ints& sizes = {}) {
  Strings parts = {writer.NewName(), writer.NewName(), writer.NewName()};
  writer.AddGiving(parts, "Split", {joined}, {{"axis", int64_t{-1}}, {"split", sizes}});
  return parts;
}

// Only the bias is taken out, as it is a parameter. The op has a rule for the rest.
void WriteMultiHeadAttention(NodeWriter& writer) {
  constexpr size_t kBias = 3;
  if (writer.input(kBias).empty()) return;
  Strings inputs = writer.node().inputs;
  const Strings biases = ThreeParts(writer, std::exchange(inputs[kBias], ""));
  for (size_t i = 0; i < biases.size(); ++i) inputs[i] = Plus(writer, inputs[i], biases[i]);
  writer.Finish(writer.node().type, inputs, writer.other_attrs());
}

void ProjectedAttention(NodeWriter& writer) {
  enum : uint8_t { kX, kWeights, kBias, kMask, kPast, kScoreBias };
  const auto sizes = writer.Take<Ints>("qkv_hidden_sizes", {});
  // A setting that is switched off need not be refused.
  for (const char* name : {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"}) {
    const auto* value = FindAttr<int64_t>(writer.node(), name);
    if (value != nullptr && *value == 0) writer.Take<int64_t>(name, 0);
  }
  const std::string product = writer.Add("MatMul", {writer.input(kX), writer.input(kWeights)});
  Strings inputs = ThreeParts(writer, Plus(writer, product, writer.input(kBias)), sizes);
  inputs.insert(inputs.end(),
                {"", writer.input(kMask), writer.input(kScoreBias), writer.input(kPast)});
  writer.Finish("com.microsoft.MultiHeadAttention", inputs, writer.other_attrs());
}

// `operands` are MatMulInteger's, and the scales are those of its two matrices.
void FinishIntegerProduct(NodeWriter& writer, const Strings& operands, const Strings& scales,
                          const std::string& bias) {
  constexpr int64_t kFloat32 = ElementTypeOf(DType::kFloat32).onnx_code;
  const std::string sums = writer.Add("MatMulInteger", operands, writer.other_attrs());
  const std::string reals = writer.Add("Cast", {sums}, {{"to", kFloat32}});
  const std::string product = writer.Add("Mul", {reals, writer.Add("Mul", scales)});
  writer.Finish("Identity", {Plus(writer, product, bias)});
}

void MatMulIntegerToFloat(NodeWriter& writer) {
  enum : uint8_t { kA, kB, kAScale, kBScale, kAZero, kBZero, kBias };
  FinishIntegerProduct(
      writer, {writer.input(kA), writer.input(kB), writer.input(kAZero), writer.input(kBZero)},
      {writer.input(kAScale), writer.input(kBScale)}, writer.input(kBias));
}

void DynamicQuantizeMatMul(NodeWriter& writer) {
  enum : uint8_t { kA, kB, kBScale, kBZero, kBias };
  const std::string levels = writer.NewName(), scale = writer.NewName(), zero = writer.NewName();
  writer.AddGiving({levels, scale, zero}, "DynamicQuantizeLinear", {writer.input(kA)});
  FinishIntegerProduct(writer, {levels, writer.input(kB), zero, writer.input(kBZero)},
                       {scale, writer.input(kBScale)}, writer.input(kBias));
}

}  // namespace

void ExpandFusedOps(Net& net) {
  static const std::map<std::string, void (*)(NodeWriter&)> expansions = {
      {"SimplifiedLayerNormalization", RmsNorm},
      {"com.microsoft.Attention", ProjectedAttention},
      {"com.microsoft.BiasGelu", Gelu},
      {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
      {"com.microsoft.EmbedLayerNormalization", EmbedLayerNorm},
      {"com.microsoft.FastGelu", FastGelu},
      {"com.microsoft.FusedConv", FusedConv},
      {"com.microsoft.FusedGemm", FusedGemm},
      {"com.microsoft.FusedMatMul", FusedMatMul},
      {"com.microsoft.Gelu", Gelu},
      {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
      {"com.microsoft.MultiHeadAttention", WriteMultiHeadAttention},
      {"com.microsoft.QuickGelu", QuickGelu},
      {"com.microsoft.SkipLayerNormalization", SkipNorm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNorm<false>},
      {"com.microsoft.TransposeMatMul", FusedMatMul},
  };
  NodeWriter::RewriteNodes(net, [](NodeWriter& writer) {
    const auto found = expansions.find(writer.node().type);
    if (found != expansions.end()) found->second(writer);
  });
}

}  // namespace scull
