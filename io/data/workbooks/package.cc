#include "scull/io/data/workbooks/package.h"

#include <expat.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/ascii.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/tables/table_file.h"

namespace scull {
namespace {

constexpr int kMaxXmlDepth = 64;
// No spreadsheet puts more than 32,767 characters in a cell.
constexpr uint64_t kMaxBytesBetweenTags = uint64_t{1} << 20;

std::string_view WithoutPrefix(std::string_view name) { return name.substr(name.find(':') + 1); }

// Parses one part, which it is given piece by piece.
class XmlParser {
 public:
  explicit XmlParser(const XmlVisitor& visitor) : visitor_(visitor) {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), OnOpen, OnClose);
    XML_SetCharacterDataHandler(parser_.get(), OnText);
    XML_SetStartDoctypeDeclHandler(parser_.get(), OnDoctype);
  }

  // An empty piece is the end.
  absl::Status Parse(std::string_view piece) {
    bytes_since_tag_ += piece.size();
    const XML_Status outcome =
        XML_Parse(parser_.get(), piece.data(), static_cast<int>(piece.size()), piece.empty());
    SCULL_RETURN_IF_ERROR(status_);
    if (outcome != XML_STATUS_OK)
      return Damaged("bad XML: ", XML_ErrorString(XML_GetErrorCode(parser_.get())));
    if (bytes_since_tag_ > kMaxBytesBetweenTags)
      return Damaged("its XML has a tag or a text of over ", kMaxBytesBetweenTags >> 20, " MiB");
    return {};
  }

 private:
  static XmlParser& Of(void* self) { return *static_cast<XmlParser*>(self); }

  static void OnOpen(void* self, const char* tag, const char** attributes) {
    XmlParser& parser = Of(self);
    if (++parser.depth_ > kMaxXmlDepth)
      parser.Note(Damaged("its XML nests deeper than ", kMaxXmlDepth));
    if (parser.status_.ok() && parser.visitor_.open)
      parser.Note(parser.visitor_.open(WithoutPrefix(tag), XmlAttributes(attributes)));
    parser.EndTag();
  }

  static void OnClose(void* self, const char* tag) {
    XmlParser& parser = Of(self);
    --parser.depth_;
    if (parser.status_.ok() && parser.visitor_.close)
      parser.Note(parser.visitor_.close(WithoutPrefix(tag), parser.text_));
    parser.EndTag();
  }

  static void OnText(void* self, const char* text, int size) { Of(self).text_.append(text, size); }

  // A document type could define entities that expand without end, and no workbook has one.
  static void OnDoctype(void* self, const char*, const char*, const char*, int) {
    Of(self).Note(Damaged("its XML declares a document type"));
  }

  void Note(absl::Status status) {
    if (status.ok()) return;
    status_ = std::move(status);
    XML_StopParser(parser_.get(), /*resumable=*/XML_FALSE);
  }

  void EndTag() {
    text_.clear();
    bytes_since_tag_ = 0;
  }

  const XmlVisitor& visitor_;
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_{
      XML_ParserCreate(nullptr), XML_ParserFree};
  absl::Status status_;
  std::string text_;
  int depth_ = 0;
  uint64_t bytes_since_tag_ = 0;
};

}  // namespace

std::string_view XmlAttributes::operator[](std::string_view name) const {
  for (const char** pair = pairs_; *pair != nullptr; pair += 2) {
    if (WithoutPrefix(pair[0]) == name) return pair[1];
  }
  return {};
}

absl::StatusOr<Package> Package::Open(const ReadableFile& file) {
  SCULL_ASSIGN_OR_RETURN(const ZipArchive archive, ZipArchive::Open(file));
  Package package(archive, UnpackedLimit(file.size()));
  for (size_t i = 0; i < archive.members().size(); ++i) {
    std::string name = absl::AsciiStrToLower(archive.members()[i].name);
    std::ranges::replace(name, '\\', '/');
    package.members_.emplace(std::move(name), i);
  }
  return package;
}

absl::Status Package::Read(const std::string& part, const XmlVisitor& visitor) {
  const auto found = members_.find(absl::AsciiStrToLower(part));
  if (found == members_.end()) return Damaged("the workbook lacks its part ", Quoted(part));
  const ZipArchive::Member& member = archive_.members()[found->second];
  if (member.size > UnpackedLimit(member.packed_size)) return UnpacksTooFar(Quoted(part));
  SCULL_ASSIGN_OR_RETURN(const auto stream, archive_.Read(member));
  XmlParser parser(visitor);
  for (;;) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece, stream->ReadAtMost(kPieceBytes));
    if (piece.size() > allowance_) return UnpacksTooFar("the workbook");
    allowance_ -= piece.size();
    SCULL_RETURN_IF_ERROR(parser.Parse(piece));
    if (piece.empty()) return {};
  }
}

absl::StatusOr<std::unordered_map<std::string, Package::Relation>> Package::RelationsOf(
    const std::string& part) {
  const std::string folder = part.substr(0, part.rfind('/') + 1);
  std::unordered_map<std::string, Relation> relations;
  const auto open = [&](std::string_view tag, const XmlAttributes& attributes) {
    if (tag != "Relationship") return absl::OkStatus();
    // A target starts at the part's folder, or with a slash at the top of the archive.
    const std::filesystem::path target = std::filesystem::path(folder) / attributes["Target"];
    const std::string_view type = attributes["Type"];
    relations[std::string(attributes["Id"])] = {std::string(type.substr(type.rfind('/') + 1)),
                                                target.lexically_normal().relative_path()};
    return absl::OkStatus();
  };
  SCULL_RETURN_IF_ERROR(Read(Text(folder, "_rels/", part.substr(folder.size()), ".rels"), {open}));
  return relations;
}

}  // namespace scull
