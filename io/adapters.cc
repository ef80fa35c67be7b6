#include "scull/io/adapters.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "scull/framework/ir/graph.h"
#include "scull/framework/transforms.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/tensors/blocks.h"
#include "scull/operators/quantization/weight_blocks.h"

namespace scull {
namespace {

constexpr char kRankKey[] = "lora.rank", kAlphaKey[] = "lora.alpha";
constexpr char kDropoutKey[] = "lora.dropout", kBaseKey[] = "lora.base";
constexpr char kMergedEnding[] = ".merged";

absl::StatusOr<Tensor> Transposed(const Tensor& matrix) {
  const int64_t rows = matrix.dims()[0], columns = matrix.dims()[1];
  SCULL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(DType::kFloat32, {columns, rows}));
  const std::span<const float> from = matrix.data<float>();
  const std::span<float> to = result.mutable_data<float>();
  for (int64_t i = 0; i < matrix.size(); ++i) to[i % columns * rows + i / columns] = from[i];
  return result;
}

// Adds scale * left * right to `sum`. The product is complete before it meets the larger weight, so
// that its terms are not each rounded to that weight's precision.
void AddProduct(const Tensor& left, const Tensor& right, float scale, Tensor& sum) {
  const int64_t rank = right.dims()[0], columns = right.dims()[1];
  const float* factors = left.data<float>().data();
  float* weights = sum.mutable_data<float>().data();
  std::vector<float> change(columns);
  for (int64_t row = 0; row < left.dims()[0]; ++row, weights += columns) {
    std::ranges::fill(change, 0);
    const float* terms = right.data<float>().data();
    for (int64_t k = 0; k < rank; ++k, terms += columns) {
      const float factor = *factors++;
      for (int64_t i = 0; i < columns; ++i) change[i] += factor * terms[i];
    }
    for (int64_t i = 0; i < columns; ++i) weights[i] += scale * change[i];
  }
}

void MakeIdentity(OpDesc& op, const std::string& input) {
  op.type = "identity";
  op.inputs = {input};
  op.attrs = {};
}

void Rename(const std::map<std::string, std::string>& names, Block& block) {
  const auto rename = [&](std::string& name) {
    if (const auto found = names.find(name); found != names.end()) name = found->second;
  };
  for (VarDesc& var : block.vars) rename(var.name);
  for (OpDesc& op : block.ops) std::ranges::for_each(op.inputs, rename);
}

// The program with only what its signatures need.
absl::StatusOr<Program> Pruned(ProgramDesc desc, const OpRegistry& registry) {
  std::vector<std::string> outputs;
  for (const Signature& signature : desc.signatures) {
    for (const auto& [name, var] : signature.outputs) outputs.push_back(var);
  }
  SCULL_ASSIGN_OR_RETURN(const Program whole, Verify(std::move(desc), registry));
  return Prune(whole, outputs);
}

bool HasAdaptersOrBlocks(const InferenceModel& model) {
  return std::ranges::any_of(model.weights, [](const auto& weight) {
    return IsLoraWeight(weight.first) || weight.first.ends_with(kCodesEnding);
  });
}

}  // namespace

void RecordLora(const LoraOptions& options, const std::string& base, ModelInfo& info) {
  const bool is_path = !base.empty() && !base.starts_with("hf:");
  info.metadata.emplace(kRankKey, Text(options.rank));
  info.metadata.emplace(kAlphaKey, Text(options.Alpha()));
  info.metadata.emplace(kDropoutKey, Text(options.dropout));
  info.metadata.emplace(kBaseKey, is_path ? AbsolutePath(base) : base);
}

absl::StatusOr<std::optional<LoraRecord>> RecordedLora(const ModelInfo& info) {
  if (!info.metadata.contains(kRankKey)) return std::nullopt;
  const auto entry = [&](const char* key) {
    return info.metadata.contains(key) ? info.metadata.at(key) : "";
  };
  LoraRecord record{.base = entry(kBaseKey)};
  if (!absl::SimpleAtoi(entry(kRankKey), &record.options.rank) ||
      !absl::SimpleAtod(entry(kAlphaKey), &record.options.alpha.emplace()) ||
      !absl::SimpleAtod(entry(kDropoutKey), &record.options.dropout))
    return Damaged("the settings of LoRA in the model's metadata are malformed");
  return record;
}

absl::StatusOr<MergedModel> MergedModel::Of(const InferenceModel& model) {
  SCULL_ASSIGN_OR_RETURN(InferenceModel source, PrepareForInference(model));
  const OpRegistry& registry = source.program.registry();
  ProgramDesc desc = source.program.desc();
  SCULL_ASSIGN_OR_RETURN(const Graph graph, Graph::FromBlock(desc.block, registry));
  MergedModel merged;
  const auto declare = [&](const std::string& name, const Shape& shape, Recipe recipe) {
    if (merged.recipes_.emplace(name, std::move(recipe)).second)
      desc.block.vars.push_back({name, {DType::kFloat32, shape}, VarKind::kState});
  };
  // The graph's nodes are the block's ops, in their order.
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const int result = graph.nodes[i].outputs[0];
    if (graph.nodes[i].op.type == "expand_blocks") {
      const std::optional<StoredMatrix> matrix = StoredMatrixBehind(graph, result);
      if (!matrix || !source.weights.contains(matrix->name + kScalesEnding)) continue;
      declare(matrix->name, graph.values[result].type.shape, {matrix->name});
      MakeIdentity(desc.block.ops[i], matrix->name);
    } else if (const std::optional<AdaptedProduct> adapter = AdaptedProductAt(graph, result)) {
      const Node& product = *graph.ProducerOf(adapter->product);
      const std::optional<StoredMatrix> matrix = StoredMatrixBehind(graph, product.inputs[1]);
      if (!matrix) continue;
      const bool transposes = product.op.attrs.Flag("transpose_b") != matrix->is_transposed;
      Shape shape = graph.values[product.inputs[1]].type.shape;
      if (matrix->is_transposed) std::ranges::reverse(shape);
      const std::string name = matrix->name + kMergedEnding;
      declare(name, shape, {matrix->name, adapter, transposes != adapter->is_reversed});
      OpDesc& op = desc.block.ops[graph.values[adapter->product].producer];
      op.inputs[1] = name;
      op.attrs.Set("transpose_b", transposes);
      MakeIdentity(desc.block.ops[i], op.outputs[0]);
    }
  }
  SCULL_ASSIGN_OR_RETURN(const Program pruned, Pruned(std::move(desc), registry));
  std::erase_if(merged.recipes_, [&](const auto& entry) { return !pruned.FindVar(entry.first); });

  // A sum takes its weight's name, unless the weight is still read.
  std::map<std::string, std::string> names;
  for (const auto& [name, recipe] : merged.recipes_) {
    if (recipe.adapter && pruned.FindVar(recipe.base) == nullptr) names[name] = recipe.base;
  }
  for (const auto& [name, base] : names)
    merged.recipes_[base] = merged.recipes_.extract(name).mapped();
  desc = pruned.desc();
  Rename(names, desc.block);
  SCULL_ASSIGN_OR_RETURN(merged.program_, Verify(std::move(desc), registry));
  merged.source_ = std::move(source.weights);
  return merged;
}

std::vector<std::string> MergedModel::WeightNames() const {
  return NamesOf(program_.VarsOfKind(VarKind::kState));
}

absl::StatusOr<Tensor> MergedModel::BaseWeight(const std::string& name) const {
  if (const auto whole = source_.find(name); whole != source_.end()) {
    absl::StatusOr<Tensor> wide = whole->second.dtype() == DType::kFloat32
                                      ? whole->second.Clone()
                                      : whole->second.Cast(DType::kFloat32);
    whole->second.Evict();
    return wide;
  }
  const auto codes = source_.find(name + kCodesEnding), scales = source_.find(name + kScalesEnding);
  if (codes == source_.end() || scales == source_.end())
    return InvalidArgument("the model has no weight '", name, "'");
  SCULL_ASSIGN_OR_RETURN(const Blocks blocks, Blocks::From(codes->second, scales->second));
  return Expanded(blocks);
}

absl::StatusOr<Tensor> MergedModel::Weight(const std::string& name) const {
  const auto found = recipes_.find(name);
  if (found == recipes_.end()) {
    if (program_.FindVar(name) != nullptr && source_.contains(name)) return source_.at(name);
    return InvalidArgument("the model has no weight '", name, "'");
  }
  const Recipe& recipe = found->second;
  SCULL_ASSIGN_OR_RETURN(Tensor weight, BaseWeight(recipe.base));
  if (!recipe.adapter) return weight;
  Tensor left = source_.at(recipe.adapter->b), right = source_.at(recipe.adapter->a);
  if (left.dtype() != DType::kFloat32 || right.dtype() != DType::kFloat32 || left.rank() != 2)
    return InvalidArgument("the adapter of '", name, "' is not two float32 matrices");
  if (!recipe.has_outputs_first) {
    SCULL_ASSIGN_OR_RETURN(const Tensor turned, Transposed(left));
    SCULL_ASSIGN_OR_RETURN(left, Transposed(right));
    right = turned;
  }
  if (weight.dims() != Ints{left.dims()[0], right.dims()[1]} || left.dims()[1] != right.dims()[0])
    return InvalidArgument("the adapter of '", name, "' does not have that weight's shape");
  AddProduct(left, right, recipe.adapter->scale, weight);
  return weight;
}

absl::StatusOr<InferenceModel> MergeAdapters(const InferenceModel& model) {
  if (!HasAdaptersOrBlocks(model)) return model;
  SCULL_ASSIGN_OR_RETURN(const MergedModel merged, MergedModel::Of(model));
  InferenceModel result{.program = merged.program(), .info = model.info};
  for (const char* key : {kRankKey, kAlphaKey, kDropoutKey, kBaseKey})
    result.info.metadata.erase(key);
  WeightStore store;
  for (const std::string& name : merged.WeightNames()) {
    SCULL_ASSIGN_OR_RETURN(const Tensor weight, merged.Weight(name));
    result.weights[name] = weight.keeper() == nullptr ? store.Hold(weight) : weight;
  }
  return result;
}

}  // namespace scull
