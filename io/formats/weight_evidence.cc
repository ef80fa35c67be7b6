#include "scull/io/formats/weight_evidence.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "scull/io/formats/weight_traits.h"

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

// When the exporter works out an op on a parameter ahead of time, the op and the parameter leave
// the file, and the result is a tensor with no record. These are the modules that may hold one.
std::set<std::string> ModulesWithFoldedParameters(const Net& net) {
  std::set<std::string> modules = {""}, taken;
  ForEachNode(net, [&](const NetNode& node) {
    if (!node.torch_call) return;
    modules.insert(node.torch_call->module);
    taken.insert(node.torch_call->parameters.begin(), node.torch_call->parameters.end());
  });
  std::set<std::string> folded;
  for (const std::string& name : net.torch.parameters) {
    if (!net.weights.contains(name) && !taken.contains(name))
      folded.insert(NearestIn(modules, ParentOf(name)).value_or(""));
  }
  return folded;
}

// For the exporter that lists the model's parameters and buffers.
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
bool IsAttributePath(const std::string& name) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '_' || letter == '.';
  };
  return absl::ascii_isalpha(name[0]) && std::ranges::all_of(name, is_plain);
}

// Such as "bn.running_mean" and "rotary.inv_freq". A policy's "log_std" is learned.
bool IsNamedLikeBuffer(const std::string& path) {
  const std::string attribute = path.substr(path.rfind('.') + 1);
  const std::string last_word = attribute.substr(attribute.rfind('_') + 1);
  const std::set<std::string> words = {"mean", "std", "var", "freq", "mask", "eps"};
  // BART and its kin in transformers add a buffer of zeros to their scores.
  if (attribute == "final_logits_bias") return true;
  return words.contains(last_word) && !attribute.starts_with("log");
}

// TorchScript's exporter stores parameters and saved buffers as initializers, under their own
// names, and all else as Constant nodes.
void ReadTrace(const Net& net, EvidenceMap& evidence) {
  // A frozen module has its parameters in Constant nodes too.
  const bool has_initializers = std::ranges::any_of(net.weights, [](const auto& entry) {
    return IsFloatWeight(entry.second) && !entry.second.was_node;
  });
  if (!has_initializers) return;
  const bool is_as_traced = IsAsTraced(net);
  for (const auto& [name, weight] : net.weights) {
    if (weight.was_node) {
      evidence[name] = Evidence::kFixed;
    } else if (IsAttributePath(name) && (is_as_traced || !ParentOf(name).empty())) {
      evidence[name] = IsNamedLikeBuffer(name) ? Evidence::kFixed : Evidence::kAttribute;
    }
  }
}

// Such a table is often a parameter that needs no gradient, which no exporter records.
void FindSinusoids(const Net& net, EvidenceMap& evidence) {
  std::map<Ints, Strings> by_shape;
  for (const auto& [name, weight] : net.weights) {
    if (weight.initializer || !IsFloatWeight(weight) || weight.value.rank() < 2 ||
        IsUniform(weight))
      continue;
    if (IsSinusoidTable(weight.value)) evidence[name] = Evidence::kFixed;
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

bool IsAsTraced(const Net& net) {
  return net.torch.is_traced &&
         std::ranges::any_of(net.weights, [](const auto& entry) { return entry.second.was_node; });
}

}  // namespace scull
