#include "scull/io/formats/weights/weight_evidence.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "scull/io/formats/weights/weight_traits.h"

namespace scull {
namespace {

using EvidenceMap = std::map<std::string, Evidence>;

// "a.b" for "a.b.c", and "", the whole model, for "a".
std::string ParentOf(const std::string& path) {
  const size_t dot = path.rfind('.');
  return dot == std::string::npos ? "" : path.substr(0, dot);
}

// The path itself or its nearest ancestor, of those in `modules`.
std::optional<std::string> NearestIn(const std::set<std::string>& modules, std::string path) {
  while (!path.empty() && !modules.contains(path)) path = ParentOf(path);
  return modules.contains(path) ? std::optional(path) : std::nullopt;
}

// The modules that may hold a tensor which the exporter made from one of the FoldedParameters.
std::set<std::string> ModulesWithFoldedParameters(const Net& net) {
  std::set<std::string> modules = {""}, folded;
  ForEachNode(net, [&](const NetNode& node) {
    if (node.torch_call) modules.insert(node.torch_call->module);
  });
  for (const std::string& name : FoldedParameters(net))
    folded.insert(NearestIn(modules, ParentOf(name)).value_or(""));
  return folded;
}

// Reads the records of the newer exporter, which lists the model's parameters and buffers.
void ReadRecords(const Net& net, EvidenceMap& evidence) {
  const std::set<std::string> folded = ModulesWithFoldedParameters(net);
  std::set<std::string> may_be_learned;
  ForEachNode(net, [&](const NetNode& node) {
    const std::optional<TorchCall>& call = node.torch_call;
    if (!call || TookLostParameter(*call, net) || NearestIn(folded, call->module))
      may_be_learned.insert(node.inputs.begin(), node.inputs.end());
  });
  for (const auto& [name, weight] : net.weights) {
    if (net.torch.parameters.contains(name)) {
      evidence[name] = Evidence::kParameter;
    } else if (net.torch.buffers.contains(name) || weight.was_node ||
               !may_be_learned.contains(name)) {
      evidence[name] = Evidence::kFixed;
    }
  }
}

// Tensors that a tool made have names such as "onnx::Add_7", "/fc/Constant_output_0" and "12".
// An attribute of a Sequential's module begins with a number, as "1.weight" does.
bool IsAttributePath(const std::string& name) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '_' || letter == '.';
  };
  return std::ranges::any_of(name, absl::ascii_isalpha) && std::ranges::all_of(name, is_plain);
}

// Whether the name is like "ortshared_1_0" or "_v_12", as optimisers call the literals that they
// store.
bool IsNumbered(const std::string& name) {
  const auto starts_number = [](char first, char second) {
    return first == '_' && absl::ascii_isdigit(second);
  };
  return std::ranges::adjacent_find(name, starts_number) != name.end();
}

// TorchScript's exporter calls values "/fc/Gemm_output_0" or "onnx::Relu_5". The newer exporter,
// whose records a tool may have removed, gives values and literals plain names such as "mul".
bool HasTorchScriptNames(const Net& net) {
  return std::ranges::any_of(net.nodes, [](const NetNode& node) {
    return std::ranges::any_of(node.outputs, [](const std::string& value) {
      return value.starts_with('/') || value.starts_with("onnx::");
    });
  });
}

// Whether each value keeps an element or shuts it out, as a factor, a condition or a term.
bool HoldsOnlySwitches(const Tensor& values) {
  return AllElements(values,
                     [](double value) { return value == 0 || value == 1 || !(value > kShutsOut); });
}

// Whether the name, with what bears it out, is that of a buffer such as "rotary.inv_freq".
bool LooksLikeBuffer(const std::string& path, const Net& net) {
  const std::string attribute = path.substr(path.rfind('.') + 1);
  const std::string last_word = attribute.substr(attribute.rfind('_') + 1);
  // BART and its kin in transformers add a buffer of zeros to their scores.
  if (attribute == "final_logits_bias" || attribute.starts_with("running_")) return true;
  if (attribute.starts_with("log")) return false;
  if (last_word == "mask") return HoldsOnlySwitches(net.weights.at(path).value);
  // A spread is a statistic if it has a mean beside it. A policy's "action_std" has none.
  if (last_word == "std" || last_word == "var")
    return net.weights.contains(path.substr(0, path.size() - last_word.size()) + "mean");
  return last_word == "mean" || last_word == "freq" || last_word == "eps";
}

// TorchScript's exporter stores parameters and saved buffers as initializers, under their own
// names, and all else as Constant nodes.
void ReadTrace(const Net& net, EvidenceMap& evidence) {
  // A frozen module has its parameters in Constant nodes too.
  const bool has_initializers = std::ranges::any_of(net.weights, [](const auto& entry) {
    return IsFloatWeight(entry.second) && !entry.second.was_node;
  });
  if (!has_initializers) return;
  for (const auto& [name, weight] : net.weights) {
    if (weight.was_node) evidence[name] = Evidence::kFixed;
  }
  for (const std::string& name : TracedAttributes(net))
    evidence[name] = LooksLikeBuffer(name, net) ? Evidence::kFixed : Evidence::kAttribute;
}

// A table of sinusoids is often a parameter that needs no gradient, which no exporter records.
void FindSinusoids(const Net& net, EvidenceMap& evidence) {
  std::map<Ints, Strings> by_shape;
  for (const auto& [name, weight] : net.weights) {
    if (weight.initializer || !IsFloatWeight(weight) || weight.value.rank() < 2 ||
        IsUniform(weight))
      continue;
    if (IsSinusoidTable(weight.value)) evidence[name] = Evidence::kFixed;
    weight.value.Evict();  // To read one column, that test has brought in every page.
    Strings& alike = by_shape[weight.value.dims()];
    for (const std::string& other : alike) {
      if (AreSinesAndCosines(weight.value, net.weights.at(other).value))
        evidence[name] = evidence[other] = Evidence::kFixed;
    }
    alike.push_back(name);
  }
}

}  // namespace

EvidenceMap GatherEvidence(const Net& net) {
  EvidenceMap evidence;
  for (const auto& [name, weight] : net.weights) evidence[name] = Evidence::kNone;
  if (!net.torch.parameters.empty()) ReadRecords(net, evidence);
  if (net.torch.is_traced) ReadTrace(net, evidence);
  FindSinusoids(net, evidence);
  return evidence;
}

bool TookLostParameter(const TorchCall& call, const Net& net) {
  return std::ranges::any_of(call.parameters,
                             [&](const std::string& name) { return !net.weights.contains(name); });
}

Strings FoldedParameters(const Net& net) {
  std::set<std::string> folded = net.torch.parameters;
  for (const auto& [name, weight] : net.weights) folded.erase(name);
  ForEachNode(net, [&](const NetNode& node) {
    if (!node.torch_call) return;
    for (const std::string& name : node.torch_call->parameters) folded.erase(name);
  });
  return {folded.begin(), folded.end()};
}

bool IsAsTraced(const Net& net) { return net.torch.is_traced && net.torch.has_constant_nodes; }

Strings TracedAttributes(const Net& net) {
  if (!net.torch.is_traced) return {};
  const bool has_traced_names = HasTorchScriptNames(net);
  Strings names;
  for (const auto& [name, weight] : net.weights) {
    if (weight.was_node || !IsFloatWeight(weight) || !IsAttributePath(name)) continue;
    // A name with no module before it may also be one that an optimiser gave to a literal.
    if (!ParentOf(name).empty() || IsAsTraced(net) || (has_traced_names && !IsNumbered(name)))
      names.push_back(name);
  }
  return names;
}

}  // namespace scull
