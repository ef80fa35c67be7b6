#include "scull/tools/support/mask_writer.h"

#include "scull/estimator/predictions/position_labels.h"

namespace scull {

absl::StatusOr<MaskWriter> MaskWriter::Open(const std::string& folder, const Column& label) {
  FileSystem& files = FileSystem::Default();
  if (const auto names = files.List(folder); names.ok() && !names->empty())
    return InvalidArgument(folder, " is not empty; name a new folder for the masks");
  SCULL_RETURN_IF_ERROR(files.MakeDirectories(folder));
  return MaskWriter(folder, label);
}

std::string MaskWriter::NameFor(const Batch& batch, int64_t row) {
  const auto paths = batch.kept.find(kPathColumn);
  const std::string image = paths == batch.kept.end() ? "" : BaseName(paths->second[row]);
  std::string name = image.substr(0, image.rfind('.'));
  if (name.empty()) name = Text(batch.source_rows[row]);
  while (!names_.insert(name).second) name += Text("_", batch.source_rows[row]);
  return name + ".png";
}

absl::Status MaskWriter::operator()(const Batch& batch, const TensorMap& outputs) {
  for (int64_t row = 0; row < batch.size(); ++row) {
    SCULL_ASSIGN_OR_RETURN(const std::string png, PredictedMask(batch, outputs, row, label_));
    SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(folder_, NameFor(batch, row)), png));
  }
  return {};
}

}  // namespace scull
