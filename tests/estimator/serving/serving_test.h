// A fixture that starts a server on a free port.
#pragma once

#include <optional>

#include "scull/estimator/server.h"
#include "scull/tests/estimator/serving/small_models.h"
#include "scull/tests/support/http_client.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {

using Json = nlohmann::json;
using testing::HasSubstr;

inline constexpr char kInfer[] = "/v2/models/m/infer", kPredict[] = "/v1/models/m:predict";

class ServingTest : public testing::Test {
 protected:
  // The model is named "m".
  void Serve(const std::string& path) {
    server.reset();
    absl::StatusOr<Server> started = Server::Start({{"m", path}}, options);
    ASSERT_OK(started);
    server = *std::move(started);
    port = server->port();
  }
  void Serve(const InferenceModel& model) {
    ASSERT_OK(SaveInferenceModel(dir.Path("model"), model));
    Serve(dir.Path("model"));
  }

  Received Post(const std::string& path, const std::string& body,
                const std::string& headers = "") const {
    return HttpClient(port).Post(path, body, headers);
  }
  Received Get(const std::string& path, const std::string& headers = "") const {
    return HttpClient(port).Get(path, headers);
  }

  // `series` is a name with its labels. One that is not listed is 0.
  double Metric(const std::string& series) const {
    const std::string page = Get("/metrics").body;
    const size_t at = page.find("\n" + series + " ");
    return at == std::string::npos ? 0 : std::stod(page.substr(at + series.size() + 2));
  }

  TempDir dir;
  ServerOptions options{.port = 0, .precision = RunPrecision::kFloat32, .warm_seconds = 0};
  std::optional<Server> server;
  int port = 0;
};

inline double FirstOutput(const Received& received) {
  EXPECT_EQ(received.status, 200) << received.body;
  return received.status == 200 ? received.json()["outputs"][0]["data"][0].get<double>() : -1;
}

}  // namespace scull
