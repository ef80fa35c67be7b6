// Reads a program from binary or text protobuf. The bytes may be anything, so all is checked.
#include <algorithm>
#include <climits>
#include <cmath>

#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "scull/framework/program.h"
#include "scull/framework/program.pb.h"

namespace scull {
namespace {

absl::StatusOr<Shape> ReadShape(const google::protobuf::RepeatedPtrField<std::string>& sizes) {
  Shape shape;
  for (const std::string& size : sizes) {
    SCULL_ASSIGN_OR_RETURN(shape.emplace_back(), Dim::Parse(size));
  }
  return shape;
}

absl::StatusOr<Tensor> ReadTensor(const proto::TensorDesc& in) {
  SCULL_ASSIGN_OR_RETURN(const DType dtype, DTypeNamed(in.dtype()));
  const Ints dims(in.dims().begin(), in.dims().end());
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, CheckedByteSize(dtype, dims));
  if (in.has_raw() + !in.floats().empty() + !in.ints().empty() > 1) {
    return InvalidArgument("a tensor has only one of floats, ints and raw");
  }
  if (in.has_raw()) {
    if (in.raw().size() != bytes) {
      return InvalidArgument(dtype, dims, " takes ", bytes, " bytes, not ", in.raw().size());
    }
    if (dtype == DType::kBool &&
        std::ranges::any_of(in.raw(), [](char byte) { return byte != 0 && byte != 1; })) {
      return InvalidArgument("a bool is 0 or 1");
    }
    SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, dims));
    std::copy_n(reinterpret_cast<const std::byte*>(in.raw().data()), bytes, tensor.mutable_bytes());
    return tensor;
  }
  SCULL_ASSIGN_OR_RETURN(
      const Tensor listed,
      in.floats().empty()
          ? Tensor::FromValues(dims, Ints(in.ints().begin(), in.ints().end()))
          : Tensor::FromValues(dims, std::vector<double>(in.floats().begin(), in.floats().end())));
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, listed.Cast(dtype));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const bool fits = IsFloat(dtype) ? std::isinf(tensor.At(i)) == std::isinf(listed.At(i))
                                     : tensor.At(i) == listed.At(i);
    if (!fits) return InvalidArgument(listed.At(i), " does not fit ", dtype);
  }
  return tensor;
}

// The stored blocks, and which have been read. Reading each at most once rules out cycles.
struct Blocks {
  const proto::ProgramDesc& program;
  std::vector<bool> taken;
  int depth = 0;
};

absl::StatusOr<Block> ReadBlock(int number, Blocks& blocks);

absl::StatusOr<Attr> ReadAttr(const proto::AttrDesc& in, Blocks& blocks) {
  const int values = in.has_block() + in.has_int_() + in.has_float_() + in.has_string() +
                     in.has_tensor() + !in.ints().empty() + !in.shape().empty();
  if (values > 1) return InvalidArgument("it has more than one kind of value");
  if (in.has_int_()) return Attr(in.int_());
  if (in.has_float_()) return Attr(in.float_());
  if (in.has_string()) return Attr(in.string());
  if (in.has_block()) return ReadBlock(in.block(), blocks);
  if (in.has_tensor()) return ReadTensor(in.tensor());
  if (!in.shape().empty()) return ReadShape(in.shape());
  return Attr(Ints(in.ints().begin(), in.ints().end()));
}

absl::StatusOr<VarDesc> ReadVar(const proto::VarDesc& in) {
  VarDesc var{.name = in.name(),
              .kind = static_cast<VarKind>(in.kind()),
              .trainable = in.trainable(),
              .average = in.average()};
  SCULL_ASSIGN_OR_RETURN(var.type.dtype, DTypeNamed(in.dtype()));
  SCULL_ASSIGN_OR_RETURN(var.type.shape, ReadShape(in.shape()));
  return var;
}

absl::StatusOr<OpDesc> ReadOp(const proto::OpDesc& in, Blocks& blocks) {
  OpDesc op{.type = in.type(),
            .name = in.name(),
            .scope = in.scope(),
            .inputs = {in.inputs().begin(), in.inputs().end()},
            .outputs = {in.outputs().begin(), in.outputs().end()},
            .role = static_cast<Role>(in.role()),
            .train_only = in.train_only()};
  for (const proto::AttrDesc& attr : in.attrs()) {
    absl::StatusOr<Attr> value = ReadAttr(attr, blocks);
    if (op.attrs.values().contains(attr.name())) value = InvalidArgument("it is given twice");
    if (!value.ok()) return WithContext(value.status(), Text("attribute '", attr.name(), "'"));
    op.attrs.Set(attr.name(), *std::move(value));
  }
  return op;
}

absl::StatusOr<Block> ReadBlock(int number, Blocks& blocks) {
  constexpr int kDeepestNesting = 16;
  if (number < 0 || number >= blocks.program.blocks_size())
    return InvalidArgument("there is no block ", number);
  if (blocks.taken[number]) return InvalidArgument("block ", number, " is used twice");
  if (blocks.depth == kDeepestNesting)
    return InvalidArgument("blocks nest deeper than ", kDeepestNesting);
  blocks.taken[number] = true;
  ++blocks.depth;
  const proto::BlockDesc& in = blocks.program.blocks(number);
  Block block{.outputs = {in.outputs().begin(), in.outputs().end()}};
  for (const proto::VarDesc& stored : in.vars()) {
    absl::StatusOr<VarDesc> var = ReadVar(stored);
    if (!var.ok()) return WithContext(var.status(), Text("variable '", stored.name(), "'"));
    block.vars.push_back(*std::move(var));
  }
  for (const proto::OpDesc& stored : in.ops()) {
    absl::StatusOr<OpDesc> op = ReadOp(stored, blocks);
    if (!op.ok()) {
      return WithContext(op.status(),
                         Text("op number ", block.ops.size() + 1, " (", stored.type(), ")"));
    }
    block.ops.push_back(*std::move(op));
  }
  --blocks.depth;
  return block;
}

absl::StatusOr<ProgramDesc> FromProto(const proto::ProgramDesc& in) {
  ProgramDesc desc{.loss = in.loss()};
  Blocks blocks{in, std::vector<bool>(in.blocks_size())};
  SCULL_ASSIGN_OR_RETURN(desc.block, ReadBlock(0, blocks));
  if (const auto unused = std::find(blocks.taken.begin(), blocks.taken.end(), false);
      unused != blocks.taken.end()) {
    return InvalidArgument("no op uses block ", unused - blocks.taken.begin());
  }
  for (const proto::GradientDesc& pair : in.gradients()) {
    desc.gradients.push_back({pair.parameter(), pair.gradient()});
  }
  for (const proto::SignatureDesc& stored : in.signatures()) {
    desc.signatures.push_back({stored.name()});
    for (const auto& output : stored.outputs()) {
      desc.signatures.back().outputs.emplace_back(output.name(), output.var());
    }
  }
  for (const proto::MetadataEntry& entry : in.metadata())
    desc.metadata[entry.key()] = entry.value();
  return desc;
}

// Keeps the text parser's first complaint, which it would otherwise print.
class FirstError : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    status_.Update(InvalidArgument("line ", line + 1, ", column ", column + 1, ": ", message));
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

absl::Status Decode(std::string_view bytes, proto::ProgramDesc& stored) {
  constexpr char kVersionTag = 8;
  if (bytes.size() > INT_MAX) return InvalidArgument("a program is smaller than 2 GB");
  if (bytes.starts_with(kVersionTag)) {
    if (stored.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
    return absl::DataLossError("the binary program is truncated or damaged, or is no program");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return InvalidArgument("the program is UTF-16 text; save it as UTF-8");
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (parser.ParseFromString(std::string(bytes), &stored)) return {};
  return InvalidArgument("not a valid text program: ", error.status().message());
}

}  // namespace

absl::StatusOr<Program> ParseProgram(std::string_view bytes, const OpRegistry& registry) {
  proto::ProgramDesc stored;
  const absl::Status decoded = Decode(bytes, stored);
  // A newer version explains whatever else did not parse.
  if (stored.version() > kProgramFormatVersion) {
    return absl::FailedPreconditionError(Text("the program has format version ", stored.version(),
                                              " and this Scull reads up to ", kProgramFormatVersion,
                                              "; use a newer Scull"));
  }
  SCULL_RETURN_IF_ERROR(decoded);
  if (stored.version() < 1) {
    return InvalidArgument("a program starts with its format version, such as `version: 1`");
  }
  SCULL_ASSIGN_OR_RETURN(ProgramDesc desc, FromProto(stored));
  return Verify(std::move(desc), registry);
}

}  // namespace scull
