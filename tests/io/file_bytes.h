// Files built from their formats' specifications, without the code under test.
#pragma once

#include <xxhash.h>
#include <zlib.h>

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

template <typename T>
std::string Little(std::vector<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
std::string Big(const std::vector<T>& values) {
  std::string bytes;
  for (const T value : values) {
    const std::string little = Little<T>({value});
    bytes.append(little.rbegin(), little.rend());
  }
  return bytes;
}

inline std::string WithBitFlipped(std::string bytes, size_t bit) {
  bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
  return bytes;
}

inline std::string SafetensorsBytes(const std::string& header, const std::string& data) {
  return Little<uint64_t>({header.size()}) + header + data;
}

inline std::string Xxh3(const std::string& bytes) {
  char digits[17];
  std::snprintf(digits, sizeof(digits), "%016llx",
                static_cast<unsigned long long>(XXH3_64bits(bytes.data(), bytes.size())));
  return digits;
}

// `rest` is the header after the digits of its checksum.
inline std::string SealedSafetensorsBytes(const std::string& rest, const std::string& data) {
  return SafetensorsBytes(R"({"__metadata__":{"scull.header_checksum":")" + Xxh3(rest) + rest,
                          data);
}

inline std::string IdxBytes(char type, const std::vector<uint32_t>& dims, const std::string& data) {
  return Text('\0', '\0', type, static_cast<char>(dims.size()), Big(dims), data);
}

inline std::string NpyBytes(const std::string& descr, const std::string& shape,
                            const std::string& data, bool fortran = false, char version = 1) {
  const std::string header =
      Text("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False",
           ", 'shape': ", shape, ", }\n");
  return Text("\x93NUMPY", version, '\0',
              Little<uint64_t>({header.size()}).substr(0, version == 1 ? 2 : 4), header, data);
}

inline std::string Deflated(std::string data, int window_bits) {
  z_stream stream = {};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, data.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(data.data());
  stream.avail_in = data.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

inline std::string Gzipped(const std::string& data) { return Deflated(data, MAX_WBITS + 16); }

struct ZipMember {
  std::string name;
  std::string data;
  bool compressed = false;
  std::optional<uint32_t> claimed_size;
};

inline std::string ZipBytes(const std::vector<ZipMember>& members) {
  const auto u16 = [](size_t value) { return Little<uint64_t>({value}).substr(0, 2); };
  const auto u32 = [](size_t value) { return Little<uint64_t>({value}).substr(0, 4); };
  std::string body;
  std::string directory;
  for (const auto& [name, data, compressed, claimed_size] : members) {
    const std::string stored = compressed ? Deflated(data, -MAX_WBITS) : data;
    const std::string entry =
        Text(u16(20), u16(0), u16(compressed ? 8 : 0), u32(0),
             u32(crc32(0, reinterpret_cast<const Bytef*>(data.data()), data.size())),
             u32(stored.size()), u32(claimed_size.value_or(data.size())), u16(name.size()), u16(0));
    directory += Text("PK\1\2", u16(20), entry, std::string(10, '\0'), u32(body.size()), name);
    body += Text("PK\3\4", entry, name, stored);
  }
  return Text(body, directory, "PK\5\6", u32(0), u16(members.size()), u16(members.size()),
              u32(directory.size()), u32(body.size()), u16(0));
}

}  // namespace scull
