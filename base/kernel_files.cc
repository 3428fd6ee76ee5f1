#include "base/kernel_files.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr size_t kMostSourceBytes = 16 << 20;
constexpr size_t kMostIncludeDepth = 64;
constexpr int64_t kMostGatheredBytes = int64_t{2000} << 20;

// What follows the `#` and the word of such a directive; nothing for any other line.
std::optional<absl::string_view> Directive(absl::string_view line, absl::string_view word) {
  line = absl::StripLeadingAsciiWhitespace(line);
  if (!absl::ConsumePrefix(&line, "#")) return std::nullopt;
  line = absl::StripLeadingAsciiWhitespace(line);
  if (!absl::ConsumePrefix(&line, word)) return std::nullopt;
  return absl::StripLeadingAsciiWhitespace(line);
}

bool IncludesAMacro(absl::string_view line) {
  const absl::string_view rest = Directive(line, "include").value_or("");
  return !rest.empty() && absl::ascii_isalpha(rest[0]);
}

bool EndsInComment(absl::string_view line, bool in_comment) {
  for (size_t at = 0; at < line.size(); ++at) {
    const absl::string_view pair = line.substr(at, 2);
    if (!in_comment && pair == "//") break;
    if (!in_comment && pair[0] == '"') at = std::min(line.find('"', at + 1), line.size());
    if (pair != (in_comment ? "*/" : "/*")) continue;
    in_comment = !in_comment;
    ++at;
  }
  return in_comment;
}

struct Expansion {
  absl::Status Add(const fs::path& file, absl::string_view content) {
    if (open.size() == kMostIncludeDepth)
      return InvalidArgument("includes nest over ", kMostIncludeDepth, " deep");
    if (text.size() + content.size() > kMostSourceBytes)
      return InvalidArgument("with its includes, the source is over ", kMostSourceBytes >> 20,
                             " MiB");
    open.push_back(file);
    const std::string plain =
        absl::StrReplaceAll(absl::StripPrefix(content, "\ufeff"), {{"\r\n", "\n"}, {"\r", "\n"}});
    const std::vector<absl::string_view> lines = absl::StrSplit(plain, '\n');
    const auto is_once = [](absl::string_view line) {
      return absl::StartsWith(Directive(line, "pragma").value_or(""), "once");
    };
    const bool has_guard = std::ranges::any_of(lines, is_once);
    if (has_guard) {
      const size_t number = guards.emplace(file, guards.size()).first->second;
      absl::StrAppend(&text, "#ifndef HONE_ONCE_", number, "\n#define HONE_ONCE_", number, "\n");
    }
    const auto mark = [&](size_t line) {
      absl::StrAppend(&text, "#line ", line, " \"", absl::CEscape(file.filename().string()),
                      "\"\n");
    };
    mark(1);
    bool in_comment = false;
    for (size_t i = 0; i < lines.size(); ++i) {
      const absl::string_view line = lines[i];
      const bool is_code = !std::exchange(in_comment, EndsInComment(line, in_comment));
      const std::optional<fs::path> included = is_code ? Locate(line, file) : std::nullopt;
      if (!included) {
        if (is_code && IncludesAMacro(line))
          text += "#error hone must find each included file, so name it here with no macro //";
        absl::StrAppend(&text, is_code && is_once(line) ? "" : line, "\n");
        // The compiler has not seen the marks in a branch that it skipped.
        if (is_code && !in_comment && has_included &&
            (Directive(line, "el") || Directive(line, "endif")))
          mark(i + 2);
        continue;
      }
      // A file that includes itself has a guard, which would leave nothing of it.
      if (std::ranges::count(open, *included) == 0)
        HONE_RETURN_IF_ERROR(Add(*included, *read(*included)));
      has_included = true;
      mark(i + 1);
      text += in_comment ? "/*\n" : "\n";
    }
    if (has_guard) text += "#endif\n";
    open.pop_back();
    return absl::OkStatus();
  }

  std::optional<fs::path> Locate(absl::string_view line, const fs::path& file) const {
    const absl::string_view rest = Directive(line, "include").value_or("");
    const bool is_quoted = absl::StartsWith(rest, "\"");
    if (!is_quoted && !absl::StartsWith(rest, "<")) return std::nullopt;
    const absl::string_view name = rest.substr(1, rest.find_first_of("\">", 1) - 1);
    for (size_t i = is_quoted ? 0 : 1; i <= folders.size(); ++i) {
      fs::path path = PathFrom(i == 0 ? file.parent_path() : folders[i - 1], name);
      if (read(path)) return path;
    }
    return std::nullopt;
  }

  absl::Span<const fs::path> folders;
  FileReader read;
  std::string text;
  std::vector<fs::path> open;
  std::map<fs::path, size_t> guards;
  bool has_included = false;
};

std::optional<std::string> ContentOf(const fs::path& path, int64_t most_bytes) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size > most_bytes) return std::nullopt;
  std::string content(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(content.data(), size)) return std::nullopt;
  return content;
}

// Null, as is each of its members, if there is no such member.
const Json& MemberOf(const Json& json, const char* key) {
  static const Json& null = *new Json;
  return json.contains(key) ? json[key] : null;
}

std::string TextOf(const Json& json) { return json.is_string() ? json.get<std::string>() : ""; }

}  // namespace

fs::path PathFrom(const fs::path& folder, absl::string_view name) {
  return (folder / absl::StrReplaceAll(name, {{"\\", "/"}})).lexically_normal();
}

bool LooksLikeKernelSpec(const fs::path& file) {
  return absl::EndsWithIgnoreCase(file.string(), ".json") &&
         absl::StrContains(ContentOf(file, kMostSourceBytes).value_or(""), "KernelSpecification");
}

std::vector<std::string> TakeIncludeFolders(std::vector<std::string>& options) {
  std::vector<std::string> folders;
  bool wants_folder = false;
  for (const std::string& option : std::exchange(options, {})) {
    const std::string parted = absl::StrReplaceAll(" " + option, {{" -", "\n-"}});
    for (absl::string_view word : absl::StrSplit(parted, '\n', absl::SkipWhitespace())) {
      word = absl::StripAsciiWhitespace(word);
      if (!std::exchange(wants_folder, false) && !absl::ConsumePrefix(&word, "-I") &&
          !absl::ConsumePrefix(&word, "--include-path=")) {
        options.emplace_back(word);
      } else if (!(wants_folder = word.empty())) {
        folders.emplace_back(absl::StripAsciiWhitespace(word));
      }
    }
  }
  return folders;
}

absl::StatusOr<std::string> ExpandIncludes(const fs::path& source,
                                           absl::Span<const fs::path> folders, FileReader read) {
  Expansion expansion{folders, read};
  HONE_RETURN_IF_ERROR(expansion.Add(source, read(source).value_or("")));
  return std::move(expansion.text);
}

absl::StatusOr<KernelFiles> KernelFiles::Gather(const fs::path& named) {
  std::error_code error;
  const fs::path here = fs::current_path(error);
  const fs::path folder = fs::weakly_canonical((here / named).parent_path(), error);
  KernelFiles files = {.spec = folder / named.filename()};
  int64_t room = kMostGatheredBytes;
  absl::Status unread;
  const auto read = [&](const fs::path& path) -> std::optional<absl::string_view> {
    if (const auto known = files.contents.find(path); known != files.contents.end())
      return known->second;
    if (!fs::is_regular_file(path, error)) return std::nullopt;
    std::optional<std::string> content = ContentOf(path, room);
    if (content) return room -= content->size(), files.contents[path] = *std::move(content);
    unread.Update(InvalidArgument(path.string(),
                                  " cannot be read, or takes the kernel's files past ",
                                  kMostGatheredBytes >> 20, " MiB"));
    return std::nullopt;
  };
  const std::optional<absl::string_view> text = read(files.spec);
  if (!text) return unread.ok() ? InvalidArgument("there is no file ", named.string()) : unread;
  const Json root = Json::parse(text->begin(), text->end(), nullptr, /*allow_exceptions=*/false);
  const Json& kernel = MemberOf(root, "KernelSpecification");

  for (const char* list : {"Arguments", "ReferenceArguments"}) {
    for (const Json& argument : MemberOf(kernel, list)) {
      if (MemberOf(argument, "FillType") == "BinaryRaw")
        read(PathFrom(folder, TextOf(MemberOf(argument, "DataSource"))));
    }
  }
  for (const fs::path& base : {folder, folder.parent_path(), here}) {
    const fs::path source = PathFrom(base, TextOf(MemberOf(kernel, "KernelFile")));
    if (files.source.empty() && read(source)) files.source = source;
  }
  std::vector<std::string> options;
  for (const Json& option : MemberOf(kernel, "CompilerOptions")) options.push_back(TextOf(option));
  std::vector<fs::path> folders = {folder};
  for (const std::string& name : TakeIncludeFolders(options)) {
    // CUDA's own headers are for the compiler to find.
    if (!fs::exists(PathFrom(folder, name) / "cuda_runtime.h", error))
      folders.push_back(PathFrom(folder, name));
  }
  ExpandIncludes(files.source, folders, read).IgnoreError();
  HONE_RETURN_IF_ERROR(unread);
  return files;
}

}  // namespace hone
