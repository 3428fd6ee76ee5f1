// PROBLEM on the command line: an operator, its options, and either files or shapes.

#ifndef HONE_CLIENT_CLI_STATED_PROBLEM_H_
#define HONE_CLIENT_CLI_STATED_PROBLEM_H_

#include <fstream>
#include <string>
#include <vector>

#include "base/status.h"
#include "client/cli/session.h"
#include "client/npy.h"
#include "hone/v1/problem.pb.h"

namespace hone::cli {

struct InputFile {
  std::string name;
  std::ifstream stream;  // just past the header
  client::NpyHeader header;
};

struct Statement {
  v1::Problem problem;
  std::vector<InputFile> files;  // one for each of the problem's arrays
  bool has_fills = false;        // so an input needs no file
};

// Reads no more of a file than its header. Whether the problem is valid is for the daemon to say.
// A user's kernel is sent to it, as UploadKernel does.
absl::StatusOr<Statement> ReadStatement(const Session& session, bool has_inputs = false);

// A request whose `problem` and `device` are those stated.
template <typename Request>
absl::StatusOr<Request> ProblemRequest(const Session& session) {
  HONE_ASSIGN_OR_RETURN(const Statement statement, ReadStatement(session));
  Request request;
  *request.mutable_problem() = statement.problem;
  request.set_device(session.arguments.device);
  return request;
}

// Tells of each file that the daemon wants in another type, unless the user asked for that.
void NoteConversions(const v1::Problem& problem, const v1::ExplainResponse& plan);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_STATED_PROBLEM_H_
