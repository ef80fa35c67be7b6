// A build without an optional part says which option brings it.
#include "scull/io/formats/gguf_export.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/io/hub/hub.h"
#include "scull/tests/io/data/reading.h"

namespace scull {
namespace {

TEST(MissingPartsTest, ImportAndExportNameTheOption) {
  EXPECT_ERROR(ImportedModel::Load("net.onnx"), "net.onnx", "SCULL_WITH_IMPORTERS=OFF");
  EXPECT_ERROR(ExportOnnx("out.onnx", {}), "out.onnx", "SCULL_WITH_IMPORTERS=OFF");
  EXPECT_ERROR(WriteGguf({}, "out.gguf", GgufType::kQ8_0), "out.gguf", "SCULL_WITH_IMPORTERS=OFF");
}

TEST(MissingPartsTest, ADownloadNamesTheOption) {
  EXPECT_ERROR(FetchHubModel("hf:owner/net", {.offline = true}), "hf:owner/net",
               "SCULL_WITH_HUB=OFF");
}

TEST(MissingPartsTest, AnImageNamesTheOption) {
  EXPECT_ERROR(AllRows(RawData::FromImages({"\x89PNG"}),
                       {{{.type = ColumnType::kImage, .image = {.height = 3, .width = 5}}}}),
               "image 0", "SCULL_WITH_IMAGE_CODECS=OFF");
}

TEST(MissingPartsTest, AWorkbookNamesTheOption) {
  const TempDir dir;
  EXPECT_ERROR(RawData::Open({dir.Write("t.xlsx", "PK\3\4")}), "t.xlsx",
               "SCULL_WITH_WORKBOOKS=OFF");
}

}  // namespace
}  // namespace scull
