#include "tuner/worker/protocol.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "base/packet.h"

namespace hone::worker {
namespace {

// Both ends come from one build, so they agree on this layout. Only the used text is sent.
struct Packet {
  int32_t code;
  double first, second;
  char text[2000];
};

struct Message {
  int32_t code = 0;
  Answer body;
};

bool Send(int socket, const Message& message, int file = -1) {
  Packet packet{message.code, message.body.first, message.body.second};
  const size_t size =
      offsetof(Packet, text) + message.body.text.copy(packet.text, sizeof(packet.text));
  return SendPacket(socket, &packet, size, file);
}

std::optional<Message> Receive(int socket, Descriptor& file) {
  constexpr ssize_t kHeader = offsetof(Packet, text);
  Packet packet;
  const ssize_t size = ReceivePacket(socket, &packet, sizeof(packet), file);
  if (size < kHeader) return std::nullopt;
  return Message{packet.code,
                 {packet.first, packet.second, std::string(packet.text, size - kHeader)}};
}

}  // namespace

bool SendRequest(int socket, const Request& request) {
  return Send(socket, {request.verb, {static_cast<double>(request.calls), 0, request.text}},
              request.file);
}

bool SendReply(int socket, const Reply& reply) {
  if (reply.ok()) return Send(socket, {0, *reply});
  // A driver's build log may hold any bytes.
  std::string text(reply.status().message());
  std::ranges::replace_if(
      text, [](char c) { return !absl::ascii_isprint(c) && c != '\n'; }, '?');
  return Send(socket, {static_cast<int32_t>(reply.status().code()), {.text = text}});
}

std::optional<Request> ReceiveRequest(int socket, Descriptor& file) {
  file = Descriptor();
  const std::optional<Message> message = Receive(socket, file);
  if (!message) return std::nullopt;
  return Request{static_cast<Request::Verb>(message->code), message->body.text,
                 static_cast<int64_t>(message->body.first)};
}

std::optional<Reply> ReceiveReply(int socket) {
  Descriptor unwanted;
  const std::optional<Message> message = Receive(socket, unwanted);
  if (!message) return std::nullopt;
  if (message->code == 0) return Reply(message->body);
  return Reply(absl::Status(static_cast<absl::StatusCode>(message->code), message->body.text));
}

}  // namespace hone::worker
