// What a Server is told. docs/reference/serving.md gives the flags of `scull serve` that set these.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scull/estimator/predictor.h"
#include "scull/io/formats/import/import_options.h"

namespace scull {

struct ModelToServe {
  // What requests call it: letters, digits, '.', '_' and '-'.
  std::string name;
  // An export, a model directory, a Hugging Face model, a PEFT adapter's folder or an ONNX file.
  // The server follows the first two, and serves each new export that appears there.
  std::string path;
};

// Who may use the server.
struct AccessOptions {
  // If set, each request but a check of health must send it as a bearer token.
  std::string api_key = {};
  // Lets a server with no key listen on an address other than loopback.
  bool allows_no_api_key = false;
  // The web pages that may call the server, each as "https://example.com".
  std::vector<std::string> origins = {};
  // A server with no key answers only to an IP address, to localhost, and to these names.
  std::vector<std::string> host_names = {};
};

// A request that passes one of these is refused at once.
struct ServerLimits {
  int64_t body_bytes = int64_t{64} << 20;
  int64_t rows = 1024;
  // In all the rows of a request, or in the answers that it asks for.
  int64_t tokens = int64_t{1} << 18;
  // The requests that one model has taken and not yet answered.
  int64_t queue = 256;
  int64_t connections = 1000;
  // How long a connection may wait for its next request.
  double idle_seconds = 60;
  // How long a request's headers may take to arrive, and how long its body may pause.
  double patience_seconds = 10;
};

struct ServerOptions {
  // An IP address, or "localhost".
  std::string host = "127.0.0.1";
  // 0 takes any free one.
  int port = 8000;
  AccessOptions access = {};
  ServerLimits limits = {};

  // For all models. Its precision is not used.
  PredictorOptions predictor = {};
  // By default it is float32, or for an imported model what DefaultPrecision gives.
  std::optional<RunPrecision> precision = {};
  // For imported models. Its weight_bits apply to those that generate text.
  ImportOptions import = {};
  // Whether requests that wait for the same model may share a run.
  bool batches = true;
  // How many answers a language model writes at once.
  int64_t sequences = 16;
  // The longest that a model compiles plans before it starts to serve.
  double warm_seconds = 10;
  // How often to look for a new export; 0 is never.
  double follow_seconds = 1;
  // Whether a path that does not exist is taken for a run that is yet to begin, and not for a slip.
  bool awaits_paths = false;
  // Gets a line whenever a model is loaded or refused. It is called on any thread, one call at a
  // time, and never with the contents of a request.
  std::function<void(const std::string& line)> log = {};
};

}  // namespace scull
