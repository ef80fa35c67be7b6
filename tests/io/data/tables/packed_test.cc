// Tables that are compressed or come from a stream, and the blocks that all formats share.
#include <sstream>

#include "scull/io/data/tables/spool.h"
#include "scull/tests/io/data/table_cells.h"

namespace scull {
namespace {

using testing::ElementsAre;
using PackedTest = TableCellsTest;

const TextRows kPackedCells = {{"x", "y"}, {"1", "Z\u00FCrich"}, {"2", "b"}};

TEST_F(PackedTest, GzipIsToldByContentAndMayHoldAnyText) {
  for (const std::string& bytes :
       {Gzip(AsCsv(kPackedCells)), Gzip(AsCsv(kPackedCells, "\t")), Gzip(AsJsonLines(kPackedCells)),
        Gzip("x,y\n1,Z\xFCrich\n") + Gzip("2,b\n")})
    EXPECT_EQ(Read(bytes), kPackedCells);
  EXPECT_FALSE(IsRawData(dir_.Write("t.gz", Gzip(std::string("\0\0\x08\x01\0\0\0\1a", 9)))));
}

TEST_F(PackedTest, DamagedGzipAndBombsAreRefused) {
  std::string bytes = Gzip(AsCsv(SalesRows()));
  EXPECT_ERROR(Open(bytes.substr(0, bytes.size() - 9)), "table", "truncated");
  bytes[bytes.size() - 5] ^= 1;
  EXPECT_ERROR(Open(bytes), "table", "bad gzip data");
  EXPECT_ERROR(Open(Gzip(Gzip(AsCsv(kPackedCells)))), "gzipped twice");
  const std::string megabyte = Gzip(std::string(1 << 20, '\n'));
  std::string bomb;
  for (int i = 0; i < 10'000; ++i) bomb += megabyte;
  EXPECT_ERROR(Open(bomb), "unpacks to over 500 times its size");
}

TEST_F(PackedTest, FormatsThatAreNotReadAreRefusedByName) {
  EXPECT_ERROR(Open("\xD0\xCF\x11\xE0...."), "encrypted workbook, or an old .xls",
               "save it as .xlsx");
  EXPECT_ERROR(Open(Zip({{"mimetype", ""}, {"content.xml", ""}})), ".ods workbook");
  EXPECT_ERROR(Open(Zip({{"[Content_Types].xml", ""}, {"xl/workbook.bin", ""}})), ".xlsb workbook");
  EXPECT_ERROR(Open(Zip({{"rows.csv", "x,y\n"}})), "unpack it first");
  EXPECT_ERROR(Open("\x28\xB5\x2F\xFD...."), "zstd");
  EXPECT_EQ(Read("PAR1,y\n1,a\n").size(), 2);
}

TEST_F(PackedTest, AStreamMayHoldAnyFormat) {
  for (const std::string& bytes : {AsCsv(kPackedCells), Gzip(AsJsonLines(kPackedCells))}) {
    std::istringstream stream(bytes);
    ASSERT_OK_AND_ASSIGN(const RawData data, RawData::FromStream(stream, "a pipe"));
    EXPECT_EQ(CellsOf(data).value(), kPackedCells);
  }
  std::istringstream nothing;
  EXPECT_ERROR(RawData::FromStream(nothing, "a pipe"), "a pipe is empty");
}

TEST(SpoolTest, ReadsAcrossTheEndOfItsMemory) {
  const auto spool = std::make_shared<Spool>();
  ASSERT_OK(spool->Append(std::string((8 << 20) - 2, '.')));
  const uint64_t start = spool->size();
  for (const char* piece : {"a", "bcd", "e"}) ASSERT_OK(spool->Append(piece));
  std::string text(5, '\0');
  ASSERT_OK(spool->Since(start)->ReadAt(0, std::as_writable_bytes(std::span(text))));
  EXPECT_EQ(text, "abcde");
  EXPECT_ERROR(spool->Since(start)->ReadAt(1, std::as_writable_bytes(std::span(text))),
               "ends early");
}

TEST_F(PackedTest, BlocksDoNotDependOnTheFormat) {
  // A row weighs 3 * 8 + 1000 bytes. The first has no `late`, which JSON Lines then finds later.
  TextRows rows = {{"text", "y", "late"}};
  for (int i = 0; i < 150; ++i) rows.push_back({std::string(1000, 'a'), "b", i < 70 ? "" : "1.50"});
  std::vector<std::string> files = {AsCsv(rows), AsJsonLines(rows), Gzip(AsCsv(rows, "\t"))};
  if (SCULL_WITH_WORKBOOKS) files.push_back(Xlsx({{{AsSheetRows(rows)}}}));
  for (const std::string& bytes : files)
    EXPECT_THAT(Open(bytes).value().row_set().sources[0]->block_rows, ElementsAre(64, 64, 22));
}

}  // namespace
}  // namespace scull
