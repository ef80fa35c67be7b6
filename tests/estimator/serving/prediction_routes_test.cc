// The routes for tensors, rows and embeddings.
#include <cstring>

#include "absl/strings/escaping.h"
#include "scull/io/data/images/mask.h"
#include "scull/io/formats/imported_model.h"
#include "scull/tests/estimator/serving/serving_test.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"

namespace scull {
namespace {

using TensorRouteTest = ServingTest;
using RowRouteTest = ServingTest;

std::string Input(const std::string& datatype, const std::string& shape, const std::string& data) {
  return Text(R"({"inputs": [{"name": "x", "datatype": ")", datatype, R"(", "shape": )", shape,
              R"(, "data": )", data, "}]}");
}

TEST_F(TensorRouteTest, DescribesTheModel) {
  Serve(LineModel());
  EXPECT_EQ(Get("/v2/models/m/versions/1").json(),
            Json::parse(R"({"name": "m", "versions": ["1"], "platform": "scull",
      "inputs": [{"name": "id", "datatype": "INT64", "shape": [-1]}, {"name": "x", "datatype": "FP32", "shape": [-1, 2]}],
      "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1]}]})"));
  EXPECT_TRUE(IsRefusal(Get("/v2/models/m/versions/2/ready"), 404, "at version 1"));
  EXPECT_TRUE(IsRefusal(Post(kPredict, "{}"), 400, "/v2/models/m/infer"));
  EXPECT_TRUE(IsRefusal(Post("/v1/embeddings", "{}"), 400, "does not embed"));
  EXPECT_TRUE(IsRefusal(Post("/v1/completions", "{}"), 400, "does not write"));
}

TEST_F(TensorRouteTest, EachTypeKeepsItsValuesAndRefusesOthers) {
  const std::tuple<DType, const char*, const char*, const char*> cases[] = {
      {DType::kFloat32, "FP32", "[0.1,null]", "[1e39,0]"},
      {DType::kFloat64, "FP64", "[0.30000000000000004,-1e+300]", "[\"1\",0]"},
      {DType::kFloat16, "FP16", "[65504,-0.5]", "[70000,0]"},
      {DType::kBFloat16, "BF16", "[256,-0.5]", "[true,0]"},
      {DType::kBool, "BOOL", "[true,false]", "[2,0]"},
      {DType::kInt8, "INT8", "[-128,127]", "[128,0]"},
      {DType::kInt64, "INT64", "[-9223372036854775807,9007199254740993]", "[0.5,0]"},
      {DType::kUInt64, "UINT64", "[0,18446744073709551615]", "[-1,0]"}};
  for (const auto& [dtype, name, good, bad] : cases) {
    Serve(EchoModel(dtype));
    const std::string echoed = Text(R"("datatype":")", name, R"(","shape":[1, 2],"data":)", good);
    EXPECT_THAT(Post(kInfer, Input(name, "[1, 2]", good)).body, HasSubstr(echoed));
    EXPECT_THAT(Post(kInfer, Input(name, "[1, 2]", Text("[", good, "]"))).body, HasSubstr(echoed));
    EXPECT_TRUE(IsRefusal(Post(kInfer, Input(name, "[1, 2]", bad)), 400, "input 'x': element 0"))
        << name;
  }
}

TEST_F(TensorRouteTest, BinaryDataFollowsTheJson) {
  Serve(EchoModel(DType::kInt16));
  const std::string json =
      R"({"id": "a\"b", "parameters": {"binary_data_output": true}, "inputs": [{"name": "x",
      "datatype": "INT16", "shape": [2, 1], "parameters": {"binary_data_size": 4}}]})";
  const auto with = [&](const std::string& bytes, size_t length) {
    return Post(kInfer, json + bytes, Text("Inference-Header-Content-Length: ", length, "\r\n"));
  };
  Received received = with("abcd", json.size());
  const size_t length = std::stoul(received.headers["inference-header-content-length"]);
  EXPECT_EQ(received.body.substr(length), "abcd");
  EXPECT_EQ(Json::parse(received.body.substr(0, length)),
            Json::parse(R"({"model_name": "m", "model_version": "1", "id": "a\"b",
      "outputs": [{"name": "y", "datatype": "INT16", "shape": [2, 1], "parameters": {"binary_data_size": 4}}]})"));
  EXPECT_TRUE(IsRefusal(with("abc", json.size()), 400, "3 bytes follow"));
  EXPECT_TRUE(IsRefusal(with("abcde", json.size()), 400, "belong to no input"));
  EXPECT_TRUE(IsRefusal(with("abcd", 9999), 400, "but the body has"));
}

TEST_F(TensorRouteTest, ShapesAreCheckedBeforeMemoryIsTaken) {
  options.limits.rows = 2;
  options.limits.tokens = 3;
  Serve(EchoModel(DType::kInt64));
  const auto with = [&](const char* shape, const char* data) {
    return Post(kInfer, Input("INT64", shape, data));
  };
  EXPECT_TRUE(IsRefusal(with("[3, 1]", "[1, 2, 3]"), 413, "3 rows"));
  EXPECT_TRUE(IsRefusal(with("[0, 99999999999]", "[]"), 413, "positions"));
  EXPECT_TRUE(IsRefusal(with("[2, 2]", "[1, 2, 3, 4]"), 413, "4 tokens"));
  EXPECT_TRUE(IsRefusal(with("[1, 1, 99999999999]", "[1]"), 400, "does not fit"));
  EXPECT_TRUE(IsRefusal(with("[2, 1]", "[[1, 2], []]"), 400, "does not fit"));
  EXPECT_TRUE(IsRefusal(with("[1, -1]", "[1]"), 400, "a list of sizes"));
  EXPECT_TRUE(IsRefusal(with("[1]", "[1]"), 400, "'x'"));
  EXPECT_TRUE(IsRefusal(Post(kInfer, R"({"input": []})"), 400, "did you mean 'inputs'"));
  EXPECT_TRUE(IsRefusal(Post(kInfer, R"({"inputs": []})"), 400, "lacks the input 'x'"));
}

std::string GreyPng(int level, int64_t side = 1) {
  return *EncodeMask({side, side, std::vector<MaskValue>(side * side, level)});
}
std::string Grey(int level) { return absl::Base64Escape(GreyPng(level)); }

TEST_F(RowRouteTest, RowsAreReadAsJsonLinesAre) {
  Serve(PhotoTableModel());
  const Received received = Post(kPredict, Text(R"({"instances": [
      {"name": "=a\"", "size": "small", "Photo": ")",
                                                Grey(7), R"("},
      {"name": 12, "size": 1.50, "photo": {"b64": ")",
                                                Grey(8), R"("}, "unused": [{"a": NaN}]},
      {"size": "huge", "photo": "data:image/png;base64,)",
                                                Grey(9), "\"}]}"));
  ASSERT_EQ(received.status, 200) << received.body;
  EXPECT_EQ(received.json()["predictions"], Json::parse(R"([{"name": "=a\"", "prediction": 1007},
      {"name": "12", "prediction": 2008}, {"name": "", "prediction": 9}])"));
  EXPECT_THAT(received.json()["warnings"][0].get<std::string>(),
              HasSubstr("never saw, such as 'huge'"));
}

TEST_F(RowRouteTest, AKeptColumnDoesNotHideThePrediction) {
  Serve(PhotoTableModel());
  const Json row = {{"prediction", "mine"}, {"size", "small"}, {"photo", Grey(1)}};
  EXPECT_EQ(
      Post(kPredict, Json({{"instances", Json::array({row})}}).dump()).json()["predictions"][0],
      Json({{"prediction", 1001}, {"prediction.1", "mine"}}));
}

TEST_F(RowRouteTest, NoCellOpensAFile) {
  Serve(PhotoTableModel());
  // The first name is also good base64, with or without the folder's own dashes.
  for (const std::string& path : {dir.Write("abcd", GreyPng(1)), dir.Write("a.png", GreyPng(1))}) {
    for (const std::string& cell : {path, "file://" + path, absl::Base64Escape(path)}) {
      const Received received =
          Post(kPredict, Json({{"instances", {{{"size", "small"}, {"photo", cell}}}}}).dump());
      EXPECT_TRUE(IsRefusal(received, 400, "row 1: column 'photo'")) << cell;
    }
  }
}

TEST_F(RowRouteTest, BadRowsAreNamed) {
  options.limits.rows = 2;
  Serve(PhotoTableModel());
  const auto with = [&](const std::string& rows) {
    return Post(kPredict, R"({"instances": )" + rows + "}");
  };
  EXPECT_TRUE(IsRefusal(with(Text(R"([{"sise": "small", "photo": ")", Grey(1), "\"}]")), 400,
                        "no column 'size'; did you mean 'sise'"));
  EXPECT_TRUE(IsRefusal(with(R"([{}, {"size": 1, "size": 2}])"), 400,
                        "row 2: the key 'size' is given twice"));
  EXPECT_TRUE(IsRefusal(with(R"(["small"])"), 400, "must be an object"));
  EXPECT_TRUE(IsRefusal(with("[[1, 2]]"), 400, "row 1 is a list"));
  EXPECT_TRUE(IsRefusal(with(R"([{"size": 1}, {"Size": 2}])"), 400, "spell it in one way"));
  EXPECT_TRUE(IsRefusal(with("[]"), 400, "no rows"));
  EXPECT_TRUE(IsRefusal(with("[{}, {}, {}]"), 413, "over 2 rows"));
  EXPECT_TRUE(IsRefusal(with(Text(R"([{"size": ")", std::string((1 << 20) + 1, 'a'), "\"}]")), 413,
                        "has over 1048576 bytes"));
  EXPECT_TRUE(IsRefusal(with("[{]"), 400, "bad JSON"));
  for (const char* body : {"{}", "[]", "3", R"({"instances": {}})", R"({"rows": []})",
                           R"({"instances": [], "instances": []})"})
    EXPECT_TRUE(IsRefusal(Post(kPredict, body), 400, R"(expected {"instances": [)")) << body;
}

TEST_F(RowRouteTest, AKeyThatOnlySomeRowsMisspellIsRefused) {
  Serve(PhotoTableModel());
  const auto with = [&](Json first, Json second) {
    first["photo"] = second["photo"] = Grey(1);
    return Post(kPredict, Json({{"instances", Json::array({first, second})}}).dump());
  };
  EXPECT_TRUE(IsRefusal(with({{"size", "small"}}, {{"sise", "small"}}), 400,
                        "row 2 lacks 'size' and has the key 'sise'"));
  EXPECT_TRUE(IsRefusal(with({{"extent", "small"}, {"id", 1}}, {{"Size", "small"}, {"id", 2}}), 400,
                        "row 1 lacks 'size' and has the key 'extent'"));
  // An extra key beside the column, a kept column, and a missing value that is written out.
  EXPECT_EQ(with({{"size", "small"}, {"ids", {1}}}, {{"ids", {2, 3}}}).status, 200);
  EXPECT_EQ(with({{"size", "small"}}, {{"name", "b"}}).status, 200);
  EXPECT_EQ(with({{"size", "small"}}, {{"size", nullptr}, {"note", "b"}}).status, 200);
}

TEST(RawDataTest, AnImageOfTooManyPixelsIsRefused) {
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Create(PhotoTableModel()));
  const std::vector<RawRow> rows = {{{"size", "small"}, {"photo", GreyPng(1, 10)}}};
  EXPECT_OK(predictor.EncodeRows(RawData::FromRowsWithImages(rows, 100)));
  EXPECT_ERROR(predictor.EncodeRows(RawData::FromRowsWithImages(rows, 99)),
               "10 by 10, over 99 pixels");
}

Predictor PredictorOf(const std::string& fixture) {
  return *Predictor::Create(*ImportedModel::Load(FixtureFolder(fixture))->ToInferenceModel());
}

TEST_F(RowRouteTest, ALoneImageMayBeTheBody) {
  Serve(FixtureFolder("resnet"));
  const std::string png = GreyPng(90, 40);
  const Received bare = Post(kPredict, png, "Content-Type: image/png\r\n");
  ASSERT_EQ(bare.status, 200) << bare.body;
  const Tensor expected = PredictorOf("resnet").PredictImages({png})->at("probabilities");
  const std::string first_class = PredictorOf("resnet").model().info.class_names[0];
  EXPECT_EQ(bare.json()["predictions"][0]["probability_" + first_class].get<float>(),
            expected.data<float>()[0]);
  const std::string text = absl::Base64Escape(png);
  for (const Json& instance :
       {Json(text), Json({{"b64", text}}), Json({{"image", {{"b64", text}}}})})
    EXPECT_EQ(Post(kPredict, Json({{"instances", Json::array({instance})}}).dump()).body,
              bare.body);
}

TEST_F(RowRouteTest, EmbeddingsAreThePredictors) {
  Serve(FixtureFolder("bert_body"));
  const Tensor expected = PredictorOf("bert_body")
                              .PredictRows({{{"text", "a b"}}, {{"text", "c"}}})
                              ->at("sentence_embedding");
  const Json listed = Post("/v1/embeddings", R"({"input": ["a b", "c"]})").json();
  const Json packed = Post("/v1/embeddings",
                           R"({"model": "m", "input": ["a b", "c"], "encoding_format": "base64"})")
                          .json();
  EXPECT_EQ(listed["usage"]["prompt_tokens"], 7);
  for (int row = 0; row < 2; ++row) {
    const Tensor vector = *expected.Rows(row, row + 1);
    EXPECT_THAT(listed["data"][row]["embedding"].get<std::vector<float>>(),
                testing::ElementsAreArray(vector.data<float>().data(), vector.size()));
    EXPECT_EQ(
        packed["data"][row]["embedding"],
        absl::Base64Escape({reinterpret_cast<const char*>(vector.bytes()), vector.byte_size()}));
  }
  EXPECT_TRUE(IsRefusal(Post("/v1/embeddings", R"({"input": [[1, 2]]})"), 400, "ids"));
  EXPECT_TRUE(IsRefusal(Post("/v1/embeddings", R"({"input": "a", "dimensions": 3})"), 400,
                        "'dimensions' is not supported"));
}

TEST_F(RowRouteTest, ALargeRequestRunsInPiecesAndKeepsItsOrder) {
  Serve(FixtureFolder("bert_body"));
  std::vector<std::string> texts;
  for (int row = 0; row < 50; ++row) {
    std::string& text = texts.emplace_back();
    for (int word = 0; word < row * 7 % 23; ++word)
      text += Text(static_cast<char>('a' + (row + word) % 5), " ");
  }
  const Json data = Post("/v1/embeddings", Json({{"input", texts}}).dump()).json()["data"];
  EXPECT_GT(Metric(R"(scull_batches_total{model="m"})"), 3);
  const Predictor predictor = PredictorOf("bert_body");
  for (size_t row = 0; row < texts.size(); ++row) {
    const Tensor alone = predictor.PredictRows({{{"text", texts[row]}}})->at("sentence_embedding");
    for (int64_t i = 0; i < alone.size(); ++i)
      EXPECT_NEAR(data[row]["embedding"][i].get<double>(), alone.At(i), 1e-5);
  }
}

}  // namespace
}  // namespace scull
