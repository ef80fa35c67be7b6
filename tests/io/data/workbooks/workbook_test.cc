#include "scull/tests/io/data/table_cells.h"

namespace scull {
namespace {

using testing::HasSubstr;

class WorkbookTest : public TableCellsTest {
 protected:
  void SetUp() override {
    if (!SCULL_WITH_WORKBOOKS) GTEST_SKIP() << "this build reads no workbooks";
  }

  // A table whose one row has those cells, under the header x and y.
  static WorkbookXml WithRow(const std::string& cells) {
    return {{{Text(AsSheetRows({{"x", "y"}}), "<row>", cells, "</row>")}}};
  }

  // The text of a number in a format, which is a built-in one's id or else a code.
  std::string Formatted(const char* number, const std::string& format,
                        const char* properties = "") {
    WorkbookXml workbook = WithRow(Text("<c s='1'><v>", number, "</v></c>"));
    const bool is_id = IsPlainNumber(format) && format[0] != '0';
    workbook.styles =
        Text("<numFmts><numFmt numFmtId='164' formatCode='", format, "'/></numFmts>",
             "<cellStyleXfs><xf numFmtId='14'/></cellStyleXfs><cellXfs><xf/><xf numFmtId='",
             is_id ? format : "164", "'/></cellXfs>");
    workbook.properties = properties;
    return Read(Xlsx(workbook)).at(1).at(0);
  }
};

TEST_F(WorkbookTest, ReadsAReportThatAnotherProgramSaved) {
  EXPECT_EQ(Read(FileContents(SavedTable("report.xlsx"))),
            (TextRows{{"day", "moment", "price", "paid", "y"},
                      {"2024-02-29", "2024-01-31 13:45:00", "0.1", "TRUE", "a"},
                      {"1900-01-01", "1999-12-31 23:59:59", "", "FALSE", "b"}}));
  for (const char* note : {"the sheet 'Data'", "line 3", "notes from line 7"})
    EXPECT_THAT(notes_, HasSubstr(note));
}

TEST_F(WorkbookTest, EachKindOfCellBecomesItsText) {
  const std::pair<const char*, const char*> cells[] = {
      {"<c t='s'><v>0</v></c>", "plain & \"simple\", too"},
      {"<c t='s'><v>1</v></c>", "two runs"},
      {"<c t='inlineStr'><is><r><t>a_x000D_\n</t></r><r><t>_x005F_x0041_</t></r></is></c>",
       "a\r\n_x0041_"},
      {"<c t='b'><v>1</v></c>", "TRUE"},
      {"<c t='e'><f>1/0</f><v>#DIV/0!</v></c>", "#DIV/0!"},
      {"<c><f>A1+1</f><v>0.10000000000000001</v></c>", "0.1"},
      {"<c t='str'><f>A1</f><v>text</v></c>", "text"},
      {"<c t='d'><v>2024-01-31T12:00:00</v></c>", "2024-01-31T12:00:00"},
      {"<x:c t='n'><x:v>1E5</x:v></x:c>", "100000"}};
  for (const auto& [xml, text] : cells) {
    WorkbookXml workbook = WithRow(xml);
    workbook.strings =
        "<si><t>plain &amp; \"simple\", too</t></si>"
        "<si><r><rPr><b/></rPr><t>two </t></r> <r><t>runs</t></r><rPh><t>guide</t></rPh></si>";
    EXPECT_EQ(Read(Xlsx(workbook)).at(1), (TextRow{text, ""})) << xml;
  }
}

TEST_F(WorkbookTest, TheNumberFormatTellsDatesAndTimesFromNumbers) {
  EXPECT_EQ(Formatted("45322", "14"), "2024-01-31");
  EXPECT_EQ(Formatted("43860", "14", "date1904='1'"), "2024-01-31");
  EXPECT_EQ(Formatted("59", "d-mmm"), "1900-02-28");
  EXPECT_EQ(Formatted("61", "mmm"), "1900-03-01");
  EXPECT_EQ(Formatted("45322.572916666664", "[$-409]dd/mm/yyyy;@"), "2024-01-31 13:45:00");
  EXPECT_EQ(Formatted("45322", "22"), "2024-01-31 00:00:00");
  EXPECT_EQ(Formatted("0.5729166667", "h:mm AM/PM"), "13:45:00");
  EXPECT_EQ(Formatted("1.5625", "[h]:mm"), "37:30:00");
  EXPECT_EQ(Formatted("0.0000173611", "mm:ss.0"), "00:00:01.500");
  EXPECT_EQ(Formatted("950", "00000"), "00950");
  for (const char* format : {"10", "General", "0.00 \"days\"", "[Red]#,##0\\ \\m", "0.0E+00"})
    EXPECT_EQ(Formatted("1234.5678", format), "1234.5678") << format;
}

TEST_F(WorkbookTest, SparseCellsKeepTheirPlacesAndErrorsNameTheSheetsRow) {
  const auto text = [](const char* place, const char* value) {
    return Text("<c r='", place, "' t='inlineStr'><is><t>", value, "</t></is></c>");
  };
  const std::string bytes =
      Xlsx({{{Text("<row r='2'>", text("B2", "x"), text("C2", "y"), text("AA2", "z"),
                   "</row><row r='3'>", text("C3", "a\nb"), "</row><row r='9'>", text("B9", "oops"),
                   text("AA9", "1"), text("AC9", "?"), "</row>")}}});
  EXPECT_EQ(Read(bytes), (TextRows{{"x", "y", "z"}, {"", "a\nb", ""}, {"oops", "", "1"}}));
  EXPECT_ERROR(ColumnReader::Of(Open(bytes).value(), {"x"})->ReadAll([](const RowView& row) {
    return row.Number(0).status();
  }),
               "table:9: column 'x'");
}

TEST_F(WorkbookTest, ATypedNumberHasAPointWhateverTheTextBesideItHas) {
  EXPECT_EQ(FirstNumber(Xlsx({{{AsSheetRows({{"x", "y"}, {"1.234", "0,5"}})}}})).value(), 1.234);
  EXPECT_EQ(FirstNumber(Xlsx({{{AsSheetRows({{"x", "y"}, {"0,5", "1.234"}})}}})).value(), 0.5);
}

TEST_F(WorkbookTest, TheSheetIsChosenOnlyIfOneCanBeMeant) {
  const auto sheet = [](const char* value, const char* attributes) {
    return WorkbookXml::Sheet{AsSheetRows({{"x", "y"}, {value, "a"}}), attributes};
  };
  WorkbookXml workbook = {
      {{"", "name='Empty'"}, sheet("1", "name='Old' state='hidden'"), sheet("2", "name='May'")}};
  EXPECT_EQ(FirstNumber(Xlsx(workbook)).value(), 2);
  workbook.sheets.push_back(sheet("3", "name='June'"));
  const std::string bytes = Xlsx(workbook);
  EXPECT_ERROR(Open(bytes), "any of the sheets 'May', 'June'", "csv.sheet");
  EXPECT_EQ(FirstNumber(bytes, {{.sheet = "june"}}).value(), 3);
  EXPECT_EQ(FirstNumber(bytes, {.trained = CsvOptions{.sheet = "Old"}}).value(), 1);
  EXPECT_ERROR(Open(bytes, {{.sheet = "July"}}), "'July'", "'Empty', 'Old', 'May', 'June'");
}

TEST_F(WorkbookTest, FaultsAndExcessesAreRefused) {
  std::string deep;
  for (int i = 0; i < 100; ++i) deep += "<a>";
  const std::pair<std::string, const char*> rows[] = {
      {"<c r='B2'><f>SUM(A:A)</f><v/></c>", "cell B2 has a formula but no value"},
      {"<c t='s'><v>0</v></c>", "cell A2 names a text"},
      {"<c><v>ten</v></c>", "'ten' is not a number"},
      {"<c r='B2'/><c r='A2'/>", "out of order"},
      {"<c r='ZZZZZZZZZZZZZZZZ2'/>", "beyond the last column"},
      {"</row><row r='99999999999'>", "beyond the last"},
      {"<c>", "bad XML"},
      {deep, "nests deeper"},
      {std::string(2 << 20, ' '), "over 1 MiB"}};
  for (const auto& [cells, message] : rows)
    EXPECT_ERROR(Open(Xlsx(WithRow(cells))), "table", message);

  std::map<std::string, std::string> parts = PartsOf(WithRow("<c><v>1</v></c>"));
  EXPECT_ERROR(Open(Zip(parts, /*extra_size=*/1 << 30)), "unpacks to over 500 times");
  parts["xl/workbook.xml"].insert(0, "<!DOCTYPE a [<!ENTITY b 'c'>]>");
  EXPECT_ERROR(Open(Zip(parts)), "document type");
  parts.erase("xl/workbook.xml");
  EXPECT_ERROR(Open(Zip(parts)), "lacks its part 'xl/workbook.xml'");
}

TEST_F(WorkbookTest, AFewCellsCannotStandForAHugeTable) {
  WorkbookXml workbook = WithRow("");
  for (int i = 0; i < 6000; ++i) workbook.sheets[0].rows += "<row><c r='XFD'><v>1</v></c></row>";
  EXPECT_ERROR(Open(Xlsx(workbook)), "unpacks to over 500 times");
}

}  // namespace
}  // namespace scull
