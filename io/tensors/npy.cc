// Reads and writes NumPy's .npy format: a magic string, a version, a header that is a Python dict,
// and then the elements.

#include <algorithm>
#include <charconv>
#include <set>

#include "scull/io/tensors/array_formats.h"
#include "scull/io/tensors/stored_array.h"

namespace scull {
namespace {

constexpr uint64_t kMaxNpyHeaderBytes = 1 << 16;

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : text_(text), rest_(text) {}

  absl::StatusOr<StoredArray> Parse() {
    if (!Take("{")) return Expected("'{'");
    std::set<std::string_view> seen;
    while (!Take("}")) {
      SCULL_ASSIGN_OR_RETURN(const std::string_view key, TakeString());
      if (!seen.insert(key).second) return Expected("each key once");
      if (!Take(":")) return Expected("':'");
      SCULL_RETURN_IF_ERROR(TakeValue(key));
      Take(",");
    }
    if (seen.size() != 3) return Expected("descr, fortran_order and shape");
    SkipSpace();
    if (!rest_.empty()) return Expected("its end");
    return array_;
  }

 private:
  absl::Status Expected(std::string_view what) const {
    return Damaged("bad .npy header: expected ", what, " at byte ", text_.size() - rest_.size());
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  absl::StatusOr<std::string_view> TakeString() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!Take(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      if (Take(quote)) return text;
    }
    return Expected("a quoted string");
  }

  absl::Status TakeValue(std::string_view key) {
    if (key == "descr") return TakeType();
    if (key == "shape") return TakeShape();
    if (key != "fortran_order") return Expected("descr, fortran_order or shape");
    array_.fortran_order = Take("True");
    return array_.fortran_order || Take("False") ? absl::OkStatus() : Expected("True or False");
  }

  absl::Status TakeType() {
    if (Take("[")) {
      return absl::UnimplementedError("structured arrays cannot be read; save each field alone");
    }
    SCULL_ASSIGN_OR_RETURN(const std::string_view descr, TakeString());
    array_.big_endian = descr.starts_with('>');
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    // The empty code stands in the table for a type that NumPy lacks.
    const std::optional<DType> dtype = FindDType(&ElementType::numpy_code, code);
    if (dtype && !code.empty()) {
      array_.dtype = *dtype;
      return absl::OkStatus();
    }
    return absl::UnimplementedError(
        Text("NumPy type '", descr, "' cannot be read; expected bools, integers or real floats"));
  }

  absl::Status TakeShape() {
    if (!Take("(")) return Expected("'('");
    while (!Take(")")) {
      int64_t dim = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), dim);
      if (error != std::errc() || dim < 0) return Expected("a size");
      rest_.remove_prefix(end - rest_.data());
      array_.dims.push_back(dim);
      Take("L");  // Python 2 marks long integers.
      if (!Take(",") && !rest_.starts_with(')')) return Expected("',' or ')'");
    }
    return absl::OkStatus();
  }

  const std::string_view text_;
  std::string_view rest_;
  StoredArray array_;
};

}  // namespace

absl::StatusOr<Tensor> ReadNpyAfterMagic(ByteStream& stream) {
  // The last two bytes of the magic, and the major and minor version.
  SCULL_ASSIGN_OR_RETURN(const std::string start, stream.ReadString(4));
  if (!start.starts_with(kNpyMagic.substr(kArrayMagicSize))) return Damaged("bad .npy magic");
  const int version = static_cast<uint8_t>(start[2]);
  if (version < 1 || version > 3) {
    return absl::UnimplementedError(Text(".npy version ", version, "; expected 1, 2 or 3"));
  }
  SCULL_ASSIGN_OR_RETURN(const std::string length, stream.ReadString(version == 1 ? 2 : 4));
  const uint64_t size = DecodeUnsigned(length, std::endian::little);
  if (size > kMaxNpyHeaderBytes) {
    return Damaged("the .npy header claims ", size, " bytes; the limit is ", kMaxNpyHeaderBytes);
  }
  SCULL_ASSIGN_OR_RETURN(const std::string header, stream.ReadString(size));
  SCULL_ASSIGN_OR_RETURN(const StoredArray array, HeaderParser(header).Parse());
  return ReadRemainingArray(array, stream);
}

std::string NpyHeader(const Tensor& tensor) {
  std::string shape;
  for (const int64_t dim : tensor.dims()) shape += Text(shape.empty() ? "" : ", ", dim);
  std::string dict =
      Text("{'descr': '", SizeOf(tensor.dtype()) == 1 ? '|' : '<',
           ElementTypeOf(tensor.dtype()).numpy_code, "', 'fortran_order': False, 'shape': (", shape,
           tensor.rank() == 1 ? "," : "", "), }");
  const std::string start = Text(kNpyMagic, '\1', '\0');
  // Spaces and a line feed end the header, so that the elements are aligned. Its length takes 2
  // bytes.
  constexpr size_t kAlignment = 64;
  dict.append(kAlignment - 1 - (start.size() + 2 + dict.size()) % kAlignment, ' ');
  return Text(start, EncodeLittleEndian(dict.size() + 1, 2), dict, '\n');
}

}  // namespace scull
