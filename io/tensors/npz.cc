// Reads NumPy's .npz format, which is a zip archive of .npy files.
#include "scull/io/bytes/errors.h"
#include "scull/io/bytes/zip_archive.h"
#include "scull/io/tensors/array_formats.h"

namespace scull {
namespace {

absl::StatusOr<Tensor> ReadMember(const ZipArchive& archive, const ZipArchive::Member& member) {
  SCULL_ASSIGN_OR_RETURN(const auto stream, archive.Read(member));
  return ReadArray(*stream);
}

}  // namespace

absl::StatusOr<TensorMap> ReadNpz(const ReadableFile& file) {
  SCULL_ASSIGN_OR_RETURN(const ZipArchive archive, ZipArchive::Open(file));
  TensorMap tensors;
  for (const ZipArchive::Member& member : archive.members()) {
    std::string_view name = member.name;
    constexpr std::string_view kSuffix = ".npy";
    if (!name.ends_with(kSuffix)) {
      return InvalidArgument("a zip archive but not an .npz file: it holds '", name, "'");
    }
    name.remove_suffix(kSuffix.size());
    SCULL_ASSIGN_OR_RETURN(Tensor tensor,
                           WithContext(ReadMember(archive, member), Text("array '", name, "'")));
    if (!tensors.emplace(name, std::move(tensor)).second) {
      return Damaged("array '", name, "' appears twice");
    }
  }
  return tensors;
}

}  // namespace scull
