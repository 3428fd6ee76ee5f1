#include "client/connection.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/descriptor.h"
#include "base/spawn.h"
#include "base/status.h"
#include "client/tls_diagnosis.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/create_channel_posix.h"
#include "proto/address.h"
#include "proto/credential_files.h"

namespace hone::client {
namespace {

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // gRPC would send even a local address through $http_proxy.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Retries keep a second copy of each request.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted daemon is found within a second, and a new client never inherits a back-off.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

bool UsesTls(const ClientOptions& options) {
  return !options.tls_ca.empty() || !options.tls_cert.empty();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const ClientOptions& options) {
  HONE_ASSIGN_OR_RETURN(const v1::TlsIdentity identity,
                        v1::ReadTlsIdentity(options.tls_cert, options.tls_key));
  if (!UsesTls(options)) return grpc::InsecureChannelCredentials();
  HONE_ASSIGN_OR_RETURN(const std::string roots, v1::ReadCertificates(options.tls_ca));
  return grpc::SslCredentials({roots, identity.key, identity.certificates});
}

// By its spelling alone, since another name may resolve differently when gRPC asks.
bool IsThisMachine(const v1::Address& address) {
  in_addr ip;
  return address.is_unix() || absl::EqualsIgnoreCase(address.host, "localhost") ||
         address.host == "::1" ||
         (inet_pton(AF_INET, address.host.c_str(), &ip) == 1 &&
          ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

absl::StatusOr<std::string> TokenOf(const ClientOptions& options) {
  if (options.token_file.empty()) {
    if (std::ranges::all_of(options.token, absl::ascii_isgraph)) return options.token;
    return InvalidArgument("the token must be printable ASCII with no spaces");
  }
  if (!options.token.empty()) return InvalidArgument("give a token or a token file, not both");
  HONE_ASSIGN_OR_RETURN(const auto lines, v1::ReadTokenLines(options.token_file));
  if (lines.size() == 1 && lines[0].words.size() == 1) return lines[0].words[0];
  return InvalidArgument(options.token_file.string(), ": line ",
                         lines[lines[0].words.size() == 1 ? 1 : 0].number,
                         " has a word too many; a client's file holds one token, and no role");
}

// gRPC wraps the cause, such as "Connection refused", in layers that mean nothing to a user.
std::string WhyNotConnected(absl::string_view message, const v1::Address& address,
                            const ClientOptions& options) {
  const absl::string_view cause = message.substr(message.rfind(": ") + 2);
  const bool nobody_there = absl::StrContains(message, "Failed to connect to remote host") ||
                            absl::StrContains(message, "No such file");
  if (nobody_there) return absl::StrCat(cause, ". Is it running?");
  const bool tls = UsesTls(options);
  const std::string fault = tls ? TlsFault(address, options) : "";
  return absl::StrCat(fault.empty() ? cause : fault,
                      tls ? ". Does it serve TLS, with a certificate for this name from "
                            "--tls-ca? Does it want --tls-cert, or another one?"
                          : ". Is it running? If it serves TLS, give --tls-ca");
}

}  // namespace

// A honed that serves one process and ends with it. The two talk over a socket pair, so there is no
// address to race for and no file to clean up, and the daemon sees the hang-up however this process
// ends. It shares this process's standard error.
class PrivateDaemon {
 public:
  // Returns 0 or an errno value.
  int Start(const PrivateDaemonOptions& options) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) return errno;
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    // Whatever a driver prints must stay out of the caller's results. Ctrl-C must not reach the
    // daemon's workers, where it would look like a kernel's crash.
    Child child = {.words = {options.program, "--private"},
                   .descriptors = {{STDIN_FILENO, theirs.get()}, {STDOUT_FILENO, STDERR_FILENO}},
                   .flags = POSIX_SPAWN_SETSID};
    if (!options.cache.empty()) child.words.insert(child.words.end(), {"--cache", options.cache});
    if (!options.create_cache) child.words.emplace_back("--no-create");
    return Spawn(std::move(child), pid_);
  }

  ~PrivateDaemon() {
    if (pid_ == 0) return;
    // Closing alone would not do while a duplicate is open.
    shutdown(socket_.get(), SHUT_RDWR);
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }

  // A new non-blocking descriptor of the connection, which the caller owns.
  int DuplicateSocket() const { return fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0); }

 private:
  pid_t pid_ = 0;
  Descriptor socket_;
};

absl::StatusOr<Connection::Shared> Connection::Connect(absl::string_view address,
                                                       const ClientOptions& options) {
  HONE_ASSIGN_OR_RETURN(const v1::Address parsed, v1::Address::Parse(address));
  HONE_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(options));
  HONE_ASSIGN_OR_RETURN(const std::string token, TokenOf(options));
  if (!token.empty() && !UsesTls(options) && !IsThisMachine(parsed)) {
    return InvalidArgument("the token would travel to ", parsed.ToString(),
                           " in clear; give --tls-ca to use TLS");
  }
  auto made = std::make_shared<Connection>(
      "honed at " + parsed.ToString(), options,
      grpc::CreateCustomChannel(parsed.ToTarget(), credentials, ChannelArguments()));
  made->address_ = parsed;
  if (!token.empty()) made->authorization_ = "Bearer " + token;
  return made;
}

absl::StatusOr<Connection::Shared> Connection::StartPrivate(const PrivateDaemonOptions& daemon,
                                                            const ClientOptions& options) {
  auto process = std::make_shared<PrivateDaemon>();
  if (const int error = process->Start(daemon)) {
    return Unavailable("cannot start ", daemon.program.string(), ": ", std::strerror(error));
  }
  auto made = std::make_shared<Connection>(
      "the private daemon", options,
      grpc::CreateCustomInsecureChannelFromFd("localhost", process->DuplicateSocket(),
                                              ChannelArguments()));
  made->daemon_ = std::move(process);
  return made;
}

// gRPC never closes a connection whose channel ends while it is being made, as after a timeout. So
// this gives one a moment to be made.
Connection::~Connection() {
  if (daemon_) return;  // its socket was never dialled, and gRPC refuses to give that a state
  if (channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_CONNECTING) return;
  channel_->WaitForStateChange(GRPC_CHANNEL_CONNECTING,
                               absl::ToChronoTime(absl::Now() + absl::Milliseconds(250)));
}

void Connection::Prepare(grpc::ClientContext& context) const {
  context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout));
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
}

absl::Status Connection::Translate(const grpc::Status& status) const {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (code == absl::StatusCode::kUnavailable) {
    const std::string message = status.error_message();
    return Unavailable(message.starts_with("failed to connect") && absl::StrContains(message, ": ")
                           ? absl::StrCat("cannot reach ", peer_, ": ",
                                          WhyNotConnected(message, address_, options_))
                           : absl::StrCat(peer_, " is unavailable: ", message));
  }
  if (code == absl::StatusCode::kResourceExhausted &&
      absl::StrContains(status.error_message(), "RST_STREAM")) {
    return ResourceExhausted(peer_, " has no room for this message (--max-buffered-bytes)");
  }
  if (code == absl::StatusCode::kUnimplemented)
    return {code, peer_ + " is older than this client; upgrade it"};
  if (code == absl::StatusCode::kDeadlineExceeded) {
    return absl::DeadlineExceededError(absl::StrCat(peer_, " did not finish within the timeout of ",
                                                    absl::FormatDuration(options_.timeout)));
  }
  return absl::Status(code, status.error_message());
}

}  // namespace hone::client
