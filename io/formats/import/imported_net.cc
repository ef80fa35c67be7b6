// Loads an ImportedNet, and answers what can be asked of it without building it.
#include "scull/io/formats/import/imported_net.h"

#include <algorithm>
#include <mutex>

#include "scull/io/formats/import/readers.h"
#include "scull/io/formats/import/support.h"
#include "scull/io/formats/onnx/model_file.h"
#include "scull/io/formats/weights/weight_uses.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {
namespace {

// PyTorch names every dropout's mask. Without it the node is one op, which inference leaves out.
void DropUnreadMasks(Net& net) {
  const std::set<std::string> read = ValuesRead(net);
  for (NetNode& node : net.nodes) {
    if (node.type == "Dropout" && node.outputs.size() == 2 && !read.contains(node.outputs[1]))
      node.outputs.pop_back();
  }
}

void NoteMissingBatchNorm(Net& net) {
  const auto count = [&](const char* type) {
    return std::ranges::count(net.nodes, type, &NetNode::type);
  };
  constexpr int kFewestWithNorm = 8;
  if (count("Conv") < kFewestWithNorm || count("BatchNormalization") > 0) return;
  net.notes.emplace_back(
      "there is no batch norm; if the exporter folded it into the convolutions, the model trains "
      "as it is, best at a low learning rate");
}

// The net and the startup programs keep its weights for life, so none should stay resident. The
// reader has mapped those that it could take from the file as they lie.
void MapWeights(Net& net) {
  WeightStore store;
  for (auto& [name, weight] : net.weights) {
    if (weight.value.keeper() == nullptr) weight.value = store.Hold(weight.value);
    weight.value.Evict();
  }
}

// A pattern that freezes what is not stored means that the weights' file was forgotten.
absl::Status CheckFrozenAreStored(const SettledNet& model) {
  for (const ImportedWeight& listed : model.weights) {
    const NetWeight& weight = model.net.weights.at(listed.name);
    const bool is_frozen_by_pattern =
        listed.use == ImportedWeight::Use::kFrozen && weight.trainable.value_or(true);
    if (is_frozen_by_pattern && weight.initializer && !weight.initializer_is_final) {
      return InvalidArgument("'", listed.name, "' is frozen, but no trained values are stored for ",
                             "it; give the file that has them (model.weights), or let it train");
    }
  }
  return {};
}

}  // namespace

bool HoldsCaffeNet(const std::string& path) {
  return CaffeFamilyOf(ReadFile(path, kMaxNetBytes).value_or("")) != CaffeFamily::kNeither;
}

absl::StatusOr<std::shared_ptr<const ImportedNet>> ImportedNet::Load(const std::string& path,
                                                                     const ImportOptions& options,
                                                                     FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  if (file->size() > kMaxNetBytes)
    return InvalidArgument(path, " has ", file->size(), " bytes; the limit is ", kMaxNetBytes);
  absl::StatusOr<std::string> read_bytes = ReadWithoutLargeWeights(*file, BaseName(path));
  SCULL_RETURN_IF_ERROR(CheckUnchanged(*file, path));
  SCULL_ASSIGN_OR_RETURN(std::string bytes, std::move(read_bytes));
  const auto impl = std::make_shared<ImportedNet>();
  impl->path = path;
  impl->allow_untrained = options.allow_untrained;
  impl->format = "ONNX";
  std::function<absl::StatusOr<Net>(NetSource)> reader = [&](NetSource source) {
    return ReadOnnx(std::move(source), *file);
  };
  if (const CaffeFamily family = CaffeFamilyOf(bytes); family == CaffeFamily::kCaffe2) {
    impl->format = "Caffe2";
    reader = ReadCaffe2;
  } else if (family == CaffeFamily::kCaffe) {
    impl->format = "Caffe";
    reader = ReadCaffe;
  }
  const auto read = [&]() -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(Net net,
                           reader({path, std::move(bytes), options.weights, files, options.fed}));
    if (net.outputs.empty()) return InvalidArgument("the model has no output");
    SCULL_RETURN_IF_ERROR(CheckInputCounts(net));
    SCULL_RETURN_IF_ERROR(SortNodes(net));
    SCULL_RETURN_IF_ERROR(CheckAnyPartIsSupported(net));
    DropUnreadMasks(net);
    NoteMissingBatchNorm(net);
    SCULL_ASSIGN_OR_RETURN(impl->model, SettleWeights(std::move(net), options));
    MapWeights(impl->model.net);
    SCULL_RETURN_IF_ERROR(CheckFrozenAreStored(impl->model));
    return impl->SettleFrozenLayers(options.weight_bits);
  };
  SCULL_RETURN_IF_ERROR(WithContext(read(), path));
  return impl;
}

std::vector<std::string> ImportedNet::inputs() const { return NamesOf(model.net.inputs); }

const std::vector<std::string>& ImportedNet::outputs() const { return model.net.outputs; }

std::optional<Type> ImportedNet::InputType(const std::string& input) const {
  const NetInput* found = FindInput(input);
  if (found == nullptr || !found->shape) return std::nullopt;
  return Type{found->dtype, *found->shape};
}

absl::StatusOr<Strings> ImportedNet::InputsFor(const Strings& values) const {
  const Net& net = model.net;
  const Needs needs = NeedsOf(net, values);
  Strings names = inputs();
  for (const std::string& name : needs.outside) {
    if (FindInput(name) != nullptr || net.weights.contains(name)) continue;
    for (const NetNode& node : net.nodes)
      std::ranges::copy(node.outputs, std::back_inserter(names));
    return InvalidArgument("the model has no tensor '", name, "'", DidYouMean(name, names));
  }
  std::erase_if(names, [&](const std::string& name) { return !needs.outside.contains(name); });
  return names;
}

bool ImportedNet::UsesDefault(const std::string& input) const {
  return model.net.input_defaults.contains(input);
}

bool ImportedNet::IsPretrained() const {
  const std::vector<ImportedWeight>& weights = model.weights;
  const auto is_missing = [](const ImportedWeight& weight) { return !weight.type; };
  const auto was_learned = [](const ImportedWeight& weight) {
    return weight.type && weight.use != ImportedWeight::Use::kConstant;
  };
  return std::ranges::none_of(weights, is_missing) || std::ranges::any_of(weights, was_learned);
}

Strings ImportedNet::ParametersIn(const TensorMap& state) const {
  // An optimizer names its slots after their parameter, as in "fc.weight.velocity".
  const auto has_slot = [&](const std::string& name) {
    const auto next = state.lower_bound(name + ".");
    return next != state.end() && next->first.starts_with(name + ".") &&
           !model.net.weights.contains(next->first);
  };
  Strings names;
  for (const auto& [name, value] : state) {
    if (model.Find(name) == nullptr || model.statistics.contains(name)) {
      if (model.repeats.contains(name)) names.push_back(name);
      continue;
    }
    // A large constant is state too, but it never changes and has no slot.
    const Tensor& stored = model.net.weights.at(name).value;
    if (stored.size() <= kLargestInProgram || !(value == stored) || has_slot(name))
      names.push_back(name);
  }
  return names;
}

ImportReport ImportedNet::report() const {
  ImportReport report{format, model.weights, model.net.notes};
  report.is_stored_in_bfloat16 = model.net.is_stored_in_bfloat16;
  for (const ImportedWeight& weight : report.weights) {
    using Use = ImportedWeight::Use;
    if ((weight.use == Use::kTrainable || weight.use == Use::kFrozen) &&
        !model.statistics.contains(weight.name))
      report.parameters.push_back(weight.name);
  }
  const std::lock_guard lock(mutex);
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
  return report;
}

}  // namespace scull
