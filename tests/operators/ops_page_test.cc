// Keeps the table in docs/reference/ops.md equal to the registry. With SCULL_UPDATE_DOCS set, the
// test rewrites the table instead of comparing it.
#include <cstdlib>
#include <regex>

#include "absl/strings/str_join.h"
#include "scull/framework/op_def.h"
#include "scull/operators/standard_ops.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"
#include "scull/tools/conform/op_trial.h"

namespace scull {
namespace {

// An op says how many inputs it takes when it is given another number.
std::string InputCount(const OpDef& def, bool takes_none) {
  const std::string error(def.Infer(Types(takes_none ? 9 : 0), {}).status().message());
  std::smatch count;
  EXPECT_TRUE(std::regex_search(error, count, std::regex("it takes (.+) inputs"))) << def.type();
  return std::regex_replace(count.str(1), std::regex(Text("to ", OpDef::kAnyNumber)), "or more");
}

std::string Attributes(const OpDef& def, const Attrs& example) {
  std::vector<std::string> cells;
  for (const auto& [name, value] : example.values()) {
    const absl::StatusOr<Attrs> defaults = def.CompleteAttrs(example.Without(name));
    cells.push_back(defaults.ok() ? Text("`", name, "` = ", defaults->values().at(name))
                                  : Text("**`", name, "`**"));
  }
  return absl::StrJoin(cells, ", ");
}

std::string TypesOf(const Program& program, const std::vector<std::string>& names) {
  std::vector<std::string> types;
  for (const std::string& name : names) types.push_back(Text(program.FindVar(name)->type));
  return absl::StrJoin(types, ", ");
}

// The op's row, from the first case of its record.
absl::StatusOr<std::string> RowOf(const OpRecord& record) {
  const OpDef& def = *StandardOps().Find(record.type);
  const DType dtype = Includes(record.takes, DType::kFloat32) ? DType::kFloat32 : DType::kInt32;
  SCULL_ASSIGN_OR_RETURN(const OpTrial::Built built,
                         OpTrial(record, record.cases.front(), dtype).Build(Form::kSymbolic));
  const std::vector<OpDesc>& ops = built.program.ops();
  const auto op = std::ranges::find(ops, record.type, &OpDesc::type);
  if (op == ops.end()) return InvalidArgument("the first case has no op '", record.type, "'");
  return Text("| `", record.type, "` | ", InputCount(def, op->inputs.empty()), " | ",
              Attributes(def, op->attrs), " | `(", TypesOf(built.program, op->inputs), ") -> ",
              TypesOf(built.program, op->outputs), "` |\n");
}

TEST(OpsPageTest, ListsEveryStandardOp) {
  constexpr char kHeading[] = "| op | inputs | attributes | example |\n| --- | --- | --- | --- |\n";
  std::map<std::string, std::string> rows;
  for (const OpRecord& record : OpRecords()) {
    ASSERT_OK_AND_ASSIGN(rows[record.type], RowOf(record));
  }
  const std::string path = SCULL_SOURCE_DIR "/docs/reference/ops.md", page = FileContents(path);
  std::string wanted = page.substr(0, page.find(kHeading)) + kHeading;
  for (const std::string& type : StandardOps().Names()) wanted += rows[type];
  if (std::getenv("SCULL_UPDATE_DOCS") != nullptr) return SetFileContents(path, wanted);
  EXPECT_EQ(page, wanted) << "to rewrite it, run this test with SCULL_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace scull
