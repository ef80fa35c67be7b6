#include "scull/tests/fuzz/targets.h"

#include <cmath>
#include <sstream>

#include "scull/estimator/config/job.h"
#include "scull/estimator/predictor.h"
#include "scull/io/data/columns/dates.h"
#include "scull/io/data/columns/tag_lists.h"
#include "scull/io/data/fit.h"
#include "scull/io/data/images/image.h"
#include "scull/io/data/rows/column_reader.h"
#include "scull/io/data/rows/file_format.h"
#include "scull/io/data/tables/table_formats.h"
#include "scull/io/data/text/tokenizer.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/io/hub/listing.h"
#include "scull/io/hub/names.h"
#include "scull/io/hub/needed_files.h"
#include "scull/io/quantize/profile.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"
#include "scull/io/viewing/event_file.h"
#include "scull/tests/estimator/tiny_model.h"
#include "scull/tests/fuzz/memory_files.h"
#include "scull/tests/io/data/images/image_files.h"
#include "scull/tests/io/data/table_files.h"

namespace scull {
namespace {

constexpr char kTable[] =
    "id;x;when;kind;note;y\r\n007;1,5;2024-01-31;a;\"one \"\"two\"\"\nthree\";1\r\n008;NA;;b;four "
    "five six;0\r\n";

constexpr char kConfig[] =
    R"(data: {train: /t.csv, label: y, keep: [id], columns: {kind: {type: hash, size: 4}}, eval: [/t.csv]}
model:
  blocks:
    unit: {arguments: {n: 4}, layers: [&dense {type: linear, units: $n}, relu]}
  layers: [{type: unit, repeat: 2}, {<<: *dense, units: 2}]
loss: {type: softmax_cross_entropy, class_weights: balanced}
optimizer: {type: adamw, learning_rate: {type: cosine, rate: 0.1}}
metrics: [f1, {type: top_k, k: 1}]
run: {epochs: 1, warm_start: {from: /w, rename: {a: b}}}
export: {best: {metric: f1}})";

constexpr char kCaffe[] = R"(input: "x" input_shape {dim: 1 dim: 2 dim: 6 dim: 6}
layer {name: "c" type: "Convolution" bottom: "x" top: "c" convolution_param {num_output: 2 kernel_size: 3 pad: 1 group: 2}}
layer {name: "n" type: "BatchNorm" bottom: "c" top: "c"}
layer {name: "e" type: "Eltwise" bottom: "c" bottom: "x" top: "e"}
layer {name: "p" type: "Pooling" bottom: "e" top: "p" pooling_param {pool: MAX kernel_size: 3 stride: 2}}
layer {name: "f" type: "InnerProduct" bottom: "p" top: "f" inner_product_param {num_output: 3}}
layer {name: "s" type: "Softmax" bottom: "f" top: "s"})";

constexpr char kCaffe2[] = R"(op {input: "x" input: "w" input: "b" output: "f" type: "FC"}
op {input: "f" output: "y" type: "Softmax" arg {name: "axis" i: 1}}
external_input: "x" external_input: "w" external_input: "b" external_output: "y")";
constexpr char kCaffe2Weights[] =
    R"(op {output: "w" type: "GivenTensorFill" arg {name: "shape" ints: 2 ints: 1} arg {name: "values" floats: 1 floats: 2}}
op {output: "b" type: "ConstantFill" arg {name: "shape" ints: 2} arg {name: "value" f: 1}})";

constexpr char kWordPieces[] = R"({"normalizer": {"type": "BertNormalizer"},
"pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": {"type": "WordPiece"},
"post_processor": {"type": "BertProcessing", "cls": ["a", 1], "sep": ["a", 1]},
"model": {"type": "WordPiece", "unk_token": "?", "vocab": {"?": 0, "a": 1, "##b": 2}}})";
constexpr char kBytePairs[] = R"({"normalizer": {"type": "NFC"},
"added_tokens": [{"id": 3, "content": "c", "lstrip": true, "special": true}],
"pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
"post_processor": {"type": "ByteLevel", "trim_offsets": true},
"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})";
constexpr char kUnigram[] = R"({"normalizer": {"type": "Sequence", "normalizers": [
{"type": "Precompiled", "precompiled_charsmap": "CAAAAAAEAABhAQAAeAA="},
{"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}]},
"pre_tokenizer": {"type": "Metaspace", "replacement": "_"}, "decoder": {"type": "ByteFallback"},
"model": {"unk_id": 0, "byte_fallback": true, "vocab": [["?", 0], ["_a", -1.5], ["<0x62>", -3]]}})";

absl::Status ReadAll(const RawData& data, const Preprocessing& preprocessing) {
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::Create(preprocessing, 1));
  SCULL_ASSIGN_OR_RETURN(const auto dataset, encoder.Encode(data, DataUse::kTraining));
  SCULL_ASSIGN_OR_RETURN(const auto batches, dataset->Open({.batch_size = 4, .shuffle = true}));
  return batches->Next().status();
}

absl::StatusOr<FittedData> FitTable(MemoryFiles& files) {
  SCULL_ASSIGN_OR_RETURN(const RawData data,
                         RawData::Open({"/t.csv"}, {.known_column = "y", .files = &files}));
  return Fit(data, {.labels = {"y"}});
}

constexpr char kSeries[] =
    "day,shop,x,offer,y\n2024-01-01,a,1,no,1.5\n2024-01-02,a,2,yes,2\n2024-01-03,a,1,no,4\n"
    "2024-01-05,a,,no,3\n2024-01-01,b,1,no,7\n2024-01-02,b,3,no,\n2024-01-03,b,1,yes,9\n";

absl::StatusOr<FittedData> FitSeries(MemoryFiles& files) {
  SCULL_ASSIGN_OR_RETURN(const RawData data,
                         RawData::Open({"/series.csv"}, {.known_column = "y", .files = &files}));
  return Fit(data,
             {.labels = {"y"}, .forecast = ForecastOptions{.horizon = 2, .known = {"offer"}}});
}

absl::Status RunSeries(const std::string& bytes) {
  MemoryFiles files = {{"/series.csv", bytes}};
  SCULL_ASSIGN_OR_RETURN(const FittedData fitted, FitSeries(files));
  return ReadAll(fitted.train, fitted.preprocessing);
}

absl::Status RunTable(const std::string& bytes) {
  MemoryFiles files = {{"/t.csv", bytes}};
  SCULL_ASSIGN_OR_RETURN(const FittedData fitted, FitTable(files));
  return ReadAll(fitted.train, fitted.preprocessing);
}

// Each cell must be a list, with an item for each of its sentence's words.
absl::Status RunConll(const std::string& bytes) {
  MemoryFiles files = {{"/t.conll", bytes}, {"/t.txt", bytes}};
  RawData::Open({"/t.txt"}, {.files = &files}).IgnoreError();
  SCULL_ASSIGN_OR_RETURN(const RawData data, RawData::Open({"/t.conll"}, {.files = &files}));
  SCULL_ASSIGN_OR_RETURN(const FileFormat format, FormatOf("/t.conll", files));
  if (format != FileFormat::kConll) return {};  // The bytes start as those of another format.
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, data.columns()));
  return reader.ReadAll([](const RowView& row) {
    const auto words = ParseList(row.cells[0]);
    for (const std::string_view cell : row.cells) {
      const auto items = ParseList(cell);
      if (!words || !items || items->empty() || items->size() != words->size())
        return absl::InternalError("a cell does not have an item for each word");
    }
    return absl::OkStatus();
  });
}

WorkbookXml SmallWorkbook() {
  return {.sheets = {{AsSheetRows({{"x", "when", "y"}, {"1.5", "", "a"}}) +
                      "<row r='4'><c><f>A2</f><v>2</v></c><c r='B4' s='1'><v>45322.5</v></c>"
                      "<c t='s'><v>0</v></c></row>"},
                     {"", "name='Other' state='hidden'"}},
          .strings = "<si><r><t>b_x0041_</t></r><rPh><t>c</t></rPh></si>",
          .styles =
              "<numFmts><numFmt numFmtId='164' formatCode='[$-9]d\\-m \"at\" h'/></numFmts>"
              "<cellXfs><xf/><xf numFmtId='164'/></cellXfs>"};
}

// A change to a zip archive seldom gets past its checksums, so the parts are also fuzzed unpacked.
// Each is a line with its name, a space and its XML.
std::string AsLines(const std::map<std::string, std::string>& parts) {
  std::string lines;
  for (const auto& [name, xml] : parts) lines += Text(name, " ", xml, "\n");
  return lines;
}

absl::Status RunWorkbookParts(const std::string& lines) {
  std::map<std::string, std::string> parts;
  std::istringstream stream(lines);
  for (std::string name; stream >> name;) std::getline(stream, parts[name]);
  return RunTable(Zip(parts));
}

// Arrow parses Parquet in another process, so all that this one parses is that program's output.
absl::Status RunParquetOutput(const std::string& bytes) {
  const auto spool = std::make_shared<Spool>();
  SCULL_RETURN_IF_ERROR(spool->Append(bytes));
  SCULL_ASSIGN_OR_RETURN(const RowSource source, OpenExactCsv({"t", spool->Since(0), spool}));
  const RawData data(Joined({source}, FileSystem::Default()));
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, data.columns()));
  return reader.ReadAll([](const RowView&) { return absl::OkStatus(); });
}

absl::Status RunSavedAs(const std::string& bytes) {
  MemoryFiles files = {{"/t.csv", "1;\xC4\n"}};
  SCULL_ASSIGN_OR_RETURN(const CsvOptions trained, StoredCsvOptions({{kSavedAsKey, bytes}}));
  return RawData::Open({"/t.csv"}, {.files = &files, .trained = trained}).status();
}

absl::Status RunPreprocessing(const std::string& bytes) {
  SCULL_ASSIGN_OR_RETURN(const Preprocessing preprocessing, ParsePreprocessing(bytes));
  MemoryFiles files = {{"/t.csv", preprocessing.forecast ? kSeries : kTable}};
  return ReadAll(*RawData::Open({"/t.csv"}, {.files = &files}), preprocessing);
}

absl::Status RunDate(const std::string& cell) {
  DateOrderEvidence evidence;
  if (!evidence.Add(cell)) return InvalidArgument("it is not a date");
  bool is_read = false;
  for (const DateOrder order : {DateOrder::kUnsure, DateOrder::kDayFirst, DateOrder::kMonthFirst}) {
    const std::optional<Date> date = ParseDate(cell, order);
    if (date && !std::isfinite(date->days)) return absl::InternalError("its days are not finite");
    is_read |= date.has_value();
  }
  return is_read ? absl::OkStatus() : absl::InternalError("it counts as a date, but is not read");
}

// Each line is a cell of a label, whose type is inferred.
absl::Status RunTags(const std::string& lines) {
  std::vector<RawRow> rows;
  std::istringstream stream(lines);
  for (std::string cell; std::getline(stream, cell);) {
    for (const char* separator : {"", ";", " "}) JoinTags(SplitTags(cell, separator), separator);
    rows.push_back({{"x", "0.5"}, {"y", cell}});
  }
  SCULL_ASSIGN_OR_RETURN(const FittedData fitted, Fit(RawData::FromRows(rows), {.labels = {"y"}}));
  return ReadAll(fitted.train, fitted.preprocessing);
}

absl::Status RunImage(const std::string& bytes) {
  return ReadAll(
      RawData::FromImages({bytes}),
      {{{.type = ColumnType::kImage, .image = {.height = 3, .width = 5, .random_crop = true}}}});
}

absl::Status RunTokenizer(const std::string& json) {
  SCULL_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Tokenizer::FromJson(json));
  SCULL_ASSIGN_OR_RETURN(const std::vector<Token> tokens,
                         tokenizer.EncodePair("ab  c E\u0301", "a\xFF", {.max_length = 9}));
  return tokenizer.Decode(IdsOf(tokens)).status();
}

constexpr char kHubListing[] = R"([{"type": "directory", "path": "a"},
{"type": "file", "path": "a/b", "size": 9, "oid": "0123456789012345678901234567890123456789",
"lfs": {"oid": "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}}])";

// The bytes stand for each of the hub's answers, and for a listing in the cache.
absl::Status RunHubListing(const std::string& bytes) {
  hub::NextPage(bytes);
  if (hub::ParseCommit(bytes).ok() || hub::ParseStoredListing(bytes).ok()) return absl::OkStatus();
  SCULL_ASSIGN_OR_RETURN(const hub::Listing listing, hub::ParseListingPage(bytes));
  if (hub::ParseStoredListing(hub::ToStoredListing(listing)).ok()) return absl::OkStatus();
  return absl::InternalError("the listing cannot be read back");
}

// The bytes are a repository's list of modules or its index of shards, which both name files.
absl::Status RunHubIndex(const std::string& bytes) {
  const std::string index = "model.safetensors.index.json";
  const bool is_list = bytes.starts_with('[');
  MemoryFiles files = {{"/m/modules.json", bytes}, {"/m/" + index, bytes}};
  const auto has = [&](const std::string& path) {
    return is_list ? path != index : path != "modules.json" && path != "model.safetensors";
  };
  const auto obtain = [](const std::string& path) {
    return hub::IsSafePath(path) ? absl::OkStatus() : absl::InternalError("the path is unsafe");
  };
  return hub::ObtainNeededFiles({has, obtain}, "/m", files);
}

absl::Status RunConfigFile(const std::string& bytes) {
  // A fuzzer must not load the libraries that it happens to name.
  MemoryFiles files = {{"/t.csv", kTable}, {"/job.yaml", bytes}};
  return LoadJob("/job.yaml", {.overrides = {"run.device=cpu"}, .files = &files}).status();
}

absl::Status RunTensors(const std::string& bytes) {
  MemoryFiles files = {{"/t", bytes}};
  ReadCheckpoint("/t", files).IgnoreError();
  return ReadTensors("/t", files).status();
}

absl::Status RunProfile(const std::string& bytes) {
  MemoryFiles files = {{"/p", bytes}};
  SCULL_ASSIGN_OR_RETURN(const QuantizationProfile profile, LoadProfile("/p", files));
  for (const auto& [name, layer] : profile.layers) {
    for (const RangeMethod method : {RangeMethod::kPercentile, RangeMethod::kKl})
      ChooseRange(layer, {method});
  }
  return {};
}

absl::Status RunEvents(const std::string& bytes) {
  MemoryFiles files = {{"/e", bytes}};
  return EventFile::Open("/e", 1, files).status();
}

absl::Status RunImport(const std::string& net, const std::string& weights) {
  MemoryFiles files = {{"/net", net}, {"/weights", weights}};
  SCULL_ASSIGN_OR_RETURN(const ImportedModel model,
                         ImportedModel::Load("/net", {weights.empty() ? "" : "/weights"}, files));
  // Only built: its weights may rightly be as large as the file says.
  Builder builder(StandardOps());
  std::map<std::string, Var> inputs;
  for (const std::string& name : model.inputs()) {
    const Type type = model.InputType(name).value_or(Type{DType::kFloat32, {2, 1}});
    inputs[name] = builder.Input(name, type.dtype, type.shape);
  }
  model.Build(inputs);
  return builder.Build().status();
}

ModelSpec VariedModel(const Features& in, Mode mode) {
  ModelSpec spec = TinyModel(2)(in, mode);
  const Var image = Conv2D("conv", Reshape(in["x"], {kBatchSymbol, 1, 2, 2}),
                           {.channels = 2, .kernel = 2, .padding = 1});
  spec.predictions["pooled"] = Softmax(Flatten(MaxPool2D(BatchNorm("norm", image), {.kernel = 2})));
  spec.predictions["joined"] =
      Concat({Slice(in["x"], 1, 1, 2), LayerNorm("layer", in["x"])}, {.axis = 1});
  return spec;
}

std::map<std::string, FuzzTarget> MakeTargets() {
  const Trainer trainer = Trainer::Create(VariedModel, TinyRows(1)).value();
  MemoryFiles files = {{"/t.csv", kTable}};
  const absl::Status written[] = {
      ExportOnnx("/onnx", *trainer.ToInferenceModel(), {}, files),
      SaveProfile("/profile", {"sum", 2, {{"fc", {{-1, 2.5}, {3, 0, 7}}}}}, files),
      WriteNpy("/npy", TinyRows(2)["x"], files),
      WriteSafetensors("/safetensors", TinyRows(2), {{"step", "1"}}, files),
      EventFile::Open("/events", 0, files)->Add(1, {{"loss", 1}}, TinyRows(2))};
  for (const absl::Status& status : written) {
    if (!status.ok()) throw std::runtime_error(status.ToString());
  }
  const std::string plain_header = R"({"x":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]}})";
  const std::vector<uint8_t> pixels = Halves<uint8_t>(4, 6, {1, 2, 3}, {200, 100, 0});
  const Program& predict = trainer.program(Mode::kPredict);
  MemoryFiles series = {{"/series.csv", kSeries}};
  std::map<std::string, FuzzTarget> targets = {
      {"program",
       {[](const std::string& bytes) { return ParseProgram(bytes, StandardOps()).status(); },
        {SerializeProgram(predict, ProgramFormat::kBinary),
         SerializeProgram(predict, ProgramFormat::kText),
         SerializeProgram(trainer.program(Mode::kTrain), ProgramFormat::kBinary)}}},
      {"tensors",
       {RunTensors,
        {files["/npy"], files["/safetensors"], std::string("\0\0\x08\x01\0\0\0\2ab", 10),
         Text(static_cast<char>(plain_header.size()), std::string(7, '\0'), plain_header,
              "1234")}}},
      {"csv",
       {RunTable,
        {kTable, "```\nx,x,y,\nkg,m,,\n1,2,a,\n3,4,b,c\n\nSource: me\n```",
         "Title\nx\ty\n\xFC\t1.5\n\"q\t2.5\n",
         std::string("\xFF\xFEx\0,\0y\0\n\0"
                     "1\0,\0.\0"
                     "5\0",
                     18)}}},
      {"conll",
       {RunConll,
        {"-DOCSTART- -X- O\r\n\r\nEU NNP B-ORG\r\n\" \" O\r\n\r\n# id 7\r\n# # O\r\nZ\xFCrich NNP "
         "B-LOC",
         "New York\tB-LOC\nis\tO\n\t\nit\tO\n", "one\ntwo\n\nthree\n",
         "# text = del\n1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_\n1\tde\tde\tADP\t_\t_\t0\troot\t_\t_\n"
         "1.1\tes\tser\tAUX\t_\t_\t_\t_\t_\t_\n\n1\ta\ta\tX\t_\t_\t0\troot\t_\t_\n"}}},
      {"date",
       {RunDate,
        {"2024-01-31T23:59:59.25+01:00", "1/31/24 3:05 PM EST", "31-Jan-24", "January 31, 2024",
         "31.01.2024 10:00", "2024-01"}}},
      {"tags",
       {RunTags,
        {"cat;dog\ncat\n\nDog; emu\nemu", "a b\nb c\na c\na\nb\nc",
         "[\"a\\u00e9\", 'b\\'s']\n[]\n{c,\"d e\"}\n('a',)"}}},
      {"gzip", {RunTable, {Gzip(kTable)}}},
      {"xlsx", {RunTable, {Xlsx(SmallWorkbook())}}},
      {"xlsx_parts", {RunWorkbookParts, {AsLines(PartsOf(SmallWorkbook()))}}},
      {"parquet_output", {RunParquetOutput, {",a.0,y\n0,\"1,\n\",b\n,,\n"}}},
      {"saved_as",
       {RunSavedAs, {ToJson(CsvOptions{";", ",", "KOI8-R", 0, false, {"x", "y"}, "A"})}}},
      {"json_lines",
       {RunTable,
        {"{\"x\": [1, {\"a\": null}], \"t\": \"a b \\u00e9\", \"y\": true}\n{\"y\": false, \"t\": "
         "\"c d e\"}\n"}}},
      {"image",
       {RunImage,
        {Png(4, 6, PNG_FORMAT_RGB, pixels), Jpeg(4, 6, JCS_RGB, pixels, 6), Webp(3, 6, pixels),
         Png(2, 2, PNG_FORMAT_LINEAR_Y, std::vector<uint16_t>(4, 300))}}},
      {"preprocessing",
       {RunPreprocessing,
        {ToJson(FitTable(files)->preprocessing), ToJson(FitSeries(series)->preprocessing)}}},
      {"tokenizer", {RunTokenizer, {kWordPieces, kBytePairs, kUnigram}}},
      {"hub_listing",
       {RunHubListing,
        {kHubListing, hub::ToStoredListing(hub::ParseListingPage(kHubListing).value()),
         R"({"sha": "0123456789012345678901234567890123456789", "a": "<b>; rel=next"})"}}},
      {"hub_index",
       {RunHubIndex,
        {R"([{"path": ""}, {"path": "1_Pooling"}])",
         R"({"weight_map": {"a": "a.safetensors", "b": "b/c.safetensors"}})"}}},
      {"series", {RunSeries, {kSeries}}},
      {"config",
       {RunConfigFile,
        {kConfig,
         R"({"data": {"train": "/t.csv", "label": ["x", "y"], "text": {"column": "note"}}})"}}},
      {"profile", {RunProfile, {files["/profile"]}}},
      {"events", {RunEvents, {files["/events"]}}},
      {"onnx", {[](const std::string& bytes) { return RunImport(bytes, ""); }, {files["/onnx"]}}},
      {"caffe", {[](const std::string& bytes) { return RunImport(bytes, ""); }, {kCaffe}}},
      {"caffe2",
       {[](const std::string& bytes) { return RunImport(bytes, kCaffe2Weights); }, {kCaffe2}}},
      {"caffe2_weights",
       {[](const std::string& bytes) { return RunImport(kCaffe2, bytes); }, {kCaffe2Weights}}}};
  targets.merge(FolderFuzzTargets());
  targets.merge(ChatFuzzTargets());
  targets.merge(RequestFuzzTargets());
  return targets;
}

}  // namespace

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const auto targets = MakeTargets();
  return targets;
}

}  // namespace scull
