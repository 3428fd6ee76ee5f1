// Replies as `--json` prints them.

#ifndef HONE_CLIENT_CLI_JSON_H_
#define HONE_CLIENT_CLI_JSON_H_

#include <cstdint>
#include <string>

#include "google/protobuf/message.h"

namespace hone::cli {

// One object with the .proto file's field names, defaults included; an absent message or optional
// field is null. Unlike in Protobuf's own JSON, 64-bit integers are numbers and bytes are text.
std::string ToJson(const google::protobuf::Message& message);

// For a command whose result is a file: {"file": …, `unit`: `count`}.
std::string WrittenFileJson(const std::string& file, const std::string& unit, int64_t count);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_JSON_H_
