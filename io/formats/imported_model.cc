#include "scull/io/formats/imported_model.h"

#include <algorithm>
#include <mutex>

#include "nlohmann/json.hpp"
#include "scull/io/formats/free_batch.h"
#include "scull/io/formats/readers.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

using TypeMap = std::map<std::string, Type>;

constexpr char kFreedSymbol[] = "batch";

void NoteMissingBatchNorm(Net& net) {
  const auto count = [&](const char* type) {
    return std::ranges::count(net.nodes, type, &NetNode::type);
  };
  constexpr int kFewestWithNorm = 8;
  if (count("Conv") < kFewestWithNorm || count("BatchNormalization") > 0) return;
  net.notes.emplace_back(
      "there is no batch norm; if the exporter folded it into the convolutions, the model trains "
      "as "
      "it is, best at a low learning rate");
}

// Data may lack, or add, axes of size 1, and images may have another size than the file's.
Var Conformed(const Var& given, const NetInput& input) {
  Builder builder = given.builder();
  const bool converts = IsFloat(input.dtype) || !IsFloat(given.dtype());
  const auto misfit = [&] {
    return builder.Fail(Text("the model's input '", input.name, "' is ", input.dtype,
                             input.shape ? ToString(*input.shape) : "", ", but it is given ",
                             given.type()));
  };
  if (!converts) return misfit();
  Var x = Cast(given, input.dtype);
  if (!input.shape) return x;
  const Shape& shape = *input.shape;
  if (x.rank() != std::ssize(shape)) {
    if (x.rank() == 0 || shape.empty()) return misfit();
    const Shape row(shape.begin() + 1, shape.end());
    if (x.rank() + 1 == std::ssize(shape) &&
        (shape[1] == 1 || (x.rank() == 3 && !shape[1].is_constant()))) {
      x = Unsqueeze(x, 1);
    } else if (std::min(x.rank(), static_cast<int>(shape.size())) <= 2 &&
               Product(row) == Product({x.shape().begin() + 1, x.shape().end()})) {
      Shape sizes = shape;
      sizes[0] = x.dim(0);
      x = Reshape(x, sizes);
    } else {
      return misfit();
    }
  }
  for (int axis = 1; axis < x.rank(); ++axis) {
    const bool is_spatial = x.rank() > 3 && axis > 1;
    if (!shape[axis].is_constant() || x.dim(axis) == shape[axis]) continue;
    if (x.dim(axis).is_constant() && !is_spatial) return misfit();
    if (!x.dim(axis).is_constant()) x = NodeUse::WithSize(x, axis, shape[axis]);
  }
  return x;
}

// Gives every op and value from those counts on the real size in place of a stand-in symbol.
void SubstituteFrom(Graph& graph, size_t nodes, size_t values, const SymbolValues& sizes) {
  for (; nodes < graph.nodes.size(); ++nodes)
    graph.nodes[nodes].op.attrs = Substitute(graph.nodes[nodes].op.attrs, sizes);
  for (; values < graph.values.size(); ++values)
    graph.values[values].type.shape = Substitute(graph.values[values].type.shape, sizes);
}

// The class names that Scull's own export stores; other metadata may not be the text that ModelInfo
// takes.
ModelInfo InfoOf(const std::map<std::string, std::string>& metadata) {
  ModelInfo info;
  const auto found = metadata.find("scull.class_names");
  if (found == metadata.end()) return info;
  for (const nlohmann::json& name : nlohmann::json::parse(found->second, nullptr, false)) {
    if (name.is_string()) info.class_names.push_back(name);
  }
  return info;
}

std::string PortList(const Strings& names) {
  std::string text;
  for (const std::string& name : names) text += Text(name, "\t", name, "\n");
  return text;
}

}  // namespace

struct ImportedModel::Impl {
  const NetInput* FindInput(const std::string& name) const {
    const auto found = std::ranges::find(model.net.inputs, name, &NetInput::name);
    return found == model.net.inputs.end() ? nullptr : &*found;
  }

  // The first size, if the file fixes it.
  std::optional<Dim> FixedBatchOf(const std::string& name) const {
    const std::optional<Shape>& shape = FindInput(name)->shape;
    if (!shape || shape->empty() || !shape->front().is_constant() || shape->front() == 0)
      return std::nullopt;
    return shape->front();
  }

  absl::Status CheckFree(const VarMap& inputs, const SymbolValues& file_batch,
                         const Strings& wanted) {
    TypeMap types;
    std::string key;
    for (const auto& [name, input] : inputs) key += Text(name, types[name] = input.type());
    for (const std::string& name : wanted) key += Text(" ", name);
    const std::lock_guard lock(mutex);
    if (!checked.contains(key)) checked[key] = CheckBatchIsFree(model, types, file_batch, wanted);
    if (checked[key].ok())
      notes.insert(Text("the file fixes the batch size at ", file_batch.begin()->second,
                        "; it is freed, and checked row by row"));
    return checked[key];
  }

  absl::StatusOr<VarMap> Translate(Builder builder, VarMap inputs, const Strings& wanted,
                                   const TensorMap& example) {
    Graph& graph = Draft::Of(builder).graph;
    const size_t node_count = graph.nodes.size(), value_count = graph.values.size();
    TranslationOptions options{.example = example};
    SymbolValues stand_in;
    for (auto& [name, input] : inputs) {
      const std::optional<Dim> rows = FixedBatchOf(name);
      if (!rows || input.dim(0) == *rows) continue;
      std::string symbol = input.dim(0).symbol();
      if (symbol.empty()) {
        symbol = "imported_batch";
        stand_in.emplace(symbol, input.dim(0));
        input = NodeUse::WithSize(input, 0, symbol.c_str());
      }
      if (options.file_batch.empty()) options.file_batch[symbol] = *rows;
    }
    if (!options.file_batch.empty())
      SCULL_RETURN_IF_ERROR(CheckFree(inputs, options.file_batch, wanted));
    Translation translation(model, builder, std::move(options));
    SCULL_ASSIGN_OR_RETURN(VarMap values, translation.Run(inputs, wanted));
    if (!stand_in.empty()) SubstituteFrom(graph, node_count, value_count, stand_in);
    const std::lock_guard lock(mutex);
    notes.insert(translation.notes().begin(), translation.notes().end());
    return values;
  }

  absl::StatusOr<InferenceModel> ForInference(const TypeMap& types, const TensorMap& example) {
    Builder builder(StandardOps());
    const auto at = builder.At(path);
    VarMap inputs;
    Strings input_names;
    for (const NetInput& input : model.net.inputs) {
      const Type& type = types.at(input_names.emplace_back(input.name));
      inputs[input.name] = Conformed(builder.Input(input.name, type.dtype, type.shape), input);
    }
    SCULL_RETURN_IF_ERROR(builder.status());
    SCULL_ASSIGN_OR_RETURN(const VarMap outputs,
                           Translate(builder, inputs, model.net.outputs, example));
    Signature signature{kDefaultSignature};
    for (const auto& [name, value] : outputs) signature.outputs.emplace_back(name, value.name());
    SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
    SCULL_ASSIGN_OR_RETURN(const Scope state, FirstState(model, programs));
    InferenceModel whole{.info = InfoOf(model.net.metadata)};
    SCULL_ASSIGN_OR_RETURN(whole.program, WithSignatures(programs.main, {signature}));
    SCULL_ASSIGN_OR_RETURN(whole.weights, state.GetAll());
    whole.info.metadata[kImportedInputsKey] = PortList(input_names);
    whole.info.metadata[kImportedOutputsKey] = PortList(model.net.outputs);
    return PrepareForInference(whole);
  }

  // With the example's shapes, but with any number of rows if the net allows that.
  absl::StatusOr<InferenceModel> FittedTo(const TypeMap& types, const TensorMap& example) {
    TypeMap any_rows = types;
    const Shape first = types.at(model.net.inputs[0].name).shape;
    for (auto& [name, type] : any_rows) {
      if (!first.empty() && !type.shape.empty() && type.shape[0] == first[0])
        type.shape[0] = kFreedSymbol;
    }
    absl::StatusOr<InferenceModel> general = ForInference(any_rows, example);
    return general.ok() || first.empty() || first[0] == 0 ? general : ForInference(types, example);
  }

  std::string path, format;
  SettledNet model;
  std::mutex mutex;  // Guards the rest.
  std::map<std::string, absl::Status> checked;
  std::set<std::string> notes;
};

absl::StatusOr<ImportedModel> ImportedModel::Load(const std::string& path,
                                                  const ImportOptions& options, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path, kMaxNetBytes, files));
  const auto impl = std::make_shared<Impl>();
  impl->path = path;
  const bool caffe2 = LooksLikeCaffe2(bytes), caffe = !caffe2 && LooksLikeCaffe(bytes);
  impl->format = caffe2 ? "Caffe2" : caffe ? "Caffe" : "ONNX";
  const auto read = [&]() -> absl::Status {
    const auto reader = caffe2 ? ReadCaffe2 : caffe ? ReadCaffe : ReadOnnx;
    SCULL_ASSIGN_OR_RETURN(Net net, reader({path, std::move(bytes), options.weights, files}));
    if (net.outputs.empty()) return InvalidArgument("the model has no output");
    SCULL_RETURN_IF_ERROR(CheckSupported(net));
    SCULL_RETURN_IF_ERROR(SortNodes(net));
    NoteMissingBatchNorm(net);
    SCULL_ASSIGN_OR_RETURN(impl->model, SettleWeights(std::move(net), options));
    return {};
  };
  SCULL_RETURN_IF_ERROR(WithContext(read(), path));
  return ImportedModel(impl);
}

std::vector<std::string> ImportedModel::inputs() const {
  Strings names;
  for (const NetInput& input : impl_->model.net.inputs) names.push_back(input.name);
  return names;
}

const std::vector<std::string>& ImportedModel::outputs() const { return impl_->model.net.outputs; }

std::optional<Type> ImportedModel::InputType(const std::string& input) const {
  const NetInput* found = impl_->FindInput(input);
  if (found == nullptr || !found->shape) return std::nullopt;
  return Type{found->dtype, *found->shape};
}

absl::StatusOr<Strings> ImportedModel::InputsFor(const Strings& values) const {
  const Net& net = impl_->model.net;
  const Needs needs = NeedsOf(net, values);
  Strings names = inputs();
  for (const std::string& name : needs.outside) {
    if (impl_->FindInput(name) != nullptr || net.weights.contains(name)) continue;
    for (const NetNode& node : net.nodes)
      std::ranges::copy(node.outputs, std::back_inserter(names));
    return InvalidArgument("the model has no tensor '", name, "'", DidYouMean(name, names));
  }
  std::erase_if(names, [&](const std::string& name) { return !needs.outside.contains(name); });
  return names;
}

absl::StatusOr<std::string> ImportedModel::HeadInput() const {
  const SettledNet& model = impl_->model;
  const Needs needs = NeedsOf(model.net, {outputs()[0]});
  for (auto node = needs.nodes.rbegin(); node != needs.nodes.rend(); ++node) {
    const auto found = model.layer_inputs.find((*node)->outputs[0]);
    if (found != model.layer_inputs.end()) return found->second;
  }
  return InvalidArgument("no layer with weights leads to the output '", outputs()[0], "'");
}

std::string ImportedModel::FinalActivation() const {
  const Needs needs = NeedsOf(impl_->model.net, {outputs()[0]});
  const std::set<std::string> views = {"Identity", "Reshape", "Flatten", "Squeeze", "Cast"};
  const std::map<std::string, std::string> ops = {
      {"Softmax", "softmax"}, {"LogSoftmax", "log_softmax"}, {"Sigmoid", "sigmoid"}};
  std::string value = outputs()[0];
  for (auto node = needs.nodes.rbegin(); node != needs.nodes.rend(); ++node) {
    if ((*node)->outputs[0] != value) continue;
    if (ops.contains((*node)->type)) return ops.at((*node)->type);
    if (views.contains((*node)->type)) value = (*node)->inputs[0];
  }
  return "";
}

VarMap ImportedModel::Build(const VarMap& inputs, const Strings& values) const {
  const Strings& wanted = values.empty() ? outputs() : values;
  Builder builder = (inputs.empty() ? Var() : inputs.begin()->second).builder();
  const auto build = [&]() -> absl::StatusOr<VarMap> {
    SCULL_RETURN_IF_ERROR(builder.status());
    SCULL_ASSIGN_OR_RETURN(const Strings needed, InputsFor(wanted));
    for (const auto& [name, given] : inputs) {
      if (impl_->FindInput(name) == nullptr)
        return InvalidArgument("the model has no input '", name, "'",
                               DidYouMean(name, this->inputs()));
    }
    VarMap conformed;
    for (const std::string& name : needed) {
      if (!inputs.contains(name))
        return InvalidArgument("the model's input '", name, "' is not given");
      conformed[name] = Conformed(inputs.at(name), *impl_->FindInput(name));
    }
    SCULL_RETURN_IF_ERROR(builder.status());
    return impl_->Translate(builder, conformed, wanted, {});
  };
  absl::StatusOr<VarMap> built = build();
  if (built.ok()) return *std::move(built);
  VarMap poisoned;
  for (const std::string& name : wanted) poisoned[name] = builder.Fail(built.status());
  return poisoned;
}

Var ImportedModel::operator()(const Arg& input, const std::string& value) const {
  const std::string& name = value.empty() ? outputs()[0] : value;
  const absl::StatusOr<Strings> needed = InputsFor({name});
  if (!needed.ok()) return input.builder().Fail(needed.status());
  if (needed->size() != 1)
    return input.builder().Fail(Text("'", name, "' needs ", needed->size(), " inputs; call Build"));
  return Build({{needed->front(), input}}, {name})[name];
}

absl::StatusOr<InferenceModel> ImportedModel::ToInferenceModel(const TensorMap& example) const {
  // From the most general types to the most specific.
  TypeMap freed, declared, fitted;
  std::optional<Dim> file_batch;
  bool fits_file_batch = !example.empty(), shows_all = true;
  SymbolValues symbols;
  for (const NetInput& input : impl_->model.net.inputs) {
    const auto given = example.find(input.name);
    if (given == example.end() && !input.shape)
      return InvalidArgument(impl_->path, " gives no shape for its input '", input.name,
                             "', so it needs an example of that");
    const Shape shown = given == example.end() ? *input.shape : ToShape(given->second.dims());
    fitted[input.name] = {input.dtype, shown};
    Type& type = declared[input.name] = {input.dtype, input.shape.value_or(shown)};
    if (!input.shape && !shown.empty()) type.shape[0] = kFreedSymbol;
    shows_all &= shown.size() == type.shape.size();
    for (size_t axis = 0; shows_all && axis < shown.size(); ++axis) {
      const std::string symbol = type.shape[axis].symbol();
      shows_all = symbol.empty()
                      ? axis == 0 || type.shape[axis] == shown[axis]
                      : symbols.emplace(symbol, shown[axis]).first->second == shown[axis];
    }
    freed[input.name] = type;
    const std::optional<Dim> rows = impl_->FixedBatchOf(input.name);
    if (!file_batch) file_batch = rows;
    if (!rows || rows != file_batch) continue;
    freed[input.name].shape[0] = kFreedSymbol;
    fits_file_batch &= !shown.empty() && shown[0] == *rows;
  }
  if (!shows_all) return impl_->FittedTo(fitted, example);
  if (file_batch && !fits_file_batch) {
    absl::StatusOr<InferenceModel> model = impl_->ForInference(freed, example);
    if (model.ok() || !example.empty()) return model;
    const std::lock_guard lock(impl_->mutex);
    impl_->notes.insert(Text(model.status().message()));
  }
  absl::StatusOr<InferenceModel> model = impl_->ForInference(declared, example);
  return model.ok() || declared == fitted ? model : impl_->FittedTo(fitted, example);
}

ImportReport ImportedModel::report() const {
  ImportReport report{impl_->format, impl_->model.weights, impl_->model.net.notes};
  const std::lock_guard lock(impl_->mutex);
  report.notes.insert(report.notes.end(), impl_->notes.begin(), impl_->notes.end());
  return report;
}

Var LogitsOf(const Arg& output) {
  const Builder builder = output.builder();
  for (Var value = output; value.ok();) {
    for (const char* type : {"softmax", "log_softmax", "sigmoid"}) {
      if (const Vars logits = builder.InputsOf(value, type); !logits.empty())
        return Reshape(logits[0], output.shape());
    }
    const Vars reshaped = builder.InputsOf(value, "reshape");
    value = reshaped.empty() ? Var() : reshaped[0];
  }
  return output;
}

}  // namespace scull
