#include "scull/io/hub/checksum.h"

#include <openssl/evp.h>
#include <openssl/opensslv.h>

#include <algorithm>
#include <memory>
#include <span>

#include "absl/strings/escaping.h"
#include "scull/io/hub/shared_library.h"
#include "scull/io/hub/waiting.h"

namespace scull::hub {
namespace {

struct CryptoFunctions {
  SharedLibrary library{Text("libcrypto.so.", OPENSSL_SHLIB_VERSION), "libssl3"};
  SCULL_HUB_FUNCTION(new_context, EVP_MD_CTX_new);
  SCULL_HUB_FUNCTION(free_context, EVP_MD_CTX_free);
  SCULL_HUB_FUNCTION(start, EVP_DigestInit_ex);
  SCULL_HUB_FUNCTION(add, EVP_DigestUpdate);
  SCULL_HUB_FUNCTION(finish, EVP_DigestFinal_ex);
  SCULL_HUB_FUNCTION(sha1, EVP_sha1);
  SCULL_HUB_FUNCTION(sha256, EVP_sha256);
};

const CryptoFunctions& Crypto() {
  static const CryptoFunctions& functions = *new CryptoFunctions;
  return functions;
}

// The hash of `prefix` and then all of `contents`, in hexadecimal.
absl::StatusOr<std::string> Hash(const EVP_MD* method, std::string_view prefix,
                                 const ReadableFile& contents, const HubOptions& options) {
  constexpr uint64_t kPieceBytes = 256 << 10;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(Crypto().new_context(),
                                                                   Crypto().free_context);
  bool works = context != nullptr && Crypto().start(context.get(), method, nullptr) == 1 &&
               Crypto().add(context.get(), prefix.data(), prefix.size()) == 1;
  std::string piece;
  for (uint64_t offset = 0; works && offset < contents.size(); offset += kPieceBytes) {
    SCULL_RETURN_IF_ERROR(CheckNotStopped(options));
    piece.resize(std::min(kPieceBytes, contents.size() - offset));
    SCULL_RETURN_IF_ERROR(contents.ReadAt(offset, std::as_writable_bytes(std::span(piece))));
    works = Crypto().add(context.get(), piece.data(), piece.size()) == 1;
  }
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (!works || Crypto().finish(context.get(), hash, &size) != 1) {
    return absl::FailedPreconditionError("libcrypto cannot compute its checksum");
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(hash), size});
}

}  // namespace

absl::Status LoadChecksums() { return Crypto().library.status(); }

absl::StatusOr<bool> MatchesChecksum(const std::string& path, const ListedFile& file,
                                     const HubOptions& options) {
  SCULL_RETURN_IF_ERROR(LoadChecksums());
  SCULL_ASSIGN_OR_RETURN(const auto contents, options.files->OpenForRead(path));
  const std::string git_header = Text("blob ", contents->size(), '\0');
  SCULL_ASSIGN_OR_RETURN(const std::string hash,
                         file.sha256.empty() ? Hash(Crypto().sha1(), git_header, *contents, options)
                                             : Hash(Crypto().sha256(), "", *contents, options));
  return hash == file.blob_name();
}

}  // namespace scull::hub
