// Chat and completions on a tiny decoder, against what transformers generated from it.
#include "absl/strings/str_split.h"
#include "scull/tests/estimator/generation/greedy_cases.h"
#include "scull/tests/estimator/serving/serving_test.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"

namespace scull {
namespace {

constexpr char kChat[] = "/v1/chat/completions", kComplete[] = "/v1/completions";

class CompletionsTest : public ServingTest {
 protected:
  static std::string Chat(const Json& changes = Json::object()) {
    Json request = {{"messages",
                     {{{"role", "system"}, {"content", kGreedySystem}},
                      {{"role", "user"}, {"content", kGreedyText}}}},
                    {"max_tokens", kGreedyTokens}};
    request.update(changes);
    return request.dump();
  }

  // Starts a server whose model can write for far longer than any test waits.
  void ServeEndless() {
    const TempDir copy;
    const std::string folder = CopyOfDecoder("llama", copy);
    PatchJson(folder, "config.json", R"({"max_position_embeddings": 262144})");
    Serve(folder);
  }
  static std::string Endless(bool streams, int answers = 1) {
    return HttpClient::Request(
        kChat,
        Chat({{"n", answers}, {"max_tokens", 200'000}, {"ignore_eos", true}, {"stream", streams}}));
  }
};

TEST_F(CompletionsTest, AnswersAreThoseOfTransformers) {
  options.warm_seconds = 60;
  Serve(DecoderFolder("llama"));
  const GreedyCase chat = Greedy("chat"), raw = Greedy("raw");
  const Json answer =
      Post(kChat, Chat({{"user", "a"}, {"logprobs", false}, {"tools", nullptr}})).json();
  EXPECT_EQ(answer["choices"][0]["message"], Json({{"role", "assistant"}, {"content", chat.text}}));
  EXPECT_EQ(answer["usage"]["prompt_tokens"], chat.prompt.size());
  EXPECT_EQ(answer["usage"]["completion_tokens"], chat.ids.size());

  const Json both =
      Post(kComplete,
           Json({{"prompt", {kGreedyText, raw.prompt}}, {"max_tokens", kGreedyTokens}}).dump())
          .json();
  for (const int index : {0, 1}) {
    EXPECT_EQ(both["choices"][index]["text"], raw.text);
    EXPECT_EQ(both["choices"][index]["finish_reason"],
              std::ssize(raw.ids) == kGreedyTokens ? "length" : "stop");
  }
}

TEST_F(CompletionsTest, AServerOfSeveralModelsRequiresAName) {
  ASSERT_OK_AND_ASSIGN(
      server,
      Server::Start({{"a", DecoderFolder("llama")}, {"b", DecoderFolder("llama")}}, options));
  port = server->port();
  EXPECT_TRUE(IsRefusal(Post(kChat, Chat()), 400, "'model' is required"));
  EXPECT_EQ(Post(kChat, Chat({{"model", "b"}})).status, 200);
}

TEST_F(CompletionsTest, AStreamAddsUpToTheAnswer) {
  Serve(DecoderFolder("llama"));
  HttpClient client(port);
  Received stream =
      client.Post(kChat, Chat({{"stream", true}, {"stream_options", {{"include_usage", true}}}}));
  EXPECT_EQ(stream.headers["content-type"], "text/event-stream");
  const std::vector<std::string> events = absl::StrSplit(stream.body, "\n\n", absl::SkipEmpty());
  ASSERT_GT(events.size(), 4);
  const auto data = [&](size_t index) { return Json::parse(events[index].substr(6)); };
  std::string text;
  for (size_t i = 0; i < events.size() - 2; ++i)
    text += data(i)["choices"][0]["delta"]["content"].get<std::string>();
  EXPECT_EQ(text, Greedy("chat").text);
  EXPECT_EQ(data(0)["choices"][0]["delta"]["role"], "assistant");
  EXPECT_TRUE(data(events.size() - 3)["choices"][0]["finish_reason"].is_string());
  EXPECT_EQ(data(events.size() - 2)["usage"]["completion_tokens"], Greedy("chat").ids.size());
  EXPECT_EQ(events.back(), "data: [DONE]");
  EXPECT_EQ(client.Get("/v1/models/m").json()["context_length"], 256);
}

TEST_F(CompletionsTest, ASeedRepeatsAnAnswer) {
  options.sequences = 2;  // The second answer then waits for the first.
  Serve(DecoderFolder("llama"));
  const Json first = Post(kChat, Chat({{"temperature", 3}, {"n", 2}, {"ignore_eos", true}})).json();
  EXPECT_NE(first["choices"][0]["message"], first["choices"][1]["message"]);
  const Json again = Post(kChat, Chat({{"temperature", 3},
                                       {"seed", first["seed"].get<int64_t>() + 1},
                                       {"ignore_eos", true}}))
                         .json();
  EXPECT_EQ(again["choices"][0]["message"], first["choices"][1]["message"]);
}

TEST_F(CompletionsTest, WhatCannotBeHonouredIsRefused) {
  options.limits.tokens = 100;
  Serve(DecoderFolder("llama"));
  const auto with = [&](const Json& changes) { return Post(kChat, Chat(changes)); };
  const auto saying = [](size_t bytes) {
    return Json::array({{{"role", "user"}, {"content", std::string(bytes, 'a')}}});
  };
  EXPECT_TRUE(
      IsRefusal(with({{"messages", saying(300)}, {"stream", true}}), 400, "context holds 256"));
  EXPECT_TRUE(
      IsRefusal(with({{"messages", saying(100'000)}}), 413, "too long for the model's context"));
  EXPECT_TRUE(IsRefusal(with({{"max_tokens", 101}}), 400, "limit is 100"));
  EXPECT_TRUE(IsRefusal(with({{"max_tokens", nullptr}}), 400, "limit is 100"));
  EXPECT_TRUE(IsRefusal(with({{"n", 0}}), 400, "'n' is 0"));
  EXPECT_TRUE(IsRefusal(with({{"temperature", -1}}), 400, "temperature is -1"));
  EXPECT_TRUE(IsRefusal(with({{"temperature", "hot"}}), 400, "expected a number"));
  EXPECT_TRUE(IsRefusal(with({{"temprature", 1}}), 400, "did you mean 'temperature'"));
  EXPECT_TRUE(
      IsRefusal(with({{"frequency_penalty", 0.5}}), 400, "'frequency_penalty' is not supported"));
  EXPECT_TRUE(IsRefusal(with({{"stop", {1}}}), 400, "'stop' must be"));
  EXPECT_TRUE(IsRefusal(with({{"model", "gpt"}}), 404, "the server has m"));
  EXPECT_TRUE(
      IsRefusal(Post(kComplete, R"({"prompt": [999999], "max_tokens": 1})"), 400, "the id 999999"));
  EXPECT_TRUE(IsRefusal(Post(kPredict, "{}"), 400, "writes text"));
  EXPECT_EQ(with({{"n", 0}}).json()["error"]["type"], "invalid_request_error");
}

TEST_F(CompletionsTest, OthersAreAnsweredBesideALongAnswerWhichEndsWhenItsClientLeaves) {
  options.sequences = 2;
  options.limits.tokens = 1'000'000;
  ServeEndless();
  for (const bool streams : {true, false}) {
    {
      const HttpClient leaving(port);
      leaving.Send(Endless(streams, /*answers=*/3));
      ASSERT_TRUE(Eventually([&] { return Metric(R"(scull_open_requests{model="m"})") == 1; }));
      EXPECT_EQ(Post(kChat, Chat()).json()["choices"][0]["message"]["content"],
                Greedy("chat").text);
    }
    ASSERT_TRUE(Eventually([&] {
      return Metric(R"(scull_requests_total{model="m",code="499"})") == (streams ? 1 : 2);
    }));
  }
  EXPECT_EQ(Metric(R"(scull_generated_tokens_total{model="m"})"), 2 * Greedy("chat").ids.size());
}

TEST_F(CompletionsTest, AFullQueueAndAFullServerSaySo) {
  options.limits.queue = 1;
  ServeEndless();
  {
    HttpClient first(port);
    first.Send(Endless(true));
    EXPECT_EQ(first.ReceiveHead().status, 200);
    Received second = Post(kChat, Chat());
    EXPECT_TRUE(IsRefusal(second, 503, "is full"));
    EXPECT_EQ(second.headers["retry-after"], "1");
  }
  options.limits.connections = 1;
  ServeEndless();
  HttpClient first(port);
  first.Send(Endless(true));
  EXPECT_EQ(first.ReceiveHead().status, 200);
  EXPECT_TRUE(IsRefusal(Get("/v2"), 503, "1 connections"));
}

}  // namespace
}  // namespace scull
