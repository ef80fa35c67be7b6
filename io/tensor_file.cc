#include "scull/io/tensor_file.h"

#include <algorithm>

#include "scull/io/safetensors.h"
#include "scull/io/tensors/array_formats.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/io/weight_references.h"

namespace scull {
namespace {

absl::StatusOr<TensorMap> ReadArrays(const ReadableFile& file, std::string_view start,
                                     const std::string& name) {
  if (start.empty()) return Damaged("the file is empty");
  // A zip archive starts with its first member, or with its end record if it has none.
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return ReadNpz(file);
  const auto stream = start.starts_with(kGzipMagic) ? GzipStream(file) : PlainStream(file);
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, ReadArray(*stream));
  return TensorMap{{name, std::move(tensor)}};
}

}  // namespace

absl::StatusOr<Tensor> ReadArray(ByteStream& stream) {
  SCULL_ASSIGN_OR_RETURN(const std::string magic, stream.ReadString(kArrayMagicSize));
  if (kNpyMagic.starts_with(magic)) return ReadNpyAfterMagic(stream);
  if (IsIdxMagic(magic)) return ReadIdxAfterMagic(magic, stream);
  return InvalidArgument(
      "not a tensor file; expected safetensors, .npz, or .npy or IDX (plain or gzipped)");
}

absl::StatusOr<TensorMap> ReadTensors(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  SCULL_ASSIGN_OR_RETURN(const std::string start, PlainStream(*file)->ReadString(std::min<uint64_t>(
                                                      file->size(), kSafetensorsStartSize)));
  if (LooksLikeSafetensors(start)) {
    SCULL_ASSIGN_OR_RETURN(Safetensors contents,
                           ReadSafetensors(path, Checksums::kIfPresent, files));
    SCULL_ASSIGN_OR_RETURN(const WeightReferences references,
                           WithContext(ReferencesIn(contents.metadata), path));
    SCULL_ASSIGN_OR_RETURN(TensorMap imported, FollowReferences(path, references, {}, files));
    contents.tensors.merge(WithoutOtherSources(std::move(imported)));
    return std::move(contents.tensors);
  }
  const std::string name = BaseName(path);
  return WithContext(ReadArrays(*file, start, name.substr(0, name.find('.', 1))), path);
}

absl::StatusOr<Tensor> ReadTensor(const std::string& path, const std::string& name,
                                  FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const TensorMap tensors, ReadTensors(path, files));
  const auto found = tensors.size() == 1 ? tensors.begin() : tensors.find(name);
  if (found != tensors.end()) return found->second;
  return InvalidArgument(
      path, " holds ", tensors.size(), " tensors",
      name.empty() ? "; expected one"
                   : Text(", none called '", name, "'", DidYouMean(name, NamesOf(tensors))));
}

absl::StatusOr<Tensor> WidenHalves(const Tensor& tensor) {
  return IsHalf(tensor.dtype()) ? tensor.Cast(DType::kFloat32) : tensor;
}

absl::StatusOr<TensorMap> WidenHalves(TensorMap tensors) {
  for (auto& [name, tensor] : tensors) {
    SCULL_ASSIGN_OR_RETURN(tensor, WidenHalves(tensor));
  }
  return tensors;
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor, FileSystem& files) {
  if (*ElementTypeOf(tensor.dtype()).numpy_code == '\0') {
    return InvalidArgument(path, ": NumPy has no ", tensor.dtype(),
                           "; write a safetensors file, or cast it to float32");
  }
  if (tensor.dims().size() > kMaxStoredRank) {
    return InvalidArgument(path, ": ", tensor.rank(), " axes; the limit is ", kMaxStoredRank);
  }
  const auto write = [&tensor](WritableFile& file) {
    SCULL_RETURN_IF_ERROR(file.Append(NpyHeader(tensor)));
    return file.Append(BytesOf(tensor));
  };
  return WriteFileAtomically(path, write, files);
}

}  // namespace scull
