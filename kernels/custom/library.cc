#include "kernels/custom/library.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/custom/kernel.h"

namespace hone::custom {
namespace {

// The latest one stays, however large it is.
constexpr size_t kMostSent = 256;
constexpr int64_t kMostSentBytes = int64_t{2} << 30;

constexpr size_t kLongestLabel = 500;

struct Library {
  static Library& Get() {
    static Library& library = *new Library;
    return library;
  }

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Kernel>> served;
  std::list<std::pair<std::string, std::shared_ptr<const Kernel>>> sent;  // the latest first
  std::shared_ptr<const Kernel> only;
};

// A label is one word of a problem's text.
std::string AsLabel(const std::string& path) {
  std::string label =
      path.size() > kLongestLabel ? NameOfLabel(path).substr(0, kLongestLabel) : path;
  std::ranges::replace_if(
      label, [](unsigned char c) { return c <= ' '; }, '_');
  return label;
}

void AddFiles(const KernelFiles& files, const std::string& label,
              std::vector<Bundle::Piece>& pieces) {
  pieces.insert(pieces.end(), {{Bundle::kLabel, label},
                               {Bundle::kSpecPath, files.spec},
                               {Bundle::kSourcePath, files.source}});
  for (const auto& [path, content] : files.contents)
    pieces.push_back({Bundle::kFile, path, content});
}

absl::StatusOr<std::shared_ptr<const Kernel>> KernelOf(absl::Span<const Bundle::Piece> pieces) {
  HONE_ASSIGN_OR_RETURN(Bundle bundle, Bundle::Create(pieces));
  return Kernel::Read(std::move(bundle));
}

absl::Status Serve(const std::filesystem::path& spec) {
  HONE_ASSIGN_OR_RETURN(const KernelFiles files, KernelFiles::Gather(spec));
  const std::string name = AsLabel(NameOfLabel(files.spec));
  std::vector<Bundle::Piece> pieces;
  AddFiles(files, name, pieces);
  HONE_ASSIGN_OR_RETURN(auto kernel, KernelOf(pieces));
  const std::lock_guard lock(Library::Get().mutex);
  const auto [place, is_new] = Library::Get().served.emplace(name, std::move(kernel));
  if (is_new) return absl::OkStatus();
  return InvalidArgument(files.spec, " and ", place->second->bundle.NameOf(Bundle::kSpecPath),
                         " would both be served as ", name, "; rename one");
}

}  // namespace

std::string NameOfLabel(absl::string_view label) {
  label = label.substr(label.rfind('/') + 1);
  if (absl::EndsWithIgnoreCase(label, ".json")) label.remove_suffix(5);
  return std::string(label);
}

absl::Status ServeFolder(const std::filesystem::path& folder) try {
  using Walk = std::filesystem::recursive_directory_iterator;
  for (Walk file(folder); file != Walk(); ++file) {
    // Editors and Kubernetes keep copies under hidden names.
    if (file->path().filename().string().starts_with('.')) {
      file.disable_recursion_pending();
    } else if (LooksLikeKernelSpec(*file)) {
      HONE_RETURN_IF_ERROR(Serve(*file));
    }
  }
  return absl::OkStatus();
} catch (const std::filesystem::filesystem_error& error) {
  return InvalidArgument("cannot read ", folder.string(), ": ", error.code().message());
}

std::vector<std::string> ServedNames() {
  const std::lock_guard lock(Library::Get().mutex);
  std::vector<std::string> names;
  for (const auto& [name, kernel] : Library::Get().served) names.push_back(name);
  return names;
}

absl::StatusOr<std::string> KeepSent(const KernelFiles& files, std::vector<Bundle::Piece> data) {
  const std::string label = AsLabel(files.spec);
  if (files.contents.empty()) {
    HONE_ASSIGN_OR_RETURN(const auto served, FindKernel(label, ""));
    data.insert(data.end(), served->bundle.pieces().begin(), served->bundle.pieces().end());
  } else {
    AddFiles(files, label, data);
  }
  HONE_ASSIGN_OR_RETURN(auto kernel, KernelOf(data));
  const absl::Span<std::byte> whole = kernel->bundle.file().bytes();
  std::string id = HashOf({{reinterpret_cast<char*>(whole.data()), whole.size()}});

  const std::lock_guard lock(Library::Get().mutex);
  auto& sent = Library::Get().sent;
  sent.remove_if([&](const auto& earlier) { return earlier.first == id; });
  size_t count = 1;
  int64_t bytes = whole.size();
  sent.remove_if([&](const auto& earlier) {
    bytes += earlier.second->bundle.file().bytes().size();
    return ++count > kMostSent || bytes > kMostSentBytes;
  });
  sent.emplace_front(id, std::move(kernel));
  return id;
}

absl::Status KeepOnly(Descriptor file) {
  HONE_ASSIGN_OR_RETURN(Bundle bundle, Bundle::Map(std::move(file)));
  const std::lock_guard lock(Library::Get().mutex);
  HONE_ASSIGN_OR_RETURN(Library::Get().only, Kernel::Read(std::move(bundle)));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Kernel>> FindKernel(const std::string& label,
                                                         const std::string& id) {
  Library& library = Library::Get();
  std::unique_lock lock(library.mutex);
  if (library.only) return library.only;
  if (!id.empty()) {
    for (auto kept = library.sent.begin(); kept != library.sent.end(); ++kept) {
      if (kept->first != id) continue;
      library.sent.splice(library.sent.begin(), library.sent, kept);
      return kept->second;
    }
    return NotFound("the source of ", label, " is no longer in memory; send it again");
  }
  if (const auto found = library.served.find(label); found != library.served.end())
    return found->second;
  lock.unlock();
  const std::vector<std::string> names = ServedNames();
  return InvalidArgument(
      "'", label.substr(0, kLongestLabel),
      "' is neither a T1 file (NAME.json) that was sent nor a kernel that is served; ",
      names.empty() ? "none is served here" : "those are ", absl::StrJoin(names, ", "));
}

}  // namespace hone::custom
