// `scull serve` answers HTTP requests with models, until a signal stops it.
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/server.h"
#include "scull/tools/support/download_display.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/signals.h"
#include "scull/tools/support/terminal_text.h"

namespace {
const scull::ServerOptions kDefaults;
}  // namespace

DEFINE_string(host, kDefaults.host,
              "The IP address to listen on; by default 127.0.0.1. Any but loopback needs a key.");
DEFINE_int32(port, kDefaults.port, "The port; by default 8000. With 0, any free one.");
DEFINE_string(api_key_file, "",
              "A file with the key that clients must send; by default $SCULL_API_KEY has it.");
DEFINE_bool(no_api_key, false, "Let anyone who can reach the address use the models.");
DEFINE_string(allow_origin, "",
              "A web page that may call, as https://example.com. Repeat it for several.");
DEFINE_string(allow_host, "",
              "A name by which clients reach a server with no key. Repeat it for several.");
DEFINE_int32(max_body_mb, kDefaults.limits.body_bytes >> 20,
             "The largest body of a request; by default 64.");
DEFINE_int64(max_rows, kDefaults.limits.rows, "The most rows in a request; by default 1024.");
DEFINE_int64(max_queue, kDefaults.limits.queue,
             "The most open requests for each model; by default 256.");
DEFINE_int64(max_request_tokens, kDefaults.limits.tokens,
             "The most tokens in a request's rows or answers; by default 262144.");
DEFINE_int64(max_connections, kDefaults.limits.connections,
             "The most clients at once; by default 1000.");
DEFINE_double(idle_seconds, kDefaults.limits.idle_seconds,
              "How long a connection may be unused; by default 60.");
DEFINE_double(patience_seconds, kDefaults.limits.patience_seconds,
              "How long a request's headers may take, and its body pause; by default 10.");
DEFINE_bool(no_batching, false,
            "Run each request by itself, so that others cannot change its last digits.");
DEFINE_double(warm_seconds, kDefaults.warm_seconds,
              "The longest that a model compiles before it serves; by default 10.");
DEFINE_double(follow_seconds, kDefaults.follow_seconds,
              "How often to look for a new export; by default 1. With 0, never.");
DEFINE_bool(wait, false, "Wait for a model directory or an export that does not exist yet.");
DECLARE_int64(sequences);
DECLARE_string(ignore_settings);

namespace scull {
namespace {

// A run's export is named after the run, and a file or a published model by the last part of its
// path.
std::string DefaultName(const std::string& path) {
  std::error_code unknown;
  std::filesystem::path whole = std::filesystem::absolute(path, unknown).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  if (whole.parent_path().filename() == "export") whole = whole.parent_path().parent_path();
  std::string name = IsFile(path) ? whole.stem() : whole.filename();
  if (path.starts_with("hf:")) name = BaseName(path.substr(0, path.find('@')).substr(3));
  for (char& c : name) {
    if (!absl::ascii_isalnum(c) && c != '-' && (c != '.' || &c == name.data())) c = '_';
  }
  return name.empty() ? "model" : name;
}

ModelToServe ModelOf(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos || Exists(word)) return {DefaultName(word), word};
  return {word.substr(0, equals), word.substr(equals + 1)};
}

// A key that is given but empty is an error, since the server would otherwise be open by mistake.
absl::StatusOr<std::string> ReadApiKey() {
  constexpr uint64_t kMostBytes = 4096;
  const char* const variable = std::getenv("SCULL_API_KEY");  // NOLINT(concurrency-mt-unsafe)
  if (!IsGiven("api_key_file") && variable == nullptr) return "";
  const std::string source = IsGiven("api_key_file") ? FLAGS_api_key_file : "SCULL_API_KEY";
  if (FLAGS_no_api_key)
    return InvalidArgument("--no-api-key is given, and so is a key, in ", source);
  SCULL_ASSIGN_OR_RETURN(std::string key, IsGiven("api_key_file") ? ReadFile(source, kMostBytes)
                                                                  : std::string(variable));
  if (constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF"; key.starts_with(kByteOrderMark))
    key.erase(0, kByteOrderMark.size());
  absl::StripAsciiWhitespace(&key);
  if (key.empty()) return InvalidArgument(source, " is empty; it should hold the API key");
  return key;
}

absl::StatusOr<ServerOptions> ServerOptionsOfFlags(const Arguments& arguments) {
  ServerOptions options{.host = FLAGS_host,
                        .port = FLAGS_port,
                        .access = {.allows_no_api_key = FLAGS_no_api_key},
                        .limits = {.body_bytes = int64_t{FLAGS_max_body_mb} * (1 << 20),
                                   .rows = FLAGS_max_rows,
                                   .tokens = FLAGS_max_request_tokens,
                                   .queue = FLAGS_max_queue,
                                   .connections = FLAGS_max_connections,
                                   .idle_seconds = FLAGS_idle_seconds,
                                   .patience_seconds = FLAGS_patience_seconds},
                        .batches = !FLAGS_no_batching,
                        .sequences = FLAGS_sequences,
                        .warm_seconds = FLAGS_warm_seconds,
                        .follow_seconds = FLAGS_follow_seconds,
                        .awaits_paths = FLAGS_wait,
                        .log = [](const std::string& line) { Log(WithoutControlSequences(line)); }};
  SCULL_ASSIGN_OR_RETURN(options.access.api_key, ReadApiKey());
  if (IsGiven("allow_origin")) options.access.origins = arguments.flag_values.at("allow-origin");
  if (IsGiven("allow_host")) options.access.host_names = arguments.flag_values.at("allow-host");
  SCULL_ASSIGN_OR_RETURN(options.predictor, PredictorOptionsOfFlags());
  options.predictor.exact_shapes = false;
  if (IsGiven("precision")) options.precision = options.predictor.executor.precision;
  options.import.weight_bits = FLAGS_weight_bits;
  options.import.ignored_settings = absl::StrSplit(FLAGS_ignore_settings, ',', absl::SkipEmpty());
  options.import.on_download = DownloadDisplay();
  return options;
}

#if SCULL_WITH_SERVER
absl::Status ServeUntilStopped(const std::vector<ModelToServe>& models,
                               const ServerOptions& options) {
  const absl::StatusOr<Server> server = Server::Start(models, options);
  if (!server.ok())
    return absl::IsInvalidArgument(server.status()) ? AsUsageError(server.status())
                                                    : server.status();
  CatchStopSignals();
  // A script that starts the server waits for this line, and may read the port from it.
  Print(Text("listening at ", server->url(), "\n"));
  std::fflush(stdout);
  while (!StopIsRequested()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  ReleaseStopSignals();
  Log("finishing the open requests; a second signal stops at once");
  return {};
}
#else
absl::Status ServeUntilStopped(const std::vector<ModelToServe>&, const ServerOptions&) {
  return absl::UnimplementedError("cannot serve: this Scull was built with SCULL_WITH_SERVER=OFF");
}
#endif

absl::Status Serve(const Arguments& arguments) {
  std::vector<ModelToServe> models = {ModelOf(arguments.path)};
  for (const std::string& word : arguments.assignments) models.push_back(ModelOf(word));
  const absl::StatusOr<ServerOptions> options = ServerOptionsOfFlags(arguments);
  return options.ok() ? ServeUntilStopped(models, *options) : AsUsageError(options.status());
}

}  // namespace

Command ServeCommand() {
  return {
      .name = "serve",
      .summary = "Answers HTTP requests with models.",
      .usage = "[NAME=]MODEL ... [--port=N] [--host=ADDRESS]",
      .details =
          R"(MODEL is a model directory, an export, a Hugging Face model or an ONNX file. The first two are
followed: each new export takes over once it has loaded. The routes are /v1/models/NAME:predict
for raw rows, OpenAI's for chat, completions and embeddings, and /v2 for tensors.

  scull serve churn=out
  curl localhost:8000/v1/models/churn:predict -d '{"instances": [{"tenure": 3, "plan": "basic"}]}')",
      .flags = {"port",
                "host",
                "api-key-file",
                "no-api-key",
                "allow-origin",
                "allow-host",
                "max-body-mb",
                "max-rows",
                "max-request-tokens",
                "max-queue",
                "max-connections",
                "idle-seconds",
                "patience-seconds",
                "no-batching",
                "sequences",
                "warm-seconds",
                "follow-seconds",
                "wait",
                "allow-changed-columns",
                "weight-bits",
                "ignore-settings",
                "threads",
                "device",
                "precision"},
      .takes_more_paths = true,
      .run = Serve};
}

}  // namespace scull
