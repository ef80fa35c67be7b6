// OpenAI's route for embeddings.
#include <numeric>

#include "absl/strings/escaping.h"
#include "scull/estimator/serving/routes/openai_model.h"
#include "scull/estimator/serving/routes/request_rows.h"
#include "scull/estimator/serving/routes/routes.h"

namespace scull::serving {
namespace {

// The output that is a vector for each text.
absl::StatusOr<std::pair<std::string, Type>> EmbeddingOutput(const Predictor& predictor,
                                                             const std::string& model) {
  const Column* column =
      predictor.preprocessing() ? LoneColumn(*predictor.preprocessing()) : nullptr;
  if (column != nullptr && column->type != ColumnType::kImage) {
    SCULL_ASSIGN_OR_RETURN(const SignatureTypes types,
                           predictor.Types(predictor.SignatureForRawData()));
    for (const char* name : {kEmbeddingOutput, "embedding"}) {
      const auto found = types.outputs.find(name);
      if (found != types.outputs.end() && found->second.shape.size() == 2) return *found;
    }
  }
  return InvalidArgument("the model '", model, "' does not embed texts; use /v1/models/", model,
                         ":predict");
}

absl::StatusOr<std::vector<RawRow>> ReadTexts(const Json* input, const std::string& column,
                                              int64_t most_rows) {
  if (input == nullptr) return InvalidArgument("the request has no 'input'");
  if (input->is_array() && std::ssize(*input) > most_rows)
    return absl::ResourceExhaustedError(Text("there are over ", most_rows, " texts"));
  std::vector<RawRow> rows;
  for (const Json& text : *input) {  // A value that is no list is its own only item.
    if (!text.is_string() || input->is_object()) {
      return InvalidArgument(
          "'input' must be a text or a list of texts; the ids of another model's tokens cannot be "
          "read");
    }
    rows.push_back({{column, text.get<std::string>()}});
  }
  return rows;
}

int64_t TokensIn(const TensorMap& inputs) {
  const auto mask = inputs.find(kAttentionMaskField);
  if (mask == inputs.end()) return 0;
  const std::span<const int64_t> flags = mask->second.data<int64_t>();
  return std::accumulate(flags.begin(), flags.end(), int64_t{0});
}

absl::StatusOr<std::string> ListOfVectors(const Tensor& output, bool as_base64) {
  SCULL_ASSIGN_OR_RETURN(const Tensor vectors, output.Cast(DType::kFloat32));
  const int64_t width = vectors.dims()[1];
  std::string text = "[";
  for (int64_t row = 0; row < vectors.dims()[0]; ++row) {
    const std::span<const float> values = vectors.data<float>().subspan(row * width, width);
    const absl::string_view bytes(reinterpret_cast<const char*>(values.data()),
                                  values.size_bytes());
    text += Text(row == 0 ? "" : ",", R"({"object":"embedding","index":)", row, R"(,"embedding":)",
                 as_base64 ? JsonString(absl::Base64Escape(bytes))
                           : JsonElements(vectors, row * width, (row + 1) * width),
                 "}");
  }
  return text + "]";
}

}  // namespace

absl::Status Embed(Call& call) {
  SCULL_ASSIGN_OR_RETURN(const Json json, ParseObject(call.request().body));
  Members request(json);
  SCULL_RETURN_IF_ERROR(AdmitToNamedModel(request, call));
  SCULL_ASSIGN_OR_RETURN(const Predictor* predictor, call.predictor());
  SCULL_ASSIGN_OR_RETURN(const auto output, EmbeddingOutput(*predictor, call.model_name()));
  const Json* input = request.Any("input");
  const std::string format = request.String("encoding_format").value_or("float");
  request.RefuseUnless("dimensions", {output.second.shape[1].value()});
  SCULL_RETURN_IF_ERROR(request.Finish());
  if (format != "float" && format != "base64")
    return InvalidArgument("'encoding_format' is ", Quoted(format), ", expected float or base64");

  const std::string& column = LoneColumn(*predictor->preprocessing())->name;
  SCULL_ASSIGN_OR_RETURN(const std::vector<RawRow> rows,
                         ReadTexts(input, column, call.limits().rows));
  std::vector<std::string> notes;
  SCULL_ASSIGN_OR_RETURN(const Batch batch, EncodeRequest(*predictor, rows, notes));
  const int64_t tokens = TokensIn(batch.tensors);
  const std::string ending =
      Text(R"(,"model":")", call.model_name(), R"(","usage":{"prompt_tokens":)", tokens,
           R"(,"total_tokens":)", tokens, "}", WarningsMember(notes), "}");
  const auto respond = [name = output.first, format,
                        ending](const TensorMap& outputs) -> absl::StatusOr<HttpResponse> {
    SCULL_ASSIGN_OR_RETURN(const std::string list,
                           ListOfVectors(outputs.at(name), format == "base64"));
    return HttpResponse{.body = Text(R"({"object":"list","data":)", list, ending)};
  };
  return call.PredictEncoded(batch, respond);
}

}  // namespace scull::serving
