// Parses protobuf messages from files that may be binary or text, as Caffe's and Caffe2's may. Its
// source file also tells the two apart by content.
#pragma once

#include <string>
#include <vector>

#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "scull/io/bytes/errors.h"

namespace scull {

// A field of a text file that the schema lacks. Lines and columns count from 0.
struct UnknownField {
  int line, column;
  // The message that it is in, without the package.
  std::string owner;
  std::string name;
};

// Skips unknown fields, and returns those of a text file, except in messages named "Ignored". A
// text file's places go to `places`. DataLoss if it does not parse.
absl::StatusOr<std::vector<UnknownField>> ParseNetFile(
    const std::string& bytes, google::protobuf::Message& message,
    google::protobuf::TextFormat::ParseInfoTree* places = nullptr);

}  // namespace scull
