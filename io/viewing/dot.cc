#include "scull/io/viewing/dot.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "scull/framework/op_def.h"
#include "scull/framework/tensor.h"

namespace scull {
namespace {

constexpr size_t kMostNodes = 60, kMostTypesShown = 3;
constexpr int kDeepest = 8;

std::string Label(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    label += Text(
        label.empty() ? "" : "\\n",
        absl::StrReplaceAll(line, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", " "}}));
  }
  return Text('"', label, '"');
}

// A box for some ops, or an ellipse for a port: an input or an output of the program.
struct DrawnNode {
  std::string name;
  const char* color = "";
  bool is_port = false;
  std::vector<std::string> types;  // The types of its ops, such as "matmul".
  int64_t parameters = 0;
  std::string output;  // The type and shape of its result.
};

// The program with its scopes cut to `depth` parts.
class Drawing {
 public:
  Drawing(const Program& program, int depth) : program_(program), depth_(depth) {
    for (const VarDesc& input : program.VarsOfKind(VarKind::kInput))
      maker_[input.name] = AddPort(input.name, input);
    for (const OpDesc& op : program.ops()) AddOp(op);
    for (const Signature& signature : program.desc().signatures) {
      for (const auto& [name, var] : signature.outputs)
        Connect(var, AddPort(name, *program.FindVar(var)));
    }
  }

  size_t size() const { return nodes_.size(); }

  std::string ToText() const {
    std::string text =
        "digraph program {\n  ranksep=0.25;\n  edge [color=gray40, arrowsize=0.7];\n"
        "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10];\n";
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const DrawnNode& node = nodes_[i];
      std::vector<std::string> types = node.types;
      if (types.size() > kMostTypesShown) {
        types.resize(kMostTypesShown);
        types.emplace_back("...");
      }
      const std::string label =
          Label({node.name, absl::StrJoin(types, ", "), node.output,
                 node.parameters > 0 ? Text(node.parameters, " parameters") : ""});
      text += Text("  n", i, " [label=", label, ", fillcolor=", node.color,
                   node.is_port ? ", shape=ellipse" : "", "];\n");
    }
    for (const auto& [from, to] : edges_) text += Text("  n", from, " -> n", to, ";\n");
    return text + "}\n";
  }

 private:
  size_t AddPort(const std::string& name, const VarDesc& var) {
    nodes_.push_back({.name = name, .color = "gray92", .is_port = true, .output = Text(var.type)});
    return nodes_.size() - 1;
  }

  void Connect(const std::string& var, size_t to) {
    const auto from = maker_.find(var);
    if (from != maker_.end() && from->second != to) edges_.emplace(from->second, to);
  }

  // A gradient's op is in the scope "NAME.grad", where NAME is its forward op. It is drawn with the
  // scope of that op.
  std::string ScopeOf(const OpDesc& op) {
    if (op.role != Role::kBackward) return scope_of_[op.name] = op.scope;
    return scope_of_[op.scope.substr(0, op.scope.rfind(".grad"))];
  }

  size_t NodeOf(const OpDesc& op) {
    std::vector<std::string> parts = absl::StrSplit(ScopeOf(op), '.', absl::SkipEmpty());
    parts.resize(std::min<size_t>(parts.size(), depth_));
    std::string name = depth_ == 0 ? op.name : absl::StrJoin(parts, ".");
    if (depth_ > 0 && op.role == Role::kOptimize) name = "update";
    if (depth_ > 0 && op.role == Role::kBackward)
      name = name.empty() ? "gradient" : name + " gradient";
    // Ops outside any scope share a node only while they follow each other. Otherwise the node
    // would be both before and after the layers between them.
    const std::string key = Text(static_cast<int>(op.role), name);
    const bool is_loose = depth_ > 0 && parts.empty() && op.role != Role::kOptimize;
    if (is_loose && key != last_key_) node_of_.erase(key);
    last_key_ = key;
    const auto [entry, is_new] = node_of_.try_emplace(key, nodes_.size());
    constexpr const char* kColors[] = {"lightsteelblue1", "navajowhite", "darkseagreen2"};
    if (is_new) nodes_.push_back({name, kColors[static_cast<int>(op.role)]});
    return entry->second;
  }

  void AddOp(const OpDesc& op) {
    const auto is_drawn = [this](const std::string& var) { return maker_.contains(var); };
    if (std::ranges::none_of(op.inputs, is_drawn)) {  // It only prepares state or constants.
      for (const std::string& input : op.inputs) {
        for (const std::string& state : StateIn(input)) prepared_[op.outputs[0]].insert(state);
      }
      return;
    }
    const size_t index = NodeOf(op);
    DrawnNode& node = nodes_[index];
    const bool is_forward = op.role == Role::kForward;
    if ((is_forward || depth_ == 0) && std::ranges::count(node.types, op.type) == 0)
      node.types.push_back(op.type);
    const bool writes_state = program_.registry().Find(op.type)->writes_state();
    // A node shows its last result, but not a tensor of fixed size that follows another result: a
    // layer's last ops may only serve its running statistics.
    const Type& type = program_.FindVar(op.outputs[0])->type;
    const bool may_be_statistic =
        !node.output.empty() && IsConstant(type.shape) && !type.shape.empty();
    if (depth_ == 0 || (is_forward && !writes_state && !may_be_statistic)) node.output = Text(type);
    for (const std::string& input : op.inputs) {
      // The backward pass reads nearly every forward value, so when scopes are folded only its
      // first op gets edges from them.
      if (is_forward || depth_ == 0 || !forward_.contains(input) || !has_backward_)
        Connect(input, index);
      for (const std::string& state : StateIn(input)) {
        if (is_forward && counted_.insert(state).second)
          node.parameters += ElementCount(ToInts(program_.FindVar(state)->type.shape));
      }
    }
    has_backward_ |= !is_forward;
    for (const std::string& output : op.outputs) {
      if (!writes_state) maker_[output] = index;
      if (is_forward) forward_.insert(output);
    }
  }

  // The parameters that a value is, or is prepared from.
  std::set<std::string> StateIn(const std::string& var) {
    return program_.FindVar(var)->trainable ? std::set{var} : prepared_[var];
  }

  const Program& program_;
  const int depth_;
  std::vector<DrawnNode> nodes_;
  std::set<std::pair<size_t, size_t>> edges_;
  std::map<std::string, size_t> node_of_;  // By role and name.
  std::map<std::string, size_t> maker_;    // The node that gives each drawn variable.
  std::map<std::string, std::set<std::string>> prepared_;  // StateIn, for what is not drawn.
  std::map<std::string, std::string> scope_of_;            // By the name of a forward op.
  std::set<std::string> counted_;  // The parameters that some node has counted.
  std::set<std::string> forward_;  // The results of forward ops.
  std::string last_key_;
  bool has_backward_ = false;
};

}  // namespace

std::string ToDot(const Program& program, std::optional<int> depth) {
  int chosen = depth.value_or(kDeepest);
  while (!depth && chosen > 1 && Drawing(program, chosen).size() > kMostNodes) --chosen;
  return Drawing(program, std::max(chosen, 0)).ToText();
}

}  // namespace scull
