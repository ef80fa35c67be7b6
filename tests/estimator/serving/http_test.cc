// How the server talks HTTP, whom it lets in, and how it ends.
#include "scull/tests/estimator/serving/serving_test.h"

namespace scull {
namespace {

class HttpTest : public ServingTest {
 protected:
  const std::string request = HttpClient::Request(kInfer, LineRequest(1, 2, 0));
  const std::string chunked_head =
      Text("POST ", kInfer, " HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
};

TEST_F(HttpTest, RequestsMayComeInAnyPiecesAndWithoutWaiting) {
  Serve(LineModel());
  HttpClient client(port);
  for (const char byte : request) client.Send({byte});
  EXPECT_EQ(FirstOutput(client.Receive()), 121);

  client.Send(request + "\r\nHEAD /v2 HTTP/1.1\r\n\r\n" +
              HttpClient::Request(kInfer, LineRequest(3, 0, 1)));
  EXPECT_EQ(FirstOutput(client.Receive()), 121);
  EXPECT_EQ(client.ReceiveHead().status, 200);
  EXPECT_EQ(FirstOutput(client.Receive()), 203);

  client.Send(chunked_head);
  for (const char byte : LineRequest(5, 0, 2)) client.Send(Text("1\r\n", byte, "\r\n"));
  EXPECT_EQ(FirstOutput(client.Exchange("0\r\n\r\n")), 305);

  client.Send(Text("POST ", kInfer, "?a=b HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ",
                   LineRequest(1, 0, 0).size(), "\r\n\r\n"));
  EXPECT_EQ(client.ReceiveHead().status, 100);
  EXPECT_EQ(FirstOutput(client.Exchange(LineRequest(1, 0, 0))), 101);

  EXPECT_EQ(client.Exchange("GET /v2 HTTP/1.0\r\n\r\n").json()["name"], "scull");
  EXPECT_EQ(client.Bytes(1), "");
}

TEST_F(HttpTest, WhatIsMalformedOrTooLargeIsRefusedBeforeItIsReadToItsEnd) {
  options.limits.body_bytes = 1000;
  Serve(LineModel());
  const auto answer = [&](const std::string& bytes) { return HttpClient(port).Exchange(bytes); };
  const std::string post = Text("POST ", kInfer, " HTTP/1.1\r\n"), long_text(20'000, 'a');
  EXPECT_TRUE(IsRefusal(answer(post + "Content-Length: 1001\r\n\r\n"), 413, "limit of 1000 bytes"));
  EXPECT_TRUE(
      IsRefusal(answer(chunked_head + "ffffffff\r\n" + long_text), 413, "limit of 1000 bytes"));
  EXPECT_TRUE(IsRefusal(answer(chunked_head + "1;" + long_text), 431, "headers"));
  EXPECT_TRUE(IsRefusal(answer(post + "A: " + long_text), 431, "headers"));
  EXPECT_TRUE(IsRefusal(answer("\x16\x03\x01 hello\r\n\r\n"), 400, "not HTTP"));
  EXPECT_TRUE(IsRefusal(answer(post + "Content-Length: -1\r\n\r\n"), 400, "not HTTP"));
  EXPECT_TRUE(
      IsRefusal(answer(post + "Transfer-Encoding: gzip\r\n\r\n"), 400, "Transfer-Encoding"));
  EXPECT_TRUE(IsRefusal(Post(kInfer, "x", "Content-Encoding: gzip\r\n"), 415, "compressed"));
  EXPECT_TRUE(IsRefusal(Post(kInfer, std::string(33, '[')), 400, "nests deeper"));
  EXPECT_TRUE(IsRefusal(Get(kInfer), 405, "takes POST"));
  EXPECT_TRUE(IsRefusal(Get("/v2/../../etc/passwd"), 404, "no route"));
  EXPECT_TRUE(IsRefusal(Post("/v2/models/other/infer", "{}"), 404, "the server has m"));
  EXPECT_EQ(FirstOutput(answer(request)), 121);
}

TEST_F(HttpTest, SlowAndIdleClientsAreDropped) {
  options.limits.idle_seconds = options.limits.patience_seconds = 0.2;
  Serve(LineModel());
  HttpClient silent(port), in_head(port), in_body(port);
  in_head.Send(request.substr(0, 10));
  in_body.Send(request.substr(0, request.size() - 1));
  EXPECT_TRUE(IsRefusal(in_head.Receive(), 408, "too slowly"));
  EXPECT_TRUE(IsRefusal(in_body.Receive(), 408, "too slowly"));
  EXPECT_EQ(silent.Bytes(1), "");
}

TEST_F(HttpTest, ClientsThatSendNothingCannotShutOthersOut) {
  options.limits.connections = 2;
  options.limits.idle_seconds = 1e5;
  Serve(LineModel());
  HttpClient oldest(port), newer(port), third(port);
  EXPECT_EQ(FirstOutput(third.Exchange(request)), 121);
  EXPECT_EQ(oldest.Bytes(1), "");
  EXPECT_EQ(FirstOutput(newer.Exchange(request)), 121);
}

TEST_F(HttpTest, EndingAnswersTheOpenRequestsAndTakesNoOthers) {
  options.limits.idle_seconds = options.limits.patience_seconds = 1e5;
  Serve(LineModel());
  std::jthread ending;
  HttpClient idle(port), open(port);
  EXPECT_EQ(idle.Get("/v2").status, 200);
  open.Send(Text("POST ", kInfer, " HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ",
                 LineRequest(1, 2, 0).size(), "\r\n\r\n"));
  EXPECT_EQ(open.ReceiveHead().status, 100);
  ending = std::jthread([&] { server.reset(); });
  EXPECT_EQ(idle.Bytes(1), "");
  EXPECT_FALSE(HttpClient(port).is_connected);
  Received last = open.Exchange(LineRequest(1, 2, 0));
  EXPECT_EQ(FirstOutput(last), 121);
  EXPECT_EQ(last.headers["connection"], "close");
}

TEST_F(HttpTest, AWebPageIsRefusedUnlessItIsNamed) {
  options.access.origins = {"https://app.example"};
  options.access.host_names = {"models"};
  Serve(LineModel());
  const auto with = [&](const std::string& header) {
    return Post(kInfer, LineRequest(1, 2, 0), header + "\r\n");
  };
  for (const char* header : {"Origin: https://app.example.org", "Origin: null",
                             "Origin:", "Sec-Fetch-Site: cross-site"}) {
    const Received refused = with(header);
    EXPECT_TRUE(IsRefusal(refused, 403, "--allow-origin")) << header;
    EXPECT_FALSE(refused.headers.contains("access-control-allow-origin"));
  }
  for (const char* host : {"other.example:8000", "127.0.0.1.example", "localhost.example", "[x]"})
    EXPECT_TRUE(IsRefusal(with(Text("Host: ", host)), 403, "--allow-host")) << host;
  for (const char* host : {"localhost:8000", "127.0.0.1", "[::1]:8000", "Models:80"})
    EXPECT_EQ(with(Text("Host: ", host)).status, 200) << host;

  EXPECT_EQ(with("Origin: https://app.example").headers["access-control-allow-origin"],
            "https://app.example");
  Received ahead = HttpClient(port).Exchange(
      Text("OPTIONS ", kInfer,
           " HTTP/1.1\r\nOrigin: https://app.example\r\nAccess-Control-Request-Headers: "
           "authorization\r\n\r\n"));
  EXPECT_EQ(ahead.status, 204);
  EXPECT_EQ(ahead.headers["access-control-allow-headers"], "authorization");
}

TEST_F(HttpTest, AKeyGuardsAllButTheChecksOfHealth) {
  const std::string key = options.access.api_key = "0123456789abcdef";
  Serve(LineModel());
  for (const std::string& wrong :
       {std::string(), "Basic " + key, "Bearer " + key + key, "Bearer " + key.substr(0, 15),
        Text("Bearer 1", key.substr(1))}) {
    for (const char* path : {"/metrics", "/v1/models", "/v2/models/m", "/nowhere"})
      EXPECT_TRUE(IsRefusal(Get(path, "Authorization: " + wrong + "\r\n"), 401, "API key"))
          << wrong;
  }
  EXPECT_TRUE(IsRefusal(Post(kInfer, LineRequest(1, 2, 0)), 401, "API key"));
  EXPECT_EQ(FirstOutput(Post(kInfer, LineRequest(1, 2, 0),
                             "Host: any.example\r\nAuthorization: bearer " + key + "\r\n")),
            121);
  EXPECT_EQ(Get("/v2/health/ready").status, 200);
}

TEST_F(HttpTest, UnsafeOrBadOptionsAreRefused) {
  Serve(LineModel());
  const std::vector<ModelToServe> models = {{"m", dir.Path("model")}};
  EXPECT_ERROR(Server::Start(models, {.host = "0.0.0.0", .port = 0}), "anyone who can reach",
               "API key");
  EXPECT_ERROR(Server::Start(models, {.port = 0, .access = {.api_key = "secret"}}), "16 or more");
  EXPECT_ERROR(Server::Start(models, {.port = 0, .access = {.origins = {"*"}}}), "not an origin");
  EXPECT_ERROR(Server::Start(models, {.host = "example.com"}), "not an IP address");
  EXPECT_ERROR(Server::Start(models, {.port = port}), "cannot listen on port");
  EXPECT_ERROR(Server::Start(models, {.limits = {.rows = 0}}), "the limit on rows is 0");
  EXPECT_ERROR(Server::Start({models[0], models[0]}), "two models are named 'm'");
  EXPECT_ERROR(Server::Start({{"a\"b", "x"}}), "cannot name a model");
  EXPECT_ERROR(Server::Start({{"m", dir.Path("none")}}, {.port = 0}), "there is no model");
}

}  // namespace
}  // namespace scull
