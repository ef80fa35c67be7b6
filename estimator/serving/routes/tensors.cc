// The routes of the Open Inference Protocol that describe a model's tensors and run it on some.
#include "absl/strings/numbers.h"
#include "scull/estimator/serving/routes/routes.h"
#include "scull/estimator/serving/routes/tensor_formats.h"

namespace scull::serving {
namespace {

// Its value is the length of the JSON that starts a body. The rest is the tensors' bytes.
constexpr char kJsonLengthHeader[] = "inference-header-content-length";
// The longest axis, other than the rows, whose size a request may choose.
constexpr int64_t kLongestFreeAxis = int64_t{1} << 20;

struct WantedOutput {
  std::string name;
  bool is_binary = false;
};

absl::StatusOr<Ints> ReadShape(const Json& list) {
  Ints dims;
  for (const Json& size : list) {
    if (!size.is_number_integer() || size.get<int64_t>() < 0 || list.size() > 16)
      return InvalidArgument("its shape is ", Quoted(Dump(list)), ", expected a list of sizes");
    dims.push_back(size.get<int64_t>());
  }
  return dims;
}

// A tensor with no elements takes no bytes, so the limit on a body does not bound its sizes.
absl::Status CheckFreeSizes(const Ints& dims, const Type& type, const ServerLimits& limits) {
  for (size_t axis = 0; axis < std::min(dims.size(), type.shape.size()); ++axis) {
    const int64_t most = axis == 0 ? limits.rows : kLongestFreeAxis;
    if (type.shape[axis].is_constant() || dims[axis] <= most) continue;
    return absl::ResourceExhaustedError(Text("it has ", dims[axis],
                                             axis == 0 ? " rows" : " positions",
                                             ", and the server's limit is ", most));
  }
  return {};
}

// Takes the tensor's bytes, if it has any, from the front of `binary`.
absl::StatusOr<Tensor> ReadInput(Members& input, const Type& type, const ServerLimits& limits,
                                 std::string_view& binary) {
  Members parameters(input.Object("parameters"), "parameters");
  parameters.RefuseUnless("shared_memory_region");
  const std::optional<int64_t> bytes = parameters.Integer("binary_data_size");
  const std::string datatype = input.String("datatype").value_or("");
  const Json& shape = input.List("shape");
  const Json* data = input.Any("data");
  SCULL_RETURN_IF_ERROR(input.status());
  SCULL_RETURN_IF_ERROR(parameters.status());
  SCULL_ASSIGN_OR_RETURN(const DType dtype, ParseProtocolName(datatype));
  SCULL_ASSIGN_OR_RETURN(const Ints dims, ReadShape(shape));
  SCULL_RETURN_IF_ERROR(CheckFreeSizes(dims, type, limits));
  if (bytes.has_value() == (data != nullptr))
    return InvalidArgument("it needs either 'data' or a binary_data_size");
  if (data != nullptr) return TensorOfJson(dtype, dims, *data);
  if (*bytes < 0 || *bytes > std::ssize(binary))
    return InvalidArgument("its binary_data_size is ", *bytes, ", but ", binary.size(),
                           " bytes follow the JSON and the earlier inputs");
  const std::string_view own = binary.substr(0, *bytes);
  binary.remove_prefix(own.size());
  return TensorOfBytes(dtype, dims, own);
}

absl::StatusOr<TensorMap> ReadInputs(const Json& list, const SignatureTypes& types,
                                     const ServerLimits& limits, std::string_view binary) {
  TensorMap inputs;
  for (const Json& entry : list) {
    Members input(entry);
    const std::string name = input.String("name").value_or("");
    SCULL_RETURN_IF_ERROR(WithContext(input.status(), "inputs"));
    const auto type = types.inputs.find(name);
    if (type == types.inputs.end())
      return InvalidArgument("the model has no input ", Quoted(name), "; it has ",
                             NameList(NamesOf(types.inputs)));
    if (inputs.contains(name)) return InvalidArgument("the input '", name, "' is given twice");
    const absl::StatusOr<Tensor> tensor = ReadInput(input, type->second, limits, binary);
    if (!tensor.ok()) return WithContext(tensor.status(), Text("input '", name, "'"));
    inputs[name] = *tensor;
  }
  if (!binary.empty())
    return InvalidArgument(binary.size(), " bytes of the body belong to no input");
  for (const auto& [name, type] : types.inputs) {
    if (!inputs.contains(name))
      return InvalidArgument("the request lacks the input '", name, "', ", type);
  }
  return inputs;
}

absl::StatusOr<std::vector<WantedOutput>> ReadOutputs(const Json& list, const SignatureTypes& types,
                                                      bool are_binary) {
  std::vector<WantedOutput> wanted;
  if (list.empty()) {
    for (const auto& [name, type] : types.outputs) wanted.push_back({name, are_binary});
  }
  for (const Json& entry : list) {
    Members output(entry, "outputs");
    const std::string name = output.String("name").value_or("");
    Members parameters(output.Object("parameters"), "outputs");
    parameters.RefuseUnless("classification", {0});
    parameters.RefuseUnless("shared_memory_region");
    const bool is_binary = parameters.Flag("binary_data").value_or(are_binary);
    SCULL_RETURN_IF_ERROR(output.status());
    SCULL_RETURN_IF_ERROR(parameters.status());
    if (!types.outputs.contains(name))
      return InvalidArgument("the model has no output ", Quoted(name), "; it has ",
                             NameList(NamesOf(types.outputs)));
    if (std::ranges::count(wanted, name, &WantedOutput::name) > 0)
      return InvalidArgument("the output '", name, "' is asked for twice");
    wanted.push_back({name, is_binary});
  }
  return wanted;
}

// `opening` is the JSON object's start, up to its list of outputs.
HttpResponse WriteOutputs(std::string opening, const std::vector<WantedOutput>& wanted,
                          const TensorMap& outputs) {
  HttpResponse response{.body = std::move(opening)};
  std::string binary;
  for (const auto& [name, is_binary] : wanted) {
    const Tensor& tensor = outputs.at(name);
    response.body +=
        Text(name == wanted[0].name ? "" : ",", R"({"name":)", JsonString(name), R"(,"datatype":")",
             ProtocolName(tensor.dtype()), R"(","shape":)", tensor.dims());
    if (is_binary) {
      response.body += Text(R"(,"parameters":{"binary_data_size":)", tensor.byte_size(), "}}");
      binary.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    } else {
      response.body += Text(R"(,"data":)", JsonElements(tensor, 0, tensor.size()), "}");
    }
  }
  response.body += "]}";
  if (std::ranges::none_of(wanted, &WantedOutput::is_binary)) return response;
  response.content_type = "application/octet-stream";
  response.headers.emplace_back("Inference-Header-Content-Length", Text(response.body.size()));
  response.body += binary;
  return response;
}

// A model that writes text has none.
absl::StatusOr<SignatureTypes> TypesOf(const Version& version) {
  return version.predictor ? version.predictor->Types() : SignatureTypes();
}

Ints SizesOf(const Type& type) {
  Ints sizes;
  for (const Dim& size : type.shape) sizes.push_back(size.is_constant() ? size.value() : -1);
  return sizes;
}

}  // namespace

absl::Status InferTensors(Call& call) {
  SCULL_ASSIGN_OR_RETURN(const Predictor* predictor, call.predictor());
  const std::string_view body = call.request().body;
  size_t json_bytes = body.size();
  if (const std::string length(call.request().Header(kJsonLengthHeader));
      !length.empty() && (!absl::SimpleAtoi(length, &json_bytes) || json_bytes > body.size())) {
    return InvalidArgument("Inference-Header-Content-Length is ", Quoted(length),
                           ", but the body has ", body.size(), " bytes");
  }
  SCULL_ASSIGN_OR_RETURN(const Json json, ParseObject(body.substr(0, json_bytes)));
  Members request(json);
  const std::optional<std::string> id = request.String("id");
  const Json& listed_inputs = request.List("inputs");
  const Json& listed_outputs = request.List("outputs");
  request.Any("model_name");
  request.Any("model_version");
  Members parameters(request.Object("parameters"), "parameters");
  const std::string signature = parameters.String("signature").value_or("");
  const bool are_binary = parameters.Flag("binary_data_output").value_or(false);
  parameters.RefuseUnless("sequence_id", {0, ""});
  SCULL_RETURN_IF_ERROR(request.Finish());
  SCULL_RETURN_IF_ERROR(parameters.status());
  if (!signature.empty() && std::ranges::count(predictor->signatures(), signature) == 0)
    return InvalidArgument("the model has no signature ", Quoted(signature), "; it has ",
                           NameList(predictor->signatures()));

  SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, predictor->Types(signature));
  SCULL_ASSIGN_OR_RETURN(TensorMap inputs,
                         ReadInputs(listed_inputs, types, call.limits(), body.substr(json_bytes)));
  SCULL_ASSIGN_OR_RETURN(const std::vector<WantedOutput> wanted,
                         ReadOutputs(listed_outputs, types, are_binary));
  const std::string opening =
      Text(R"({"model_name":")", call.model_name(), R"(","model_version":")", call.version().number,
           "\",", id ? Text(R"("id":)", JsonString(*id), ",") : "", R"("outputs":[)");
  return call.Predict(signature, std::move(inputs), [opening, wanted](const TensorMap& outputs) {
    return WriteOutputs(opening, wanted, outputs);
  });
}

absl::StatusOr<HttpResponse> DescribeTensors(const std::string& name, const Version& version) {
  SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, TypesOf(version));
  const auto listed = [](const std::map<std::string, Type>& tensors) {
    Json list = Json::array();
    for (const auto& [tensor, type] : tensors)
      list.push_back(
          {{"name", tensor}, {"datatype", ProtocolName(type.dtype)}, {"shape", SizesOf(type)}});
    return list;
  };
  return JsonResponse({{"name", name},
                       {"versions", {Text(version.number)}},
                       {"platform", "scull"},
                       {"inputs", listed(types.inputs)},
                       {"outputs", listed(types.outputs)}});
}

absl::StatusOr<HttpResponse> DescribeTensorsAsConfig(const std::string& name,
                                                     const Version& version) {
  SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, TypesOf(version));
  const auto listed = [](const std::map<std::string, Type>& tensors) {
    Json list = Json::array();
    for (const auto& [tensor, type] : tensors)
      list.push_back({{"name", tensor},
                      {"data_type", "TYPE_" + ProtocolName(type.dtype)},
                      {"dims", SizesOf(type)}});
    return list;
  };
  // With a max_batch_size of 0, "dims" are the whole shape.
  return JsonResponse({{"name", name},
                       {"platform", "scull"},
                       {"max_batch_size", 0},
                       {"input", listed(types.inputs)},
                       {"output", listed(types.outputs)}});
}

}  // namespace scull::serving
