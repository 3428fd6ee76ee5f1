// ThreadSanitizer does not see gRPC close a socket. If it saw the daemon accept one, it would take
// the next file with that number for a race. This takes the place of its own accept4.

#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int accept4(int socket, void* address, void* length, int flags) {
  return static_cast<int>(syscall(SYS_accept4, socket, address, length, flags));
}
