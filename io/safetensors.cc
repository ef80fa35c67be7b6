#include "scull/io/safetensors.h"

#include <algorithm>
#include <tuple>

#include "scull/io/bytes/running_checksum.h"
#include "scull/io/tensors/safetensors_header.h"

namespace scull {
namespace {

// Wider elements go first, so that every tensor is aligned for a reader that maps the file.
std::vector<SafetensorsEntry> LayOut(const TensorMap& tensors) {
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, tensor] : tensors) {
    entries.push_back({.name = name,
                       .array = {.dtype = tensor.dtype(), .dims = tensor.dims()},
                       .checksum = Checksum(BytesOf(tensor))});
  }
  // Empty tensors share their offset with a neighbour, so they go where a reader sorts them.
  std::ranges::sort(entries, {}, [](const SafetensorsEntry& entry) {
    const bool has_data = ElementCount(entry.array.dims) > 0;
    const int width = has_data ? static_cast<int>(SizeOf(entry.array.dtype)) : 0;
    return std::tuple(has_data, -width, std::string_view(entry.name));
  });
  uint64_t offset = 0;
  for (SafetensorsEntry& entry : entries) {
    entry.begin = offset;
    entry.end = offset += tensors.at(entry.name).byte_size();
  }
  return entries;
}

absl::StatusOr<Tensor> ReadEntry(const ReadableFile& file, uint64_t data_offset,
                                 const SafetensorsEntry& entry) {
  return DecodeArray(entry.array, [&](std::span<std::byte> buffer) {
    SCULL_RETURN_IF_ERROR(file.ReadAt(data_offset + entry.begin, buffer));
    const std::string_view bytes(reinterpret_cast<const char*>(buffer.data()), buffer.size());
    if (entry.checksum.empty() || entry.checksum == Checksum(bytes)) return absl::OkStatus();
    return Damaged("its data fails its checksum");
  });
}

}  // namespace

absl::Status WriteSafetensors(const std::string& path, const TensorMap& tensors,
                              const Metadata& metadata, FileSystem& files) {
  const std::vector<SafetensorsEntry> entries = LayOut(tensors);
  const auto write = [&](WritableFile& file) -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(const std::string header, EncodeSafetensorsHeader(entries, metadata));
    SCULL_RETURN_IF_ERROR(file.Append(header));
    for (const SafetensorsEntry& entry : entries) {
      SCULL_RETURN_IF_ERROR(file.Append(BytesOf(tensors.at(entry.name))));
    }
    return absl::OkStatus();
  };
  return WriteFileAtomically(path, write, files);
}

absl::StatusOr<Safetensors> ReadSafetensors(const std::string& path, Checksums checksums,
                                            FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  absl::StatusOr<SafetensorsHeader> header = ReadSafetensorsHeader(*file, checksums);
  if (!header.ok()) return WithContext(header.status(), path);
  Safetensors contents{.metadata = std::move(header->metadata)};
  for (const SafetensorsEntry& entry : header->entries) {
    absl::StatusOr<Tensor> tensor = ReadEntry(*file, header->data_offset, entry);
    if (!tensor.ok())
      return WithContext(tensor.status(), Text(path, ": tensor '", entry.name, "'"));
    contents.tensors.emplace(entry.name, *std::move(tensor));
  }
  return contents;
}

absl::StatusOr<SafetensorsListing> ListSafetensors(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  absl::StatusOr<SafetensorsHeader> header = ReadSafetensorsHeader(*file, Checksums::kIfPresent);
  if (!header.ok()) return WithContext(header.status(), path);
  SafetensorsListing listing{.metadata = std::move(header->metadata),
                             .format_version = header->format_version};
  for (const SafetensorsEntry& entry : header->entries) {
    listing.tensors[entry.name] = {entry.array.dtype, entry.array.dims,
                                   SafetensorsTypeName(entry.array), entry.end - entry.begin};
  }
  return listing;
}

}  // namespace scull
