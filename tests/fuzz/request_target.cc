// The target that reads HTTP requests. It takes them through the server's parser, its routes and
// small models, with no socket.
#include <future>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "scull/estimator/serving/http/wire.h"
#include "scull/estimator/serving/routes/router.h"
#include "scull/io/data/images/mask.h"
#include "scull/tests/estimator/serving/small_models.h"
#include "scull/tests/fuzz/targets.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"

namespace scull::serving {
namespace {

// Gives its response when it is destroyed. A request that is dropped unanswered is the server's
// fault.
class KeptReply final : public Reply {
 public:
  explicit KeptReply(std::promise<HttpResponse> promise) : promise_(std::move(promise)) {}
  ~KeptReply() override { promise_.set_value(response_); }

  void Send(HttpResponse response) override { response_ = std::move(response); }
  void StartStream(HttpResponse) override {}
  void Stream(std::string) override {}
  void EndStream() override { response_.status = kOk; }
  // A client that wants a long answer leaves after a few steps.
  bool is_abandoned() const override { return ++questions_ > 6; }

 private:
  std::promise<HttpResponse> promise_;
  HttpResponse response_{kInternalError, "the request was dropped"};
  mutable int questions_ = 0;
};

class Service {
 public:
  Service() {
    const TempDir dir;
    EXPECT_TRUE(SaveInferenceModel(dir.Path("line"), LineModel()).ok());
    EXPECT_TRUE(SaveInferenceModel(dir.Path("table"), PhotoTableModel()).ok());
    for (const ModelToServe& model : {ModelToServe{"line", dir.Path("line")},
                                      {"table", dir.Path("table")},
                                      {"bert", FixtureFolder("bert_body")},
                                      {"chat", DecoderFolder("llama")}}) {
      models_.push_back(std::make_unique<ServedModel>(model, options_, thread_.poster()));
      EXPECT_TRUE(models_.back()->LoadFirst().ok());
    }
  }

  // The bytes arrive in two pieces.
  HttpResponse Answer(const std::string& bytes) {
    RequestReader reader(options_.limits.body_bytes);
    std::string unread;
    for (const std::string& piece :
         {bytes.substr(0, bytes.size() / 3), bytes.substr(bytes.size() / 3), std::string()}) {
      unread += piece;
      if (auto refusal = reader.Read(unread)) return *refusal;
      if (reader.stage() == RequestReader::Stage::kDone) return Answer(std::move(reader.request()));
    }
    return {kRequestTimeout, "it is not whole"};
  }

  HttpResponse Answer(HttpRequest request) {
    if (auto answer = router_.Screen(request)) return *answer;
    std::promise<HttpResponse> promise;
    std::future<HttpResponse> response = promise.get_future();
    router_.Handle(std::move(request), std::make_unique<KeptReply>(std::move(promise)));
    return response.get();
  }

 private:
  const ServerOptions options_{.limits = {.rows = 8},
                               .predictor = {.executor = {.threads = 1}},
                               .sequences = 2,
                               .warm_seconds = 0,
                               .log = [](const std::string&) {}};
  WorkQueue thread_{1};
  Models models_;
  Router router_{models_, options_};
};

// It is never destroyed, since its threads would outlive what they use as the program ends.
Service& TheService() {
  static auto* const service = new Service();
  return *service;
}

absl::Status StatusOf(const HttpResponse& response) {
  // libFuzzer takes any status, so an answer that only a fault can give has to stop it.
  if (response.status == kInternalError) throw std::logic_error(response.body);
  return response.status == kOk ? absl::OkStatus()
                                : InvalidArgument(int{response.status}, " ", response.body);
}

// The first line is the path, and the rest the body, so that a change need not mend Content-Length.
absl::Status RunBody(const std::string& bytes) {
  const size_t end = std::min(bytes.find('\n'), bytes.size());
  return StatusOf(TheService().Answer(
      HttpRequest{.method = "POST", .path = bytes.substr(0, end), .body = bytes.substr(end)}));
}

}  // namespace
}  // namespace scull::serving

std::map<std::string, scull::FuzzTarget> scull::RequestFuzzTargets() {
  const std::string png = *EncodeMask({1, 1, {7}}), json = LineRequest(1, 2, 0);
  const std::string head =
      R"({"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}},
      {"name": "id", "datatype": "INT8", "shape": [1], "data": [1]}], "outputs": [{"name": "y", "parameters": {"binary_data": true}}]})";
  const FuzzTarget http = {
      [](const std::string& bytes) {
        return serving::StatusOf(serving::TheService().Answer(bytes));
      },
      {"GET /v2/models/line/versions/1/config?a=b HTTP/1.1\r\nHost: [::1]:80\r\nSec-Fetch-Site: "
       "none\r\n\r\n",
       "HEAD /metrics HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer a\r\n\r\n",
       Text("POST /v2/models/line/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;a=b\r\n "
            "\r\n",
            absl::StrCat(absl::Hex(json.size())), "\r\n", json, "\r\n0\r\nA: b\r\n\r\n"),
       Text("POST /v2/models/line/infer HTTP/1.1\r\nInference-Header-Content-Length: ", head.size(),
            "\r\nContent-Length: ", head.size() + 8, "\r\n\r\n", head, "12345678")}};
  const FuzzTarget body = {
      serving::RunBody,
      {"/v2/models/line/infer\n" + json,
       Text("/v1/models/table:predict\n",
            R"({"instances": [{"name": [1, null], "size": 1.50, "photo": {"b64": ")",
            absl::Base64Escape(png), "\"}}]}"),
       Text("/v1/models/bert:predict\n", R"({"instances": ["a b", {"text": "\u00e9"}]})"),
       Text("/v1/embeddings\n",
            R"({"model": "bert", "input": ["a", "b c"], "encoding_format": "base64"})"),
       Text(
           "/v1/completions\n",
           R"({"model": "chat", "prompt": ["a", [1, 2]], "max_tokens": 2, "stop": ["x"], "seed": 1, "top_p": 0.5})"),
       Text(
           "/v1/chat/completions\n",
           R"({"model": "chat", "messages": [{"role": "user", "content": "a"}], "max_tokens": 2, "n": 1, "seed": 1, "stream": true})")}};
  return {{"http_request", http}, {"request_body", body}};
}
