// A reference is stored in the metadata under "scull.imported." and the weight's name, as JSON
// text:
//   {"checksum":"...","dtype":"F32","file":"/models/bert.onnx","offset":1207,
//    "relative":"../../bert.onnx","shape":[768,768],"stored_dtype":"F16"}
// That of a matrix's codes or scales also has "block_bits" and "blocks_checksum".
#include "scull/io/weight_references.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "nlohmann/json.hpp"
#include "scull/io/bytes/errors.h"
#include "scull/io/bytes/piecewise_checksum.h"
#include "scull/io/tensors/blocks.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/operators/quantization/weight_blocks.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kKeyPrefix = "scull.imported.";

// No value if a path is not UTF-8, which JSON cannot hold.
std::optional<std::string> Encode(const WeightReference& reference) {
  const WeightSource& source = reference.source;
  Json json = {{"dtype", ElementTypeOf(reference.dtype).safetensors_name},
               {"shape", reference.dims},
               {"file", source.path},
               {"relative", reference.relative_path},
               {"offset", source.offset},
               {"stored_dtype", ElementTypeOf(source.stored_type).safetensors_name},
               {"checksum", source.checksum}};
  if (source.block_bits != 0) {
    json["block_bits"] = source.block_bits;
    json["blocks_checksum"] = source.blocks_checksum;
  }
  std::string text = json.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (Json::parse(text, nullptr, /*allow_exceptions=*/false) != json) return std::nullopt;
  return text;
}

std::optional<WeightReference> Decode(const std::string& text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return std::nullopt;
  for (const char* key : {"dtype", "file", "relative", "stored_dtype", "checksum"}) {
    if (!json[key].is_string()) return std::nullopt;
  }
  const auto is_size = [](const Json& value) { return value.is_number_unsigned(); };
  const Json& shape = json["shape"];
  if (!is_size(json["offset"]) || !shape.is_array() ||
      !std::all_of(shape.begin(), shape.end(), is_size))
    return std::nullopt;
  const auto text_at = [&](const char* key) { return json[key].get<std::string>(); };
  const auto dtype = FindDType(&ElementType::safetensors_name, text_at("dtype"));
  const auto stored_type = FindDType(&ElementType::safetensors_name, text_at("stored_dtype"));
  if (!dtype || !stored_type || !CheckedByteSize(*dtype, shape.get<Ints>()).ok())
    return std::nullopt;
  WeightReference reference{
      *dtype,
      shape.get<Ints>(),
      {text_at("file"), json["offset"].get<uint64_t>(), *stored_type, text_at("checksum")},
      text_at("relative")};
  if (!json.contains("block_bits")) return reference;
  constexpr int64_t kLongestRow = int64_t{1} << 40;
  if ((json["block_bits"] != 8 && json["block_bits"] != 4) ||
      !json["blocks_checksum"].is_string() || reference.dims.size() != 2 ||
      reference.dims[1] > kLongestRow)
    return std::nullopt;
  reference.source.block_bits = json["block_bits"].get<int>();
  reference.source.blocks_checksum = text_at("blocks_checksum");
  return reference;
}

// The shape of what the imported file holds.
Ints StoredDims(const WeightReference& reference) {
  const int bits = reference.source.block_bits;
  if (bits == 0) return reference.dims;
  const int64_t elements_of_each = reference.dtype == DType::kUInt8 ? 8 / bits : kBlockSize;
  return {reference.dims[0], reference.dims[1] * elements_of_each};
}

// The weight in its stored type, if the file at `path` has it. An error's message says what is
// wrong with the file.
absl::StatusOr<Tensor> ReadFrom(const std::string& path, const WeightReference& reference,
                                FileSystem& files) {
  const auto file = files.OpenForRead(path);
  if (absl::IsNotFound(file.status())) return absl::NotFoundError(Text(path, " is gone"));
  SCULL_RETURN_IF_ERROR(file.status());
  const WeightSource& source = reference.source;
  const absl::Status changed = absl::FailedPreconditionError(Text(path, " has changed"));
  const StoredArray array{.dtype = source.stored_type, .dims = StoredDims(reference)};
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, array.ByteSize());
  if (source.offset > (*file)->size() || bytes > (*file)->size() - source.offset) return changed;
  return DecodeArray(array, [&](std::span<std::byte> buffer) {
    SCULL_RETURN_IF_ERROR((*file)->ReadAt(source.offset, buffer));
    const std::string_view read(reinterpret_cast<const char*>(buffer.data()), buffer.size());
    return Checksum(read) == source.checksum ? absl::OkStatus() : changed;
  });
}

// Whether the imported file still holds the weight. It is read in pieces, since a checkpoint is
// saved while the process has its peak of memory.
bool IsStillInFile(const WeightReference& reference, FileSystem& files) {
  constexpr uint64_t kPieceBytes = 1 << 20;
  const WeightSource& source = reference.source;
  const auto file = files.OpenForRead(source.path);
  if (!file.ok()) return false;
  const uint64_t size = ElementCount(StoredDims(reference)) * SizeOf(source.stored_type);
  PiecewiseChecksum sum;
  std::string piece;
  for (uint64_t done = 0; done < size; done += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, size - done));
    if (!(*file)->ReadAt(source.offset + done, std::as_writable_bytes(std::span(piece))).ok())
      return false;
    sum.Add(piece);
  }
  return sum.ToText() == source.checksum;
}

bool Matches(const Tensor& weight, const WeightReference& reference) {
  const WeightSource* source = SourceOf(weight);
  return source != nullptr && source->checksum == reference.source.checksum &&
         source->stored_type == reference.source.stored_type && weight.dtype() == reference.dtype &&
         weight.dims() == reference.dims &&
         source->blocks_checksum == reference.source.blocks_checksum;
}

// Reads the weights that one checkpoint refers to.
class Fetcher {
 public:
  Fetcher(std::string checkpoint, FileSystem& files)
      : checkpoint_(std::move(checkpoint)), files_(files) {}

  absl::StatusOr<Tensor> Fetch(const WeightReference& reference) {
    if (Matches(blocks_.codes, reference)) return blocks_.codes;
    if (Matches(blocks_.scales, reference)) return blocks_.scales;
    // It looks beside the checkpoint first, so that a copy of a project does not depend on the
    // original.
    WeightSource source = reference.source;
    source.path = AbsolutePath(JoinPath(ParentPath(checkpoint_), reference.relative_path));
    absl::StatusOr<Tensor> stored = ReadFrom(source.path, reference, files_);
    if (!stored.ok() && source.path != reference.source.path) {
      source.path = reference.source.path;
      stored = ReadFrom(source.path, reference, files_);
    }
    SCULL_RETURN_IF_ERROR(stored.status());
    if (source.block_bits == 0) {
      SCULL_ASSIGN_OR_RETURN(const Tensor weight, stored->Cast(reference.dtype));
      return store_.Hold(weight, std::move(source));
    }
    SCULL_ASSIGN_OR_RETURN(blocks_, ToBlocks(*stored, source.block_bits, store_, &source));
    if (Matches(blocks_.codes, reference)) return blocks_.codes;
    if (Matches(blocks_.scales, reference)) return blocks_.scales;
    return absl::FailedPreconditionError(
        Text("this release of Scull makes other blocks from ", source.path));
  }

 private:
  const std::string checkpoint_;
  FileSystem& files_;
  WeightStore store_;
  Blocks blocks_;  // The last that were made, since a matrix's scales follow its codes.
};

}  // namespace

void ReferToImportedWeights(const std::string& path, TensorMap& tensors, Metadata& metadata,
                            FileSystem& files) {
  const std::string folder = ParentPath(AbsolutePath(path));
  std::set<std::tuple<std::string, uint64_t, std::string>> found;  // Codes and scales share one.
  std::erase_if(tensors, [&](const auto& entry) {
    const auto& [name, weight] = entry;
    const WeightSource* source = SourceOf(weight);
    if (source == nullptr) return false;
    const WeightReference reference{weight.dtype(), weight.dims(), *source,
                                    std::filesystem::path(source->path).lexically_relative(folder)};
    const std::optional<std::string> text = Encode(reference);
    const std::tuple place(source->path, source->offset, source->checksum);
    if (!text || !(found.contains(place) || IsStillInFile(reference, files))) return false;
    found.insert(place);
    metadata[Text(kKeyPrefix, name)] = *text;
    return true;
  });
}

absl::StatusOr<WeightReferences> ReferencesIn(const Metadata& metadata) {
  WeightReferences references;
  for (const auto& [key, text] : metadata) {
    if (!key.starts_with(kKeyPrefix)) continue;
    const std::string name = key.substr(kKeyPrefix.size());
    std::optional<WeightReference> reference = Decode(text);
    if (!reference) return Damaged("the reference to the weight '", name, "' is malformed");
    references[name] = *std::move(reference);
  }
  return references;
}

absl::StatusOr<WeightReferences> ReadReferences(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const SafetensorsListing listing, ListSafetensors(path, files));
  return WithContext(ReferencesIn(listing.metadata), path);
}

absl::StatusOr<TensorMap> FollowReferences(const std::string& path,
                                           const WeightReferences& references,
                                           const std::vector<Tensor>& imported, FileSystem& files) {
  Fetcher fetcher(path, files);
  TensorMap weights;
  for (const auto& entry : references) {
    const WeightReference& reference = entry.second;
    const auto at_hand = std::ranges::find_if(
        imported, [&](const Tensor& weight) { return Matches(weight, reference); });
    const absl::StatusOr<Tensor> weight =
        at_hand != imported.end() ? *at_hand : fetcher.Fetch(reference);
    if (absl::IsResourceExhausted(weight.status())) return weight.status();
    // The checkpoint is neither missing nor damaged, so no caller may pass over it for an older
    // one.
    if (!weight.ok()) {
      return absl::FailedPreconditionError(
          Text(path, " takes frozen weights, such as '", entry.first,
               "', from the model that its run imported, but ", weight.status().message(),
               "; put the original back, or import a copy of it"));
    }
    weights[entry.first] = *weight;
  }
  return weights;
}

std::vector<Tensor> ImportedWeightsOf(const Program& startup) {
  std::vector<Tensor> weights;
  for (const OpDesc& op : startup.ops()) {
    const Tensor& value = op.attrs.TensorOf("value");
    if (SourceOf(value) != nullptr) weights.push_back(value);
  }
  return weights;
}

TensorMap WithoutOtherSources(TensorMap tensors, const std::vector<Tensor>& imported) {
  WeightStore store;
  for (auto& [name, weight] : tensors) {
    if (SourceOf(weight) == nullptr ||
        std::ranges::count(imported, weight.keeper(), &Tensor::keeper) > 0)
      continue;
    const Tensor copy = weight.Clone();
    weight.Evict();
    weight = store.Hold(copy);
  }
  return tensors;
}

}  // namespace scull
