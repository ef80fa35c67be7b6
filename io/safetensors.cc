// A safetensors file is a 64-bit length, a JSON header of that length, and then the tensors' bytes.
// The header gives each tensor's type, shape and place, and a map of strings as metadata.
#include "scull/io/safetensors.h"

#include <algorithm>
#include <charconv>
#include <tuple>

#include "nlohmann/json.hpp"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthSize = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr size_t kChecksumSize = 16;

constexpr char kMetadataKey[] = "__metadata__";
constexpr char kHeaderChecksumKey[] = "scull.header_checksum";
constexpr char kVersionKey[] = "scull.format_version";
constexpr char kTensorChecksumsKey[] = "scull.tensor_checksums";
constexpr const char* kOwnKeys[] = {kHeaderChecksumKey, kVersionKey, kTensorChecksumsKey};

struct SafetensorsEntry {
  std::string name;
  StoredArray array;
  // Where its bytes are, counted from the end of the header.
  uint64_t begin = 0;
  uint64_t end = 0;
  // Empty in another program's file.
  std::string checksum;
};

struct SafetensorsHeader {
  // In the order of their data.
  std::vector<SafetensorsEntry> entries;
  Metadata metadata;
  int format_version = 0;
  uint64_t data_offset = 0;
};

// Our headers start with this text and then the "seal": the checksum of the rest of the header. No
// format version may change that, since it is how a newer file is told from a damaged one.
std::string SealPrefix() {
  return Text("{\"", kMetadataKey, "\":{\"", kHeaderChecksumKey, "\":\"");
}

bool HasValidSeal(std::string_view text) {
  const std::string prefix = SealPrefix();
  if (!text.starts_with(prefix) || text.size() < prefix.size() + kChecksumSize) return false;
  text.remove_prefix(prefix.size());
  return text.starts_with(Checksum(text.substr(kChecksumSize)));
}

// `text` as a JSON string. Replacing and ignoring bad bytes give the same only if there are none.
absl::StatusOr<std::string> Quote(const std::string& text) {
  const Json json = text;
  std::string quoted = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (quoted == json.dump(-1, ' ', false, Json::error_handler_t::ignore)) return quoted;
  return InvalidArgument(quoted.substr(0, 80), " is not UTF-8 text");
}

absl::StatusOr<StoredArray> ParseType(const std::string& name) {
  if (const auto dtype = FindDType(&ElementType::safetensors_name, name))
    return StoredArray{.dtype = *dtype};
  return absl::UnimplementedError(Text("type '", name, "' is not supported"));
}

absl::StatusOr<Ints> ParseSizes(const Json& entry, const char* key) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && value.get<int64_t>() >= 0;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    return Damaged("'", key, "' must be a list of sizes");
  }
  return list->get<Ints>();
}

absl::StatusOr<SafetensorsEntry> ParseEntry(const std::string& name, const Json& json) {
  const auto type = json.find("dtype");
  if (type == json.end() || !type->is_string()) return Damaged("'dtype' must be a string");
  SCULL_ASSIGN_OR_RETURN(StoredArray array, ParseType(type->get<std::string>()));
  SCULL_ASSIGN_OR_RETURN(array.dims, ParseSizes(json, "shape"));
  SCULL_ASSIGN_OR_RETURN(const Ints offsets, ParseSizes(json, "data_offsets"));
  SCULL_ASSIGN_OR_RETURN(const size_t size, array.ByteSize());
  if (offsets.size() != 2 || offsets[1] - offsets[0] != static_cast<int64_t>(size)) {
    return Damaged("shape ", array.dims, " takes ", size, " bytes, but its offsets are ", offsets);
  }
  return SafetensorsEntry{name, std::move(array), static_cast<uint64_t>(offsets[0]),
                          static_cast<uint64_t>(offsets[1])};
}

absl::StatusOr<Metadata> ParseMetadata(const Json& root) {
  Metadata metadata;
  const auto json = root.find(kMetadataKey);
  if (json == root.end() || json->is_null()) return metadata;
  if (!json->is_object()) return Damaged("the metadata is not a JSON object");
  for (const auto& [key, value] : json->get_ref<const Json::object_t&>()) {
    if (!value.is_string()) return Damaged("metadata '", key, "' is not a string");
    metadata[key] = value.get<std::string>();
  }
  return metadata;
}

// The format version, once the seal has been checked; 0 for another program's file. Any one of our
// keys marks a file as ours, so one flipped bit cannot make it pass for a foreign file.
absl::StatusOr<int> VerifiedVersion(std::string_view text, const Metadata& metadata,
                                    Checksums checksums) {
  if (std::ranges::none_of(kOwnKeys, [&](const char* key) { return metadata.contains(key); })) {
    if (checksums == Checksums::kIfPresent) return 0;
    return Damaged("it has no checksums, so Scull did not write it");
  }
  int version = 0;
  if (const auto found = metadata.find(kVersionKey); found != metadata.end()) {
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), version);
  }
  const std::string versions =
      Text("format version ", version, "; this Scull reads up to version ", kTensorFormatVersion);
  const bool newer = version > kTensorFormatVersion;
  if (!HasValidSeal(text)) {
    return Damaged(
        "the header fails its checksum: the file is damaged, or another program rewrote "
        "it and kept the 'scull.' metadata",
        newer ? Text(" (it claims ", versions, ")") : "");
  }
  if (newer) return absl::FailedPreconditionError(Text("a newer Scull wrote it, in ", versions));
  if (version < 1) return Damaged("'", kVersionKey, "' is missing or not a version");
  return version;
}

absl::StatusOr<std::vector<SafetensorsEntry>> ParseEntries(const Json& root) {
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, json] : root.get_ref<const Json::object_t&>()) {
    if (name == kMetadataKey) continue;
    SCULL_ASSIGN_OR_RETURN(entries.emplace_back(),
                           WithContext(ParseEntry(name, json), Text("tensor '", name, "'")));
  }
  std::ranges::sort(entries, {}, [](const auto& e) { return std::tie(e.begin, e.end, e.name); });
  uint64_t end = 0;
  for (const SafetensorsEntry& entry : entries) {
    if (entry.begin != end) {
      return Damaged("tensor '", entry.name, "' starts at ", entry.begin, "; expected ", end);
    }
    end = entry.end;
  }
  return entries;
}

absl::StatusOr<std::string> EncodeSafetensorsHeader(const std::vector<SafetensorsEntry>& entries,
                                                    const Metadata& metadata) {
  std::string tensors;
  std::string checksums;
  for (const SafetensorsEntry& entry : entries) {
    if (entry.name == kMetadataKey) return InvalidArgument("no tensor may be called ", entry.name);
    if (entry.array.dims.size() > kMaxStoredRank) {
      return InvalidArgument("tensor '", entry.name, "' has over ", kMaxStoredRank, " axes");
    }
    SCULL_ASSIGN_OR_RETURN(const std::string name, Quote(entry.name));
    tensors += Text(',', name, R"(:{"dtype":")", ElementTypeOf(entry.array.dtype).safetensors_name,
                    R"(","shape":)", Json(entry.array.dims).dump(), R"(,"data_offsets":[)",
                    entry.begin, ',', entry.end, "]}");
    checksums += entry.checksum;
  }
  std::string rest = Text("\",\"", kVersionKey, "\":\"", kTensorFormatVersion, "\",\"",
                          kTensorChecksumsKey, "\":\"", checksums, '"');
  for (const auto& [key, value] : metadata) {
    if (std::ranges::find(kOwnKeys, key) != std::end(kOwnKeys)) {
      return InvalidArgument("metadata key '", key, "' is reserved");
    }
    SCULL_ASSIGN_OR_RETURN(const std::string quoted_key, Quote(key));
    const absl::StatusOr<std::string> quoted_value = Quote(value);
    if (!quoted_value.ok()) return WithContext(quoted_value.status(), Text("metadata '", key, "'"));
    rest += Text(',', quoted_key, ':', *quoted_value);
  }
  rest += Text('}', tensors, '}');
  const size_t seal_size = SealPrefix().size() + kChecksumSize;
  while ((seal_size + rest.size()) % sizeof(uint64_t) != 0) rest += ' ';  // Aligns the data.
  const size_t size = seal_size + rest.size();
  if (size > kMaxHeaderBytes) {
    return InvalidArgument("the header takes ", size, " bytes; the limit is ", kMaxHeaderBytes);
  }
  return Text(EncodeLittleEndian(size, kLengthSize), SealPrefix(), Checksum(rest), rest);
}

// Succeeds only if the entries exactly cover the rest of the file.
absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(const ReadableFile& file,
                                                        Checksums checksums) {
  const auto stream = PlainStream(file);
  SCULL_ASSIGN_OR_RETURN(const std::string length, stream->ReadString(kLengthSize));
  const uint64_t size = DecodeUnsigned(length, std::endian::little);
  if (size > std::min(kMaxHeaderBytes, file.size() - kLengthSize)) {
    return Damaged("the safetensors header claims ", size, " bytes; the file has ", file.size(),
                   " and the limit is ", kMaxHeaderBytes);
  }
  SCULL_ASSIGN_OR_RETURN(const std::string text, stream->ReadString(size));
  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!root.is_object()) return Damaged("the safetensors header is not a JSON object");

  SafetensorsHeader header{.data_offset = kLengthSize + size};
  SCULL_ASSIGN_OR_RETURN(header.metadata, ParseMetadata(root));
  SCULL_ASSIGN_OR_RETURN(header.format_version, VerifiedVersion(text, header.metadata, checksums));
  SCULL_ASSIGN_OR_RETURN(header.entries, ParseEntries(root));
  SCULL_RETURN_IF_ERROR(
      stream->ExpectRemaining(header.entries.empty() ? 0 : header.entries.back().end));
  if (header.format_version == 0) return header;

  const std::string& digits = header.metadata[kTensorChecksumsKey];
  if (digits.size() != header.entries.size() * kChecksumSize) {
    return Damaged("'", kTensorChecksumsKey, "' does not hold one checksum for each tensor");
  }
  for (size_t i = 0; i < header.entries.size(); ++i) {
    header.entries[i].checksum = digits.substr(i * kChecksumSize, kChecksumSize);
  }
  for (const char* key : kOwnKeys) header.metadata.erase(key);
  return header;
}

// Wider elements go first, so that every tensor is aligned for a reader that maps the file.
std::vector<SafetensorsEntry> LayOut(const TensorMap& tensors) {
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, tensor] : tensors) {
    entries.push_back({.name = name,
                       .array = {.dtype = tensor.dtype(), .dims = tensor.dims()},
                       .checksum = Checksum(BytesOf(tensor))});
    tensor.Evict();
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
    offset += tensors.at(entry.name).byte_size();
    entry.end = offset;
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
      const Tensor& tensor = tensors.at(entry.name);
      SCULL_RETURN_IF_ERROR(file.Append(BytesOf(tensor)));
      tensor.Evict();
    }
    return absl::OkStatus();
  };
  return WriteFileAtomically(path, write, files);
}

absl::StatusOr<Safetensors> ReadSafetensors(const std::string& path, Checksums checksums,
                                            FileSystem& files, Holding holding) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  absl::StatusOr<SafetensorsHeader> header = ReadSafetensorsHeader(*file, checksums);
  if (!header.ok()) return WithContext(header.status(), path);
  Safetensors contents{.metadata = std::move(header->metadata)};
  WeightStore store;
  for (const SafetensorsEntry& entry : header->entries) {
    SCULL_ASSIGN_OR_RETURN(const Tensor tensor,
                           WithContext(ReadEntry(*file, header->data_offset, entry),
                                       Text(path, ": tensor '", entry.name, "'")));
    std::optional<WeightSource> source;
    if (holding == Holding::kImported && tensor.byte_size() >= kLeastReferredBytes)
      source = WeightSource::Of(tensor, path, header->data_offset + entry.begin);
    contents.tensors[entry.name] =
        holding == Holding::kInMemory ? tensor : store.Hold(tensor, source);
  }
  // In Scull's own files, the checksums have shown that all tensors belong together.
  if (header->format_version == 0) SCULL_RETURN_IF_ERROR(CheckUnchanged(*file, path));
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
                                   ElementTypeOf(entry.array.dtype).safetensors_name,
                                   entry.end - entry.begin};
  }
  return listing;
}

}  // namespace scull
