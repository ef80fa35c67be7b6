// An ONNX model can come from memory, and be fitted to the inputs that decide its shapes.
#include <string_view>

#include "scull/tests/estimator/c/handles.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using CImport = std::shared_ptr<ScullImport>;

// A protobuf field of less than 128 bytes.
std::string Nested(int number, const std::string& contents) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(contents.size())} +
         contents;
}
std::string Number(int number, char value) { return {static_cast<char>(number << 3), value}; }

// A graph's input or output with one axis. In ONNX, float32 is type 1 and int64 is type 7.
std::string Port(const std::string& name, char type, char size) {
  return Nested(1, name) +
         Nested(2, Nested(1, Number(1, type) + Nested(2, Nested(1, Number(1, size)))));
}

// The model y = op(x, shape), with more of the graph's fields if they are given.
std::string Model(const std::string& op, const std::string& more = "") {
  const std::string node = Nested(1, "x") + Nested(1, "shape") + Nested(2, "y") + Nested(4, op);
  const std::string graph = Nested(1, node) + Nested(11, Port("x", 1, 6)) +
                            Nested(11, Port("shape", 7, 2)) + Nested(12, Nested(1, "y")) + more;
  return Number(1, 8) + Nested(7, graph) + Nested(8, Number(2, 17));
}

absl::StatusOr<CImport> Parse(std::string_view bytes) {
  return Make(scull_import_free, scull_import_parse, bytes.data(), bytes.size());
}

absl::StatusOr<CPredictor> Fit(const CImport& imported, const TensorMap& example) {
  return Make(scull_predictor_free, scull_import_fit, imported.get(), Views(example).data(),
              example.size(), nullptr);
}

Tensor SixValues(const Ints& dims) {
  return *Tensor::FromValues(dims, std::vector<float>{1, 2, 3, 4, 5, 6});
}

TensorMap Reshaping(const Ints& shape) {
  return {{"x", SixValues({6})}, {"shape", *Tensor::FromValues({2}, shape)}};
}

class CImportTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "this build has no importers";
  }

  const TempDir dir_;
};

TEST_F(CImportTest, FitsOneModelToSeveralExamples) {
  ASSERT_OK_AND_ASSIGN(CImport imported, Parse(Model("Reshape")));
  EXPECT_ERROR(Fit(imported, {}), "shape");
  ASSERT_OK_AND_ASSIGN(const CPredictor wide, Fit(imported, Reshaping({2, 3})));
  ASSERT_OK_AND_ASSIGN(const CPredictor tall, Fit(imported, Reshaping({3, 2})));
  imported.reset();  // The predictors need neither it, nor its bytes, nor their examples.
  EXPECT_EQ(Predict(wide, Reshaping({2, 3}))->at("y"), SixValues({2, 3}));
  EXPECT_EQ(Predict(tall, Reshaping({3, 2}))->at("y"), SixValues({3, 2}));
  EXPECT_ERROR(Predict(wide, Reshaping({3, 2})), "code 1", "decides a shape");
}

TEST_F(CImportTest, FitsAFile) {
  const std::string path = dir_.Path("model.onnx");
  SetFileContents(path, Model("Reshape"));
  ASSERT_OK_AND_ASSIGN(const CImport imported,
                       Make(scull_import_free, scull_import_load, path.c_str()));
  EXPECT_EQ(Predict(Fit(imported, Reshaping({1, 6})).value(), Reshaping({1, 6}))->at("y"),
            SixValues({1, 6}));
}

TEST_F(CImportTest, RefusesBadBytes) {
  EXPECT_ERROR(Parse(Model("Reshape").substr(0, 30)), "code 3");
  EXPECT_ERROR(Parse(Model("Juggle")), "code 4", "Juggle");
  EXPECT_ERROR(Parse({}), "bytes is NULL");
  EXPECT_ERROR(Make(scull_import_free, scull_import_load, nullptr), "path is NULL");
  EXPECT_ERROR(Fit(nullptr, {}), "imported is NULL");
  scull_import_free(nullptr);
}

TEST_F(CImportTest, BytesCannotNameAFile) {
  const std::string place = Nested(1, "location") + Nested(2, "w.bin");
  const std::string weight =
      Number(1, 2) + Number(2, 7) + Nested(8, "shape") + Nested(13, place) + Number(14, 1);
  EXPECT_ERROR(Parse(Model("Reshape", Nested(5, weight))), "w.bin is not among the bytes");
}

}  // namespace
}  // namespace scull
