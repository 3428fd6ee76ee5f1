#include "client/cli/kernel_upload.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/kernel_files.h"
#include "client/npy.h"
#include "client/tensor.h"
#include "proto/limits.h"

namespace hone::cli {
namespace {

absl::StatusOr<v1::SendKernelRequest> RequestFor(const std::filesystem::path& spec) {
  HONE_ASSIGN_OR_RETURN(KernelFiles files, KernelFiles::Gather(spec));
  v1::SendKernelRequest request;
  request.set_spec(ValidUtf8(files.spec));
  request.set_source(ValidUtf8(files.source));
  for (auto& [path, content] : files.contents)
    (*request.mutable_files())[ValidUtf8(path)] = std::move(content);
  return request;
}

// Takes the files out of an attribute's NAME=VALUE items.
absl::StatusOr<NamedFiles> TakeFiles(const std::string& attribute, v1::Operator& op) {
  auto& attributes = *op.mutable_attributes();
  NamedFiles files;
  std::vector<absl::string_view> numbers;
  const std::string items = attributes[attribute];
  for (const absl::string_view item : absl::StrSplit(items, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (sides.second.empty())
      return InvalidArgument("--", attribute, " is '", item, "', which is not NAME=VALUE");
    if (attribute == "expect" || absl::EndsWithIgnoreCase(item, ".npy") ||
        absl::StrContains(sides.second, '/')) {
      files.push_back(sides);
    } else {
      numbers.push_back(item);
    }
  }
  attributes[attribute] = absl::StrJoin(numbers, ",");
  return files;
}

// In the file's own type. The daemon converts it.
absl::Status AddTensors(const NamedFiles& files,
                        google::protobuf::RepeatedPtrField<v1::Tensor>& tensors) {
  for (const auto& [name, path] : files) {
    HONE_ASSIGN_OR_RETURN(client::NpyArray array, client::ReadNpy(path));
    v1::DType dtype = v1::DTYPE_F32;
    for (int each = v1::DType_MAX; each >= v1::DTYPE_F16; --each) {
      const bool is_plain = each >= v1::DTYPE_BOOL || each == v1::DTYPE_F16;
      if (is_plain && client::StorageOf(v1::DType(each)) == array.type) dtype = v1::DType(each);
    }
    HONE_ASSIGN_OR_RETURN(*tensors.Add(), client::ToTensor(std::move(array), dtype));
    tensors.rbegin()->set_name(name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NamedFiles> UploadKernel(const Session& session, bool has_inputs, v1::Operator& op) {
  HONE_ASSIGN_OR_RETURN(const NamedFiles arguments, TakeFiles("arg", op));
  HONE_ASSIGN_OR_RETURN(const NamedFiles expected, TakeFiles("expect", op));
  std::string& spec = (*op.mutable_attributes())["spec"];
  v1::SendKernelRequest request;
  request.set_spec(ValidUtf8(spec));
  if (absl::EndsWithIgnoreCase(spec, ".json") || absl::StrContains(spec, '/')) {
    HONE_ASSIGN_OR_RETURN(request, RequestFor(spec));
  } else if (expected.empty() && (arguments.empty() || has_inputs)) {
    spec = request.spec();
    return arguments;
  }
  HONE_RETURN_IF_ERROR(AddTensors(arguments, *request.mutable_arguments()));
  HONE_RETURN_IF_ERROR(AddTensors(expected, *request.mutable_expected()));
  if (request.ByteSizeLong() > v1::kMaxInlineBytes)
    return InvalidArgument("the kernel's files and data are over ", v1::kMaxInlineBytes >> 20,
                           " MiB");
  spec = request.spec();
  HONE_ASSIGN_OR_RETURN(const v1::SendKernelResponse reply, session.client.SendKernel(request));
  (*op.mutable_attributes())["source"] = reply.id();
  return NamedFiles();
}

absl::Status UploadKernels(const Session& session, const std::string& path, v1::Sweep& sweep) {
  for (const absl::string_view text :
       absl::StrSplit(sweep.content(), absl::ByAnyChar(",;|\t\"\r\n"))) {
    const std::string cell(absl::StripAsciiWhitespace(text));
    for (const std::filesystem::path& folder : {std::filesystem::path(path).parent_path(), {}}) {
      if (sweep.kernels().contains(ValidUtf8(cell)) || !LooksLikeKernelSpec(PathFrom(folder, cell)))
        continue;
      HONE_ASSIGN_OR_RETURN(const v1::SendKernelRequest request,
                            RequestFor(PathFrom(folder, cell)));
      HONE_ASSIGN_OR_RETURN(const v1::SendKernelResponse reply, session.client.SendKernel(request));
      (*sweep.mutable_kernels())[ValidUtf8(cell)] = reply.id();
    }
  }
  return absl::OkStatus();
}

}  // namespace hone::cli
