#include "scull/operators/lora.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/match.h"
#include "scull/framework/ir/amendments.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/ir/parameter_marks.h"
#include "scull/framework/primitives.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/quantization/weight_blocks.h"
#include "scull/operators/tensor/random.h"

namespace scull {
namespace {

std::string WithoutEnding(const std::string& name, std::string_view ending) {
  return name.ends_with(ending) ? name.substr(0, name.size() - ending.size()) : name;
}

// Whether the pattern matches the whole name, or what follows one of its dots.
bool MatchesEnd(const std::string& name, const std::string& pattern) {
  return MatchesPattern(name, pattern) || MatchesPattern(name, "*." + pattern);
}

bool IsOfClassifier(const Var& state) {
  const auto is_in = [&](const char* scope) { return MatchesEnd(state.name(), Text(scope, ".*")); };
  return IsMarkedAsHead(state) || is_in("classifier") || is_in("score") || is_in("head");
}

// A product of some data with a weight that is or was a parameter.
struct LinearUse {
  static std::optional<LinearUse> At(const Editor& editor, const Node& node) {
    const Graph& graph = editor.graph();
    if (node.op.type != "matmul" || node.op.attrs.Flag("transpose_a")) return std::nullopt;
    const std::optional<StoredMatrix> matrix = StoredMatrixBehind(graph, node.inputs[1]);
    if (!matrix) return std::nullopt;
    const Var state = editor.VarOf(matrix->state), x = editor.VarOf(node.inputs[0]);
    if (x.dtype() != DType::kFloat32 ||
        !(graph.values[matrix->state].trainable || IsFrozenParameter(state)))
      return std::nullopt;
    return LinearUse{WithoutEnding(matrix->name, ".weight"), state, x,
                     node.op.attrs.Flag("transpose_b") != matrix->is_transposed};
  }

  std::string layer;
  Var state, x;
  bool has_outputs_first = true;  // Whether the state is [outputs, inputs].
};

// Adds adapters to the products that its owner chooses.
class Adapters {
 public:
  Adapters(const Builder& builder, const LoraOptions& options, bool trains)
      : builder_(builder), options_(options), trains_(trains) {
    constexpr int64_t kHighestRank = 1 << 16;
    CheckOption(builder, options.rank > 0 && options.rank <= kHighestRank, "LoRA's rank",
                options.rank, Text("1 to ", kHighestRank));
    CheckOption(builder, options.Alpha() > 0 && std::isfinite(static_cast<float>(options.Alpha())),
                "LoRA's alpha", options.Alpha(), "a positive number");
    CheckOption(builder, options.dropout >= 0 && options.dropout < 1, "LoRA's dropout",
                options.dropout, "0 or more, and below 1");
  }

  // `y` with the layer's adapter added. A and B start from the tensors, if those are given.
  Var Adapted(const LinearUse& use, const Var& y, const Tensor* first_a = nullptr,
              const Tensor* first_b = nullptr) {
    const bool is_reversed =
        layouts_.emplace(use.layer, use.has_outputs_first).first->second != use.has_outputs_first;
    int64_t inputs = use.x.dim(-1).value(), outputs = y.dim(-1).value();
    if (is_reversed) std::swap(inputs, outputs);
    const auto in_root = builder_.InRootScope();
    // This is what PyTorch's Kaiming-uniform start of a linear layer comes to.
    const double bound = 1 / std::sqrt(std::max<int64_t>(inputs, 1));
    const Var a = Declare(use.layer + kLoraAEnding, {options_.rank, inputs}, first_a,
                          UniformInit({-bound, bound}));
    const Var b =
        Declare(use.layer + kLoraBEnding, {outputs, options_.rank}, first_b, ConstantInit(0));
    SetTrainable(use.state, false);

    const auto in_scope = builder_.InScope(use.layer + ".lora");
    const MatmulOptions direction = {.transpose_b = !is_reversed};
    const Var narrow = Matmul(DroppedRows(use.x), is_reversed ? b : a, direction);
    const Var change = Matmul(narrow * options_.Scale(), is_reversed ? a : b, direction);
    return y + Reshape(change, y.shape());
  }

 private:
  Var Declare(const std::string& name, const Ints& dims, const Tensor* stored,
              const Initializer& usual) {
    if (stored != nullptr && stored->dims() != dims) {
      return builder_.Fail(Text("the adapter's '", name, "' is ", stored->dims(),
                                ", but its rank and its layer make it ", dims));
    }
    // An importer that supplies the model's weights knows nothing of these.
    Editor editor(builder_);
    const auto unsupplied = editor.SupplyState({});
    if (const Var known = builder_.Find(name)) SetTrainable(known, true);
    Var state = builder_.Parameter(name, dims, stored != nullptr ? TensorInit(*stored) : usual);
    SetTrainable(state, trains_);
    return state;
  }

  // Dropout numbers its draws by the rows of the batch, so that they do not depend on how that is
  // divided among ranks. It therefore comes before a layer has joined the leading axes.
  Var DroppedRows(const Var& x) const {
    if (options_.dropout == 0) return AsRows(x, x);
    const Vars before = builder_.InputsOf(x, "reshape");
    return AsRows(Dropout(before.empty() ? x : before[0], options_.dropout), x);
  }

  static Var AsRows(const Var& value, const Var& x) {
    return Reshape(value, {Product({x.shape().begin(), x.shape().end() - 1}), x.dim(-1)});
  }

  Builder builder_;
  const LoraOptions options_;
  const bool trains_;
  std::map<std::string, bool> layouts_;  // LinearUse::has_outputs_first, at each layer's first use.
};

// Chooses the layers that get a new adapter.
class Chooser {
 public:
  Chooser(const Builder& builder, const LoraOptions& options)
      : editor_(builder), options_(options), adapters_(builder, options, /*trains=*/true) {}

  void See(const Node& node, Vars& results) {
    if (editor_.role() != Role::kForward) return;
    const std::optional<LinearUse> use = LinearUse::At(editor_, node);
    if (const auto present = AdaptedProductAt(editor_.graph(), editor_.IdOf(results[0]));
        present && use) {
      IsTargeted(*use, node);
      Keep(*present);
      return;
    }
    if (use && (MatchesEnd(use->layer, "lm_head") || IsTable(use->state))) return;
    if (ThawClassifier(node) || !use || IsOfClassifier(use->state) || IsNew(*use)) return;
    layers_.insert(use->layer);
    if (!IsTargeted(*use, node)) return;
    adapted_.insert(use->layer);
    results[0] = adapters_.Adapted(*use, results[0]);
  }

  void Finish() {
    // Minimize may have complained first, of what only follows from the cause that is found here.
    if (adapted_.empty() &&
        absl::StrContains(editor_.builder().status().message(), "no trainable parameter"))
      editor_.SetStatus({});
    constexpr char kNote[] = "; a head, a tied table and a new layer get none";
    for (const std::string& pattern : options_.targets) {
      if (matched_.contains(pattern)) continue;
      std::set<std::string> endings;
      for (const std::string& layer : layers_) endings.insert(layer.substr(layer.rfind('.') + 1));
      editor_.builder().Fail(Text("the LoRA target '", pattern,
                                  "' matches no linear layer that can have an adapter",
                                  DidYouMean(pattern, {endings.begin(), endings.end()}), kNote));
    }
    if (adapted_.empty())
      editor_.builder().Fail(Text("the model has no linear layer for a LoRA adapter", kNote));
  }

 private:
  // Exporters often lose a weight's name, so that of its ONNX node serves too.
  bool IsTargeted(const LinearUse& use, const Node& node) {
    const std::string scope = WithoutEnding(WithoutEnding(node.op.scope, ".MatMul"), ".Gemm");
    bool is_targeted = options_.targets.empty();
    for (const std::string& pattern : options_.targets) {
      if (!MatchesEnd(use.layer, pattern) && !MatchesEnd(use.layer + ".weight", pattern) &&
          !MatchesEnd(scope, pattern))
        continue;
      matched_.insert(pattern);
      is_targeted = true;
    }
    return is_targeted;
  }

  // An export records one rank and one alpha for all of its layers.
  void Keep(const AdaptedProduct& present) {
    adapted_.insert(WithoutEnding(present.a, kLoraAEnding));
    follows_frozen_ = true;
    if (present.rank == options_.rank && present.scale == static_cast<float>(options_.Scale()))
      return;
    editor_.builder().Fail(
        Text("the model has an adapter already, of rank ", present.rank, " and alpha ",
             present.scale * static_cast<float>(present.rank),
             "; ask for those or for no LoRA to go on training it, or merge it"));
  }

  // Lets a classifier's weight or bias train, if the node reads one.
  bool ThawClassifier(const Node& node) const {
    bool thaws = false;
    for (const int id : node.inputs) {
      const Var input = editor_.VarOf(id);
      if (input.dtype() != DType::kFloat32 || !IsFrozenParameter(input) || !IsOfClassifier(input) ||
          node.op.type == "gather")
        continue;
      SetTrainable(input, true);
      thaws = true;
    }
    return thaws;
  }

  // Once pretrained layers have been frozen, one that is not has nothing yet to adapt.
  bool IsNew(const LinearUse& use) {
    if (adapted_.contains(use.layer)) return false;
    if (!IsFrozenParameter(use.state)) return follows_frozen_;
    follows_frozen_ = true;
    return false;
  }

  bool IsTable(const Var& state) {
    const Graph& graph = editor_.graph();
    for (; nodes_searched_ < graph.nodes.size(); ++nodes_searched_) {
      const Node& node = graph.nodes[nodes_searched_];
      if (node.op.type != "gather" && node.op.type != "sparse_lookup") continue;
      if (const auto table = StoredMatrixBehind(graph, node.inputs[0]))
        tables_.insert(table->state);
    }
    return tables_.contains(editor_.IdOf(state));
  }

  Editor editor_;
  const LoraOptions options_;
  Adapters adapters_;
  std::set<std::string> layers_;   // Those that could have an adapter,
  std::set<std::string> adapted_;  // and those that have.
  std::set<std::string> matched_;  // The targets that have matched a layer.
  bool follows_frozen_ = false;
  std::set<int> tables_;  // The states that are looked up by the nodes searched so far.
  size_t nodes_searched_ = 0;
};

}  // namespace

Builder::Guard Lora(const Builder& builder, const LoraOptions& options) {
  const auto chooser = std::make_shared<Chooser>(builder, options);
  const std::shared_ptr<Builder::Guard> amending(
      new Builder::Guard(Amend(builder, std::bind_front(&Chooser::See, chooser))));
  return Builder::Guard([chooser, amending] { chooser->Finish(); });
}

Builder::Guard StoredLora(const Builder& builder, const LoraOptions& options, TensorMap weights,
                          bool trains) {
  const Editor editor(builder);
  const auto stored = std::make_shared<TensorMap>();
  const std::string prefix = editor.scope().empty() ? "" : editor.scope() + ".";
  for (auto& [name, weight] : weights) (*stored)[prefix + name] = std::move(weight);
  const auto adapters = std::make_shared<Adapters>(builder, options, trains);
  return Amend(builder, [editor, stored, adapters](const Node& node, Vars& results) {
    if (editor.role() != Role::kForward) return;
    const std::optional<LinearUse> use = LinearUse::At(editor, node);
    if (!use) return;
    const auto a = stored->find(use->layer + kLoraAEnding);
    const auto b = stored->find(use->layer + kLoraBEnding);
    if (a != stored->end() && b != stored->end())
      results[0] = adapters->Adapted(*use, results[0], &a->second, &b->second);
  });
}

bool IsLoraWeight(const std::string& name) {
  return name.ends_with(kLoraAEnding) || name.ends_with(kLoraBEnding);
}

std::optional<AdaptedProduct> AdaptedProductAt(const Graph& graph, int value) {
  const auto operand = [&](const Node* node, int index, const char* type) {
    return node == nullptr ? nullptr : graph.ProducerOf(node->inputs[index], type);
  };
  const Node* sum = value < 0 ? nullptr : graph.ProducerOf(value);
  if (sum == nullptr || sum->op.type != "add" || operand(sum, 0, "matmul") == nullptr)
    return std::nullopt;
  const Node* reshape = operand(sum, 1, "reshape");
  const Node* second = reshape ? operand(reshape, 0, "matmul") : operand(sum, 1, "matmul");
  const Node* scaled = operand(second, 0, "mul");
  const Node *first = operand(scaled, 0, "matmul"), *scale = operand(scaled, 1, "constant");
  if (first == nullptr || scale == nullptr) return std::nullopt;

  const bool is_reversed = !first->op.attrs.Flag("transpose_b");
  const Value& a = graph.values[(is_reversed ? second : first)->inputs[1]];
  const Value& b = graph.values[(is_reversed ? first : second)->inputs[1]];
  if (a.kind != VarKind::kState || b.kind != VarKind::kState || a.type.shape.size() != 2 ||
      !a.name.ends_with(kLoraAEnding) || !b.name.ends_with(kLoraBEnding))
    return std::nullopt;
  return AdaptedProduct{.product = graph.Unaliased(sum->inputs[0]),
                        .a = a.name,
                        .b = b.name,
                        .is_reversed = is_reversed,
                        .rank = a.type.shape[0].value(),
                        .scale = static_cast<float>(scale->op.attrs.TensorOf("value").At(0))};
}

}  // namespace scull
