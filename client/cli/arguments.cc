#include "client/cli/arguments.h"

#include <cmath>
#include <iostream>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/utf8.h"
#include "client/cli/commands.h"
#include "client/cli/operator_help.h"

namespace hone::cli {
namespace {

// Each reader returns what the text should have been, or null. CLI11's own would take 010 as octal.
const char* Read(const std::string& text, std::string& value) {
  value = ValidUtf8(text);
  return nullptr;
}
const char* Read(const std::string& text, std::vector<std::string>& values) {
  return Read(text, values.emplace_back());
}
const char* Read(const std::string& text, Arguments::Path& value) {
  value.name = text;
  return text.empty() ? "a file name" : nullptr;
}
const char* Read(const std::string& text, int64_t& value) {
  return absl::SimpleAtoi(text, &value) ? nullptr : "a whole number";
}
const char* Read(const std::string& text, uint64_t& value) {
  return absl::SimpleAtoi(text, &value) ? nullptr : "a whole number from 0";
}
const char* Read(const std::string& text, double& value) {
  return absl::SimpleAtod(text, &value) ? nullptr : "a number";
}
const char* Read(const std::string& text, Sizes& value) {
  if (text == "scalar") return nullptr;
  for (absl::string_view part : absl::StrSplit(text, absl::ByAnyChar("xX"))) {
    if (!absl::SimpleAtoi(part, &value.emplace_back()) || value.back() < 0) {
      return "a shape; write sizes joined by x, such as 64x1000";
    }
  }
  return nullptr;
}
const char* Read(const std::string& text, Arguments::Shard& value) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '/');
  const bool valid = parts.size() == 2 && absl::SimpleAtoi(parts[0], &value.index) &&
                     absl::SimpleAtoi(parts[1], &value.count) && value.index >= 0 &&
                     value.index < value.count;
  return valid ? nullptr : "I/N with I from 0 to N-1, such as 0/4";
}
template <typename T>
const char* Read(const std::string& text, std::optional<T>& value) {
  return Read(text, value.emplace());
}

// Declares one command's options, in groups that its help shows apart.
class Spec {
 public:
  Spec(CLI::App* app, Arguments& arguments) : app_(app), a_(arguments) {}

  Spec Sub(const char* name, Command command, const char* summary, const char* examples) {
    CLI::App* sub = app_->add_subcommand(name, summary)->group("Commands");
    sub->footer([=] { return WithOperators(examples, sub->get_allow_extras()); });
    sub->require_subcommand(0, 1);
    sub->preparse_callback([&chosen = a_.command, command](size_t) { chosen = command; });
    return Spec(sub, a_).Connection();
  }

  template <typename T>
  Spec& Value(const char* name, const char* form, T& field, const char* help) {
    return Add(name, form, help, [&field](const std::string& text) { return Read(text, field); });
  }

  // An empty value, as an unset shell variable gives, must not stand for the default.
  template <typename T>
  Spec& Name(const char* name, const char* form, T& field, const char* help) {
    return Add(name, form, help, [&field](const std::string& text) {
      return text.empty() ? "a name" : Read(text, field);
    });
  }

  template <typename T>
  Spec& Positive(const char* name, const char* form, std::optional<T>& field, const char* help) {
    return Add(name, form, help, [&field](const std::string& text) -> const char* {
      if (const char* wanted = Read(text, field)) return wanted;
      return *field > 0 && std::isfinite(*field) ? nullptr : "a positive number";
    });
  }

  Spec& Flag(const char* name, bool& field, const char* help) {
    app_->add_flag(name, field, help)->group(group_);
    return *this;
  }

  Spec& Output(const char* form, const char* help, bool required) {
    Value("-o,--output", form, a_.output, help);
    app_->get_option("-o")->required(required);
    return *this;
  }

  Spec& Words(const char* name, const char* help) {
    // Among extras, words must keep their places, so there this one takes none and is only shown.
    CLI::Option* words = app_->add_option(name, a_.words, help)->type_name("")->option_text(" ");
    if (app_->get_allow_extras()) words->check([](const std::string&) { return "no"; });
    app_->validate_positionals();
    return *this;
  }

  Spec& Connection() {
    group_ = "Options of every command";
    Flag("--json", a_.json, "Print the result as one JSON object")
        .Name("--server", "ADDRESS", a_.server, "The daemon: HOST:PORT or unix:PATH ($HONE_SERVER)")
        .Name("--cache", "FILE", a_.cache, "Use a private daemon on this cache ($HONE_CACHE)")
        .Positive("--timeout", "SECONDS", a_.timeout, "Give up on a call that takes longer")
        .Name("--tls-ca", "FILE", a_.tls_ca, "Use TLS, and trust a daemon that this CA signed")
        .Name("--tls-cert", "FILE", a_.tls_cert, "This client's PEM certificate")
        .Name("--tls-key", "FILE", a_.tls_key, "Its private key")
        .Name("--token-file", "FILE", a_.token_file, "Holds the token that the daemon wants");
    group_ = "Options";
    return *this;
  }

  // Only the daemon knows the operators' options, so those are read later (stated_problem.h).
  Spec& Problem(const char* words = "PROBLEM") {
    app_->allow_extras();
    return Words(words, "An operator, its options, and its .npy files or their shapes")
        .Value("--device", "ID", a_.device, "An id from `hone devices`, gpu, or auto (default)");
  }

  Spec& Entry() { return Problem("ID|PROBLEM"); }

  Spec& Budget() {
    return Value("--effort", "LEVEL", a_.effort, "rapid, normal (default) or exhaustive")
        .Positive("--trials", "N", a_.trials, "Try this many configs instead")
        .Positive("--seconds", "S", a_.seconds, "Work for this long instead")
        .Value("--family", "NAME", a_.families, "Search only this family; may be repeated")
        .Value("--search", "NAME", a_.search, "model (default), random or exhaustive")
        .Value("--seed", "N", a_.seed, "Seed the search (default 0)")
        .Flag("--force", a_.force, "Forget earlier trials, and tune afresh");
  }

  Spec& Filter() {
    return Value("--device", "ID", a_.device, "Only this device, or hardware with this in its name")
        .Value("--op", "NAME", a_.op, "Only this operator")
        .Value("--dtype", "TYPE", a_.dtype, "Only this element type");
  }

 private:
  Spec& Add(const char* name, const char* form, const char* help,
            std::function<const char*(const std::string&)> read) {
    const auto take = [name, read = std::move(read)](const CLI::results_t& texts) {
      for (const std::string& text : texts) {
        if (const char* wanted = read(text)) {
          throw CLI::ValidationError(name, absl::StrCat("'", text, "' is not ", wanted));
        }
      }
      return true;
    };
    app_->add_option(name, CLI::callback_t(take), help)
        ->option_text(form)
        ->take_all()
        ->group(group_);
    return *this;
  }

  CLI::App* app_;
  Arguments& a_;
  const char* group_ = "Options";
};

void AddProblemCommands(Spec hone, Arguments& a) {
  hone.Sub("run", Run, "Run an operator on .npy files",
           "Examples:\n"
           "  hone run {op} {files} -o out.npy --tune now")
      .Problem()
      .Output("OUT.npy", "Where the result goes, or a folder for several (required)", true)
      .Value("--config", "C", a.config, "Force this config")
      .Value("--tune", "WHEN", a.tune, "If it is not tuned: never, background (default) or now");
  hone.Sub("tune", Tune, "Find a problem's fastest config, and remember it",
           "Examples:\n"
           "  hone tune {op} --shape {shape} --dtype f16 --seconds 30\n"
           "  hone tune kernel conv.json --size 512x512")
      .Problem()
      .Budget();
  hone.Sub("bench", Bench, "Time the config that would serve a problem",
           "Examples:\n  hone bench {op} --shape {shape} --device cpu")
      .Problem()
      .Value("--config", "C", a.config, "Time this config instead");
  hone.Sub("explain", Explain, "Show the output shape and the config that would serve, or why not",
           "Examples:\n  hone explain {op} --shape {shape}")
      .Problem()
      .Value("--config", "C", a.config, "Check this config against the problem");
  hone.Sub("configs", Configs, "List a problem's valid configs",
           "Examples:\n  hone configs {op} --shape {shape} --sample 3")
      .Problem()
      .Positive("--sample", "N", a.sample, "Draw this many from each family")
      .Value("--family", "NAME", a.families, "Only this family; may be repeated")
      .Value("--seed", "N", a.seed, "Seed the sample (default 0)");
}

void AddJobCommands(Spec hone, Arguments& a) {
  hone.Sub("sweep", Sweep, "Tune every row of a CSV file; run it again to resume",
           "The columns are op, name, device and the problem options without their dashes:\n"
           "  op,shape,dtype,name\n"
           "  {op},{shape},f16,my {op}\n\n"
           "Examples:\n"
           "  hone sweep shapes.csv --effort rapid\n"
           "  hone sweep shapes.csv --shard 0/4 --device gpu")
      .Words("FILE.csv", "The sweep file")
      .Value("--device", "ID", a.device, "For rows that name none: an id, gpu, or auto (default)")
      .Budget()
      .Value("--shard", "I/N", a.shard, "Take part I, from 0, of N parts of equal cost")
      .Flag("--check", a.check, "Tune nothing, and fail if a row is not tuned")
      .Flag("--detach", a.detach, "Leave the job to the server, and return at once");
  Spec jobs = hone.Sub("jobs", JobsList, "List, watch or cancel sweeps and background tuning",
                       "Examples:\n  hone jobs\n  hone jobs watch 3");
  jobs.Positive("--limit", "N", a.limit, "List at most this many (default 200)");
  jobs.Sub("watch", JobsWatch, "Follow a job until it ends", "Example:\n  hone jobs watch 3")
      .Words("ID", "From `hone jobs`");
  jobs.Sub("cancel", JobsCancel, "Stop a job, and keep its trials",
           "Example:\n  hone jobs cancel 3")
      .Words("ID", "From `hone jobs`");
}

void AddCacheCommands(Spec hone, Arguments& a) {
  Spec cache = hone.Sub("cache", nullptr, "Query and change what has been tuned",
                        "An entry is named by its ID from `hone cache list`, or by its PROBLEM.");
  cache
      .Sub("list", CacheList, "List tuned problems",
           "Examples:\n"
           "  hone cache list --device gpu --dtype f16\n"
           "  hone cache list {op} --shape {shape} --nearest")
      .Words("OP", "The same as --op")
      .Filter()
      .Value("--shape", "S", a.shape, "Only problems with this --shape")
      .Value("--batch", "B", a.batch, "And with this --batch")
      .Flag("--nearest", a.nearest, "List the entries nearest to --shape, nearest first")
      .Positive("--limit", "N", a.limit, "Stop after this many (default all, or 10 nearest)")
      .Value("--page", "TOKEN", a.page, "Go on from where --limit stopped");
  cache
      .Sub("show", CacheShow, "Show an entry and its trials",
           "Examples:\n"
           "  hone cache show 3fa9\n"
           "  hone cache show {op} --shape {shape} --device opencl:0 --emit kernel/")
      .Entry()
      .Flag("--all", a.all, "List every trial in order, not just the fastest and the failed")
      .Value("--emit", "DIR", a.emit,
             "Write the winner's source and launch sizes, or its macros, there");
  cache
      .Sub("pin", CachePin, "Fix the config that serves a problem, for repeatable results",
           "Examples:\n  hone cache pin {op} --shape {shape} --device cpu")
      .Entry()
      .Value("--config", "C", a.config, "The config to pin (default: the winner)");
  cache.Sub("unpin", CacheUnpin, "Follow the winner again", "Example:\n  hone cache unpin 3fa9")
      .Entry();
  cache
      .Sub("delete", CacheDelete, "Remove an entry with its trials and its pin",
           "Example:\n  hone cache delete 3fa9")
      .Entry();
  cache
      .Sub("prune", CachePrune, "Remove unpinned entries that meet any condition given",
           "Example:\n  hone cache prune --stale --older-than 90 --dry-run")
      .Filter()
      .Flag("--stale", a.stale, "Tuned under another driver or kernel (the default)")
      .Flag("--other-devices", a.other_devices, "Of hardware that the daemon lacks")
      .Flag("--unfinished", a.unfinished, "With trials, but no tuning that ended")
      .Value("--older-than", "DAYS", a.older_than, "Tuned longer ago than this")
      .Flag("--dry-run", a.dry_run, "Count, and remove nothing");
  cache
      .Sub("misses", CacheMisses, "Write a sweep file of what was asked for and is not tuned",
           "Example:\n  hone cache misses -o misses.csv && hone sweep misses.csv")
      .Filter()
      .Output("FILE.csv", "Where it goes (default: standard output)", false)
      .Flag("--all", a.all, "Also those that have been tuned since")
      .Flag("--clear", a.clear, "Forget every miss instead");
  cache
      .Sub("export", CacheExport, "Write the cache as JSON",
           "Example:\n  hone cache export --device gpu -o tuned.json")
      .Words("FILE.json", "The same as -o")
      .Filter()
      .Output("FILE.json", "Where it goes (default: standard output)", false)
      .Value("--entry", "ID", a.entry, "Only this entry")
      .Value("--format", "NAME", a.format, "hone (default), or t4 for the T4 results format");
  cache
      .Sub("import", CacheImport, "Merge exported files, all of them or nothing",
           "Example:\n  hone cache import shard-*.json")
      .Words("FILE.json", "Files from `hone cache export`")
      .Flag("--dry-run", a.dry_run, "Check and count, and change nothing");
  hone.Sub("report", Report, "Write one HTML page on what tuning has gained",
           "Example:\n  hone report -o report.html")
      .Filter()
      .Output("REPORT.html", "Where it goes (required)", true);
}

const CLI::App& Innermost(const CLI::App& app) {
  return app.get_subcommands().empty() ? app : Innermost(*app.get_subcommands().front());
}

std::string FullName(const CLI::App& app) {
  return app.get_parent() ? FullName(*app.get_parent()) + " " + app.get_name() : app.get_name();
}

int UsageError(const CLI::App& app, const std::string& message) {
  std::cerr << "hone: " << Printable(message) << "\nSee `" << FullName(Innermost(app))
            << " --help`.\n";
  return 2;
}

// Last first, as CLI11 wants them. Left alone, it would give `--name=` the next word as its value.
std::vector<std::string> ReversedWords(int argc, const char* const* argv) {
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    std::string word = argv[i];
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      word.pop_back();
      words.emplace_back();
    }
    words.push_back(std::move(word));
  }
  return words;
}

}  // namespace

std::variant<Arguments, int> ParseArguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Finds the fastest way to run a kernel on this machine, and serves it.", "hone");
  app.set_version_flag("--version", "hone " HONE_VERSION);
  app.get_formatter()->column_width(24);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.require_subcommand(0, 1);
  app.footer([] {
    return WithOperators(
        "With no server, hone starts a private daemon that ends with the command.\n\n"
        "Examples:\n"
        "  hone tune {op} --shape {shape}\n"
        "  hone run {op} {files} -o out.npy\n"
        "  hone run --help",
        false);
  });
  Spec hone = Spec(&app, arguments).Connection();
  hone.Sub("devices", Devices, "List the devices", "Example:\n  hone devices --json");
  hone.Sub("operators", Operators, "List the operators, with their operands and options",
           "Example:\n  hone operators --json");
  AddProblemCommands(hone, arguments);
  AddJobCommands(hone, arguments);
  AddCacheCommands(hone, arguments);
  try {
    app.parse(ReversedWords(argc, argv));
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ExtrasError&) {
    const std::string word = app.remaining(true).front();
    const char* what = word.starts_with('-')          ? "unknown option '"
                       : arguments.command == nullptr ? "unknown command '"
                                                      : "unexpected '";
    return UsageError(app, what + word + "'");
  } catch (const CLI::ParseError& error) {
    return UsageError(
        app, absl::StrReplaceAll(error.what(), {{": 1 required  missing", " needs a value"}}));
  }
  if (arguments.command == nullptr) {
    std::cerr << app.help();
    return 2;
  }
  arguments.name = FullName(Innermost(app));
  constexpr Command kStoring[] = {Devices, Run, Tune, Bench, Sweep, CachePin, CacheImport};
  arguments.stores = std::ranges::count(kStoring, arguments.command) > 0;
  for (const std::string& word : Innermost(app).remaining()) arguments.words.push_back(word);
  return arguments;
}

}  // namespace hone::cli
