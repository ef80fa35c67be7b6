// Works out what token ids an imported model can take: how many different ones, and how many in a
// row.
#include <algorithm>
#include <set>

#include "scull/executor/executor.h"
#include "scull/framework/transforms.h"
#include "scull/io/data/preprocessing.h"
#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/import/net_walk.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

// The first and last special tokens, and one piece between them.
constexpr int64_t kShortestText = 3;

// What the first product on the tokens reads: their embeddings, with their positions added. Empty
// if there is no such product.
std::string EmbeddingsOf(const Net& net, const std::string& input) {
  std::set<std::string> from_tokens = {input};
  const auto is_from_tokens = [&](const std::string& name) { return from_tokens.contains(name); };
  for (const NetNode& node : net.nodes) {
    if (!ReadsValues(node) || std::ranges::none_of(node.inputs, is_from_tokens)) continue;
    if (IsAny(node, {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "Conv", "Einsum"}))
      return *std::ranges::find_if(node.inputs, is_from_tokens);
    from_tokens.insert(node.outputs.begin(), node.outputs.end());
    from_tokens.erase("");
  }
  return "";
}

// Computes `value` for a text that is `token`, `length` times over.
absl::Status RunOnText(const ImportedNet& model, const std::string& input, const std::string& value,
                       int64_t token, int64_t length) {
  Builder builder(StandardOps());
  VarMap inputs;
  TensorMap feeds;
  SCULL_ASSIGN_OR_RETURN(const Strings needed, model.InputsFor({value}));
  for (const std::string& name : needed) {
    const Shape declared = model.InputType(name).value_or(Type()).shape;
    const int64_t rows = !declared.empty() && declared[0].is_constant() ? declared[0].value() : 1;
    int64_t filling = name == kAttentionMaskField ? 1 : 0;
    if (name == input) filling = token;
    SCULL_ASSIGN_OR_RETURN(feeds[name], Tensor::Allocate(DType::kInt64, {rows, length}));
    std::ranges::fill(feeds[name].mutable_data<int64_t>(), filling);
    inputs[name] = builder.Input(name, DType::kInt64, {rows, length});
  }
  const Var result = model.Build(inputs, {value})[value];
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(const Program program, CloneForTest(programs.main));
  SCULL_ASSIGN_OR_RETURN(const Scope state, FirstState(model.model, programs));
  return Executor({.threads = 1}).Run(program, feeds, {result.name()}, state).status();
}

}  // namespace

std::optional<int64_t> ImportedNet::VocabularySize(const std::string& input) const {
  const Net& net = model.net;
  const Producers producers(net);
  std::set<std::string> ids = {input};
  for (const NetNode& node : net.nodes) {
    if (IsView(node) && ids.contains(node.inputs[0]))
      ids.insert(node.outputs.begin(), node.outputs.end());
    if (node.type != "Gather" || node.inputs.size() != 2 || !ids.contains(node.inputs[1])) continue;
    const std::optional<Ints> sizes = producers.StoredSizes(node.inputs[0]);
    if (sizes && sizes->size() == 2 && IntAttribute(node, "axis", 0) == 0) return sizes->front();
  }
  return std::nullopt;
}

// Architectures count their positions in many ways, from 0 or from an offset, by slicing a table or
// by indexing it. Running the embeddings shows the limit for all of them.
int64_t ImportedNet::LongestText(const std::string& input, int64_t most) const {
  const std::string embeddings = EmbeddingsOf(model.net, input);
  if (embeddings.empty()) return most;
  // Padding may take no position, and special tokens are at either end of a vocabulary.
  const int64_t token = VocabularySize(input).value_or(0) / 2;
  const auto runs = [&](int64_t length) {
    return RunOnText(*this, input, embeddings, token, length).ok();
  };
  // A model that fails on the shortest text has another fault, which building it will name.
  if (runs(most) || !runs(kShortestText)) return most;
  int64_t longest = kShortestText;
  for (int64_t too_long = most; too_long - longest > 1;) {
    const int64_t middle = longest + (too_long - longest) / 2;
    if (runs(middle)) {
      longest = middle;
    } else {
      too_long = middle;
    }
  }
  return longest;
}

}  // namespace scull
