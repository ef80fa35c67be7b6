#include "scull/estimator/serving/routes/router.h"

#include "scull/estimator/serving/routes/json_body.h"
#include "scull/estimator/serving/routes/routes.h"

namespace scull::serving {
namespace {

// What a page, which is the answer to a GET, may look at.
struct Asked {
  const Models& models;
  const std::map<int, int64_t>& responses;
  std::string_view model, version;

  absl::StatusOr<std::shared_ptr<const Version>> FindVersion() const {
    SCULL_ASSIGN_OR_RETURN(const ServedModel* found, FindModel(models, model));
    return VersionOf(*found, version);
  }
};
using Page = absl::StatusOr<HttpResponse>;

Page ShowServer(const Asked&) {
  return JsonResponse(
      {{"name", "scull"}, {"version", SCULL_VERSION}, {"extensions", {"binary_tensor_data"}}});
}

Page ShowLive(const Asked&) { return JsonResponse({{"live", true}}); }

Page ShowReady(const Asked& asked) {
  for (const auto& model : asked.models) {
    if (model->current() == nullptr)
      return absl::UnavailableError("a model is waiting for its first export");
  }
  return JsonResponse({{"ready", true}});
}

Page ShowModelReady(const Asked& asked) {
  SCULL_RETURN_IF_ERROR(asked.FindVersion().status());
  return JsonResponse({{"name", asked.model}, {"ready", true}});
}

template <auto kDescribe>
Page ShowTensors(const Asked& asked) {
  SCULL_ASSIGN_OR_RETURN(const auto version, asked.FindVersion());
  return kDescribe(Text(asked.model), *version);
}

// OpenAI's form, with what a client needs to know of the rows that the model takes.
Json Describe(const ServedModel& model) {
  const std::shared_ptr<const Version> version = model.current();
  Json described = {{"id", model.name()},
                    {"object", "model"},
                    {"owned_by", "scull"},
                    {"created", version ? version->loaded_at : 0},
                    {"ready", version != nullptr}};
  if (version == nullptr) return described;
  described["version"] = version->number;
  if (version->step) described["step"] = *version->step;
  if (version->writer) described["context_length"] = version->writer->language().most_tokens;
  if (!version->predictor || version->predictor->preprocessing() == nullptr) return described;
  for (const Column& column : version->predictor->preprocessing()->features) {
    described["columns"][column.name] = ToString(column.type);
    for (const std::string& partner : column.partners) {
      if (column.text_layout == kOneSequence) described["columns"][partner] = ToString(column.type);
    }
  }
  return described;
}

Page ShowModels(const Asked& asked) {
  Json list = Json::array();
  for (const auto& model : asked.models) list.push_back(Describe(*model));
  return JsonResponse({{"object", "list"}, {"data", list}});
}

Page ShowModel(const Asked& asked) {
  SCULL_ASSIGN_OR_RETURN(const ServedModel* model, FindModel(asked.models, asked.model));
  return JsonResponse(Describe(*model));
}

Page ShowCounts(const Asked& asked) { return ShowMetrics(asked.models, asked.responses); }

// It has one of the two functions: `show` for GET, or `work` for POST.
struct Route {
  // A star stands for a model's name, and a second for its version.
  std::string_view pattern;
  Page (*show)(const Asked&) = nullptr;
  absl::Status (*work)(Call&) = nullptr;
};

constexpr Route kRoutes[] = {
    {.pattern = "/v1/models/*:predict", .work = PredictRows},
    {.pattern = "/v2/models/*/infer", .work = InferTensors},
    {.pattern = "/v2/models/*/versions/*/infer", .work = InferTensors},
    {.pattern = "/v1/chat/completions", .work = CompleteChat},
    {.pattern = "/v1/completions", .work = CompleteText},
    {.pattern = "/v1/embeddings", .work = Embed},
    {"/v1/models", ShowModels},
    {"/v1/models/*", ShowModel},
    {"/v2", ShowServer},
    {"/v2/health/live", ShowLive},
    {"/v2/health/ready", ShowReady},
    {"/v2/models/*", ShowTensors<DescribeTensors>},
    {"/v2/models/*/versions/*", ShowTensors<DescribeTensors>},
    {"/v2/models/*/config", ShowTensors<DescribeTensorsAsConfig>},
    {"/v2/models/*/versions/*/config", ShowTensors<DescribeTensorsAsConfig>},
    {"/v2/models/*/ready", ShowModelReady},
    {"/v2/models/*/versions/*/ready", ShowModelReady},
    {"/metrics", ShowCounts},
    {"/", ShowModels},
};

struct Match {
  const Route* route = nullptr;
  std::string_view model, version;
};

std::optional<Match> MatchOf(const Route& route, std::string_view path) {
  Match match{&route};
  for (const char wanted : route.pattern) {
    const size_t length = wanted == '*' ? std::min(path.find_first_of("/:"), path.size())
                          : path.starts_with(wanted) ? 1
                                                     : 0;
    if (length == 0) return std::nullopt;
    if (wanted == '*') (match.model.empty() ? match.model : match.version) = path.substr(0, length);
    path.remove_prefix(length);
  }
  return path.empty() || path == "/" ? std::optional(match) : std::nullopt;
}

// It has no route if none fits. Its names point into `path`.
Match FindRoute(std::string_view path) {
  for (const Route& route : kRoutes) {
    if (const std::optional<Match> match = MatchOf(route, path)) return *match;
  }
  return {};
}

int WorkerCount(const ServerOptions& options) {
  const int threads = options.predictor.executor.threads;
  return std::max(2, threads > 0 ? threads : DefaultThreadCount());
}

}  // namespace

Router::Router(const Models& models, const ServerOptions& options)
    : models_(models),
      options_(options),
      workers_(WorkerCount(options)),
      slow_workers_(WorkerCount(options)) {}

std::optional<HttpResponse> Router::Screen(const HttpRequest& head) {
  if (std::optional<HttpResponse> answer = ScreenAccess(options_.access, head)) return answer;
  const Route* route = FindRoute(head.path).route;
  if (route == nullptr) {
    return ErrorResponse(head.path, kNotFound,
                         Text("there is no route ", Quoted(head.path),
                              "; the main ones are /v1/models, /v1/models/NAME:predict, "
                              "/v1/chat/completions, /v1/embeddings and /v2/models/NAME/infer"));
  }
  const std::string method = route->work != nullptr ? "POST" : "GET";
  if (method != (head.method == "HEAD" ? "GET" : head.method)) {
    HttpResponse refusal =
        ErrorResponse(head.path, kMethodNotAllowed, Text("this route takes ", method));
    refusal.headers.emplace_back("Allow", method);
    return refusal;
  }
  if (const std::string_view encoding = head.Header("content-encoding");
      !encoding.empty() && encoding != "identity")
    return ErrorResponse(head.path, kUnsupportedMedia,
                         "a compressed body is not read; send it as it is");
  return std::nullopt;
}

void Router::Handle(HttpRequest request, std::unique_ptr<Reply> reply) {
  const auto call =
      std::make_shared<Call>(std::move(request), std::move(reply), models_, options_.limits);
  const Match match = FindRoute(call->request().path);
  if (match.route->show != nullptr) {
    Page page = match.route->show({models_, responses_, match.model, match.version});
    return page.ok() ? call->Send(*std::move(page)) : call->Fail(page.status());
  }
  if (!match.model.empty()) {
    if (const absl::Status admitted = call->Admit(match.model, match.version); !admitted.ok())
      return call->Fail(admitted);
  }
  Task task = [call, work = match.route->work] {
    const absl::Status queued =
        call->is_abandoned() ? absl::CancelledError("the client has left") : work(*call);
    if (!queued.ok()) call->Fail(queued);
  };
  if (call->StayIfQuick()) return task();
  (call->may_parse_long() ? slow_workers_ : workers_).Post(std::move(task));
}

void Router::Finish(const HttpRequest& head, HttpResponse& response) {
  ++responses_[response.status];
  AllowOrigin(options_.access, head, response);
}

}  // namespace scull::serving
