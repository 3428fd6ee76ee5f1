#include "client/cli/json.h"

#include "google/protobuf/message.h"
#include "google/protobuf/util/time_util.h"
#include "nlohmann/json.hpp"

namespace hone::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Timestamp;
using Json = nlohmann::ordered_json;

Json MessageJson(const Message& message);

// Element `i` of a repeated field, or with -1 a singular field.
Json ValueJson(const Message& m, const FieldDescriptor* f, int i) {
  const google::protobuf::Reflection& r = *m.GetReflection();
  switch (f->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return i < 0 ? r.GetInt32(m, f) : r.GetRepeatedInt32(m, f, i);
    case FieldDescriptor::CPPTYPE_INT64:
      return i < 0 ? r.GetInt64(m, f) : r.GetRepeatedInt64(m, f, i);
    case FieldDescriptor::CPPTYPE_UINT32:
      return i < 0 ? r.GetUInt32(m, f) : r.GetRepeatedUInt32(m, f, i);
    case FieldDescriptor::CPPTYPE_UINT64:
      return i < 0 ? r.GetUInt64(m, f) : r.GetRepeatedUInt64(m, f, i);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return i < 0 ? r.GetFloat(m, f) : r.GetRepeatedFloat(m, f, i);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return i < 0 ? r.GetDouble(m, f) : r.GetRepeatedDouble(m, f, i);
    case FieldDescriptor::CPPTYPE_BOOL:
      return i < 0 ? r.GetBool(m, f) : r.GetRepeatedBool(m, f, i);
    case FieldDescriptor::CPPTYPE_ENUM:
      return (i < 0 ? r.GetEnum(m, f) : r.GetRepeatedEnum(m, f, i))->name();
    case FieldDescriptor::CPPTYPE_STRING:
      return i < 0 ? r.GetString(m, f) : r.GetRepeatedString(m, f, i);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return MessageJson(i < 0 ? r.GetMessage(m, f) : r.GetRepeatedMessage(m, f, i));
  }
  return nullptr;
}

Json MessageJson(const Message& message) {
  if (const auto* time = dynamic_cast<const Timestamp*>(&message)) {
    return google::protobuf::util::TimeUtil::ToString(*time);
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  Json object = Json::object();
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const FieldDescriptor* field = message.GetDescriptor()->field(number);
    Json& value = object[field->name()];
    if (field->is_map()) {
      nlohmann::json sorted = Json::object();
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        const Json pair = ValueJson(message, field, i);
        sorted[pair["key"].get<std::string>()] = pair["value"];
      }
      value = sorted;
    } else if (field->is_repeated()) {
      value = Json::array();
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        value.push_back(ValueJson(message, field, i));
      }
    } else if (!field->has_presence() || reflection.HasField(message, field)) {
      value = ValueJson(message, field, -1);
    }
  }
  return object;
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string ToJson(const Message& message) { return Dump(MessageJson(message)); }

std::string WrittenFileJson(const std::string& file, const std::string& unit, int64_t count) {
  return Dump({{"file", file}, {unit, count}});
}

}  // namespace hone::cli
