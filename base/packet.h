// One message on a Unix socket, which may bring an open file with it.

#ifndef HONE_BASE_PACKET_H_
#define HONE_BASE_PACKET_H_

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "base/descriptor.h"

namespace hone {

// With no file if `file` is negative. False, with errno, if it fails.
inline bool SendPacket(int socket, const void* data, size_t size, int file) {
  iovec body = {const_cast<void*>(data), size};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
  msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
  if (file >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof file);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

// Returns what recv does. `file` is left alone if none comes, or this process can open no more.
inline ssize_t ReceivePacket(int socket, void* data, size_t size, Descriptor& file) {
  iovec body = {data, size};
  int number = -1;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof number)];
  msghdr message = {
      .msg_iov = &body, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (const cmsghdr* rights = received < 0 ? nullptr : CMSG_FIRSTHDR(&message)) {
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    file = Descriptor(number);
  }
  return received;
}

}  // namespace hone

#endif  // HONE_BASE_PACKET_H_
