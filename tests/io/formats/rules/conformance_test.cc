// ONNX's own backend cases. Each must pass, or be refused by name.
//
// The cases are those of Debian 12's libonnx-testdata, and SCULL_ONNX_DATA names another place for
// them. With SCULL_UPDATE_DOCS set, the test rewrites the
// table in docs/reference/onnx-ops.md instead of comparing it.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/predictor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/tensor_file.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

constexpr double kRelativeTolerance = 1e-3, kAbsoluteTolerance = 1e-7;

constexpr char kRandom[] = "random values";
constexpr char kDisputed[] = "ONNX Runtime contradicts the stored outputs too";
constexpr char kTruncated[] = "the stored output is cut to bfloat16, where ONNX now rounds";
constexpr char kMisfit[] = "the stored inputs do not fit the model, and ONNX Runtime refuses them";

// Their values are not compared, but their types and shapes are, except where those are the reason.
const std::map<std::string, std::string> kExempt = {
    {"test_bernoulli", kRandom},
    {"test_bernoulli_double", kRandom},
    {"test_bernoulli_double_expanded", kRandom},
    {"test_bernoulli_expanded", kRandom},
    {"test_bernoulli_seed", kRandom},
    {"test_bernoulli_seed_expanded", kRandom},
    {"test_training_dropout", kRandom},
    {"test_training_dropout_default", kRandom},
    {"test_training_dropout_default_mask", kRandom},
    {"test_training_dropout_mask", kRandom},
    {"test_maxunpool_export_with_output_shape", kDisputed},
    {"test_resize_downsample_scales_cubic_align_corners", kDisputed},
    {"test_resize_downsample_scales_linear_align_corners", kDisputed},
    {"test_cast_FLOAT_to_BFLOAT16", kTruncated},
    {"test_castlike_BFLOAT16_to_FLOAT", kMisfit},
    {"test_castlike_BFLOAT16_to_FLOAT_expanded", kMisfit},
    {"test_castlike_FLOAT_to_BFLOAT16", kMisfit},
    {"test_castlike_FLOAT_to_BFLOAT16_expanded", kMisfit},
};

absl::StatusOr<Tensor> ReadTensor(const std::string& folder, const char* kind, size_t index) {
  onnx::Tensor stored;
  const std::string path = JoinPath(folder, Text(kind, "_", index, ".pb"));
  if (!stored.ParseFromString(FileContents(path))) return absl::DataLossError(path);
  // NumPy has no bfloat16, so the cases that need it were stored with its bits as uint16.
  if (absl::StrContains(folder, "BFLOAT16") && stored.data_type() == ToOnnxType(DType::kUInt16))
    stored.set_data_type(onnx::kBFloat16);
  return FromOnnxTensor(stored);
}

absl::Status Compare(const Tensor& actual, const Tensor& expected, bool values_too) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims())
    return absl::InternalError(Text("it is ", actual, ", expected ", expected));
  if (!values_too || actual == expected) return {};
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual.At(i), wanted = expected.At(i);
    const double allowed = kAbsoluteTolerance + kRelativeTolerance * std::abs(wanted);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (IsFloat(actual.dtype()) && std::isfinite(wanted) && std::abs(got - wanted) <= allowed)
      continue;
    return absl::InternalError(Text("element ", i, " is ", got, ", expected ", wanted));
  }
  return IsFloat(actual.dtype()) ? absl::OkStatus() : absl::InternalError("the low bits differ");
}

absl::Status RunCase(const std::string& folder) {
  SCULL_ASSIGN_OR_RETURN(const auto model, ImportedModel::Load(JoinPath(folder, "model.onnx")));
  const std::string data = JoinPath(folder, "test_data_set_0");
  TensorMap inputs;
  for (const std::string& name : model.inputs()) {
    SCULL_ASSIGN_OR_RETURN(Tensor input, ReadTensor(data, "input", inputs.size()));
    inputs[name] = std::move(input);
  }
  SCULL_ASSIGN_OR_RETURN(const InferenceModel inference, model.ToInferenceModel(inputs));
  SCULL_ASSIGN_OR_RETURN(const auto predictor,
                         Predictor::Create(inference, {.executor = {.threads = 1}}));
  SCULL_ASSIGN_OR_RETURN(TensorMap outputs, predictor.Predict(inputs));
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    const std::string& name = model.outputs()[i];
    SCULL_ASSIGN_OR_RETURN(const Tensor stored, ReadTensor(data, "output", i));
    SCULL_ASSIGN_OR_RETURN(const Tensor expected, WidenHalves(stored));
    SCULL_RETURN_IF_ERROR(
        WithContext(Compare(outputs[name], expected, !kExempt.contains(BaseName(folder))), name));
  }
  return {};
}

void CollectOps(const onnx::Graph& graph, std::set<std::string>& ops) {
  for (const onnx::Node& node : graph.node()) {
    ops.insert(node.op_type());
    for (const onnx::Attribute& attribute : node.attribute()) CollectOps(attribute.g(), ops);
  }
}

// The causes alone, without the file and the nodes.
std::set<std::string> Reasons(const absl::Status& refusal) {
  const std::string message = Text(refusal.message());
  const Strings items = absl::StrSplit(message.substr(message.rfind(": ") + 2), "; ");
  std::set<std::string> reasons;
  for (const std::string& item : items) {
    const size_t node = item.find(" in '");
    reasons.insert(node == std::string::npos ? item : item.substr(0, node) + " is not supported");
  }
  return reasons;
}

struct Row {
  int passed = 0, refused = 0, exempt = 0;
  std::set<std::string> reasons;
};

struct Results {
  Row total;
  std::map<std::string, Row> by_op;
};

Results RunSuite(const std::string& suite) {
  Results results;
  const Strings names = FileSystem::Default().List(suite).value();
  for (const std::string& name : names) {
    onnx::Model stored;
    EXPECT_TRUE(stored.ParseFromString(FileContents(JoinPath(suite, name + "/model.onnx"))));
    std::set<std::string> ops;
    CollectOps(stored.graph(), ops);
    const bool single = stored.graph().node_size() == 1 && !absl::StrContains(name, "_expanded");
    Row& row = results.by_op[single ? stored.graph().node(0).op_type() : "graphs of several ops"];
    const auto count = [&](int Row::* column) { ++(row.*column), ++(results.total.*column); };

    const absl::Status status = RunCase(JoinPath(suite, name));
    const bool misfit =
        kExempt.contains(name) && kExempt.at(name) == kMisfit && absl::IsInvalidArgument(status);
    if (absl::IsUnimplemented(status)) {
      count(&Row::refused);
      row.reasons.merge(Reasons(status));
      const auto named = [&](const std::string& op) {
        return absl::StrContains(status.message(), op);
      };
      EXPECT_TRUE(std::ranges::any_of(ops, named) || absl::StrContains(status.message(), " type "))
          << name << " is refused without a name: " << status;
    } else if (!status.ok() && !misfit) {
      ADD_FAILURE() << name << ": " << status;
    } else if (kExempt.contains(name)) {
      count(&Row::exempt);
      row.reasons.insert(kExempt.at(name));
    } else {
      count(&Row::passed);
    }
  }
  std::cout << BaseName(suite) << ": " << results.total.passed << " passed, "
            << results.total.refused << " refused, " << results.total.exempt << " exempt\n";
  return results;
}

std::string Cells(const std::string& name, const Row& row) {
  return Text("| ", name, " | ", row.passed, " | ", row.refused, " | ", row.exempt, " |");
}

std::string Paragraph(const std::string& title, const Strings& items) {
  std::string text = Text("\n## ", title, "\n\n"), line;
  for (size_t i = 0; i < items.size(); ++i) {
    if (line.size() + items[i].size() > 98) text += std::exchange(line, "") + "\n";
    line += Text(line.empty() ? "" : " ", items[i], i + 1 < items.size() ? "," : ".\n");
  }
  return text + line;
}

std::string Tables(const std::map<std::string, Results>& suites) {
  std::string text = "| suite | passed | refused | exempt |\n| --- | --- | --- | --- |\n";
  for (const auto& [name, results] : suites) text += Cells(name, results.total) + "\n";
  const Results& node = suites.at("node");
  text += "\n## Supported ops\n\n| op | passed | refused | exempt | why |\n";
  text += "| --- | --- | --- | --- | --- |\n";
  Strings missing, without_cases;
  for (const auto& [op, row] : node.by_op) {
    if (FindRule(op) == nullptr && row.passed == 0) {
      missing.push_back(Text(op, " (", row.refused, ")"));
    } else {
      text += Text(Cells(op, row), " ", absl::StrJoin(row.reasons, "; "), " |\n");
    }
  }
  for (const auto& [op, rule] : AllRules()) {
    const bool is_internal = op.starts_with("scull.");
    if (!node.by_op.contains(op) && !is_internal) without_cases.push_back(op);
  }
  return text + Paragraph("Supported ops with no case of their own", without_cases) +
         Paragraph("Ops that are refused, with their numbers of cases", missing);
}

void CheckDocs(const std::string& tables) {
  const std::string path = SCULL_SOURCE_DIR "/docs/reference/onnx-ops.md";
  const std::string page = FileContents(path);
  const std::string wanted = page.substr(0, page.find("| suite |")) + tables;
  if (std::getenv("SCULL_UPDATE_DOCS") != nullptr) return SetFileContents(path, wanted);
  EXPECT_EQ(page, wanted) << "to rewrite it, run this test with SCULL_UPDATE_DOCS=1";
}

TEST(OnnxBackendCases, PassOrAreRefusedByName) {
  const char* const chosen = std::getenv("SCULL_ONNX_DATA");
  const std::string root = chosen != nullptr ? chosen : "/usr/share/libonnx-testdata/data";
  if (chosen == nullptr && !FileSystem::Default().Stat(root).ok())
    GTEST_SKIP() << "install libonnx-testdata, or set SCULL_ONNX_DATA";
  std::map<std::string, Results> suites;
  for (const char* name : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    const std::string suite = JoinPath(root, name);
    ASSERT_OK(FileSystem::Default().Stat(suite));
    suites[name] = RunSuite(suite);
  }
  CheckDocs(Tables(suites));
}

}  // namespace
}  // namespace scull
