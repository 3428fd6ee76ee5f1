// Reads a T1 file, as KTT and Kernel Tuner write them.

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/kernel_files.h"
#include "base/utf8.h"
#include "base/words.h"
#include "kernels/core/number.h"
#include "kernels/custom/field.h"
#include "kernels/custom/kernel.h"

namespace hone::custom {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostSpecBytes = 32 << 20;
constexpr int kMostJsonDepth = 32;
constexpr size_t kMostParameters = 64, kMostValues = 1 << 16, kMostArguments = 64, kMostItems = 256;

constexpr std::pair<absl::string_view, DType> kTypes[] = {
    {"bool", DType::kBool},  {"int8", DType::kI8},    {"uint8", DType::kU8},
    {"int16", DType::kI16},  {"uint16", DType::kU16}, {"int32", DType::kI32},
    {"uint32", DType::kU32}, {"int64", DType::kI64},  {"uint64", DType::kU64},
    {"half", DType::kF16},   {"float", DType::kF32},  {"double", DType::kF64},
    {"int", DType::kI32},    {"uint", DType::kU32}};

bool IsIdentifier(absl::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string IdentifierIn(const Field& field) {
  std::string text = field.Text();
  if (!IsIdentifier(text) || text.size() > 64)
    field.Refuse(" must be a name as C has them, of up to 64 characters");
  return text;
}

// It goes on a line of the source or of the compiler's options.
std::string OneLine(const Field& field, std::string text) {
  if (std::ranges::any_of(text, absl::ascii_iscntrl) || text.ends_with('\\'))
    field.Refuse(" has a control character, or ends in a backslash");
  return text;
}

// An integer's type makes 32.0 the same as 32.
Value ValueFrom(const Field& field, Object& object, bool is_integer) {
  if (object.text()) return Value::FromText(OneLine(field, *object.text()));
  const std::optional<long double> number = object.number();
  if (!number || !(std::abs(*number) < (object.whole() || is_integer ? 0x1p63 : HUGE_VAL)))
    field.Refuse(" must hold strings, or numbers that are finite and fit 64 bits");
  if (is_integer && *number == std::floor(*number)) object = Object(static_cast<int64_t>(*number));
  if (object.whole()) return static_cast<int64_t>(*object.whole());
  const std::string text = FormatNumber(*object.real());
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

class SpecReader {
 public:
  SpecReader(Kernel& kernel, const Field& root)
      : k_(kernel),
        folder_(fs::path(std::string(kernel.bundle.NameOf(Bundle::kSpecPath))).parent_path()) {
    const Field space = root["ConfigurationSpace"], spec = root["KernelSpecification"];
    if (!spec) spec.Refuse(" is missing, so this is no T1 file");
    ReadProgram(spec);
    for (const Field& field : space["TuningParameters"].Items(kMostParameters))
      ReadParameter(field);
    CheckConfigLength(space["TuningParameters"]);
    names_.emplace_back("ProblemSize");
    for (const Field& field : space["Conditions"].Items(kMostItems))
      k_.conditions.push_back(field["Expression"].Formula(names_));
    ReadLaunch(spec);
    ReadArguments(spec);
    for (const Field& field : root["Budget"].Items(kMostItems)) ReadLimit(field);

    nlohmann::json rest = spec.json();
    for (const char* key : {"ProblemSize", "KernelFile", "Device"}) rest.erase(key);
    const std::string described = space.json().dump() + rest.dump();
    data_.insert(data_.end(), {described, k_.source});
    k_.digest = HashOf(data_);
  }

 private:
  std::optional<absl::string_view> Content(const fs::path& path) const {
    const Bundle::Piece* file = k_.bundle.Find(Bundle::kFile, path.string());
    return file ? std::optional(file->bytes) : std::nullopt;
  }

  void ReadProgram(const Field& spec) {
    k_.backend = spec["Language"].OneOf({"OpenCL", "CUDA"}) ? Backend::kCuda : Backend::kOpenCl;
    if (spec["Profiling"].IsOn()) spec["Profiling"].Refuse(" is on, and hone reads no counters");
    if (spec["SimulationInput"])
      spec["SimulationInput"].Refuse(" is set, and hone tunes only on a device; see hone-replay");

    k_.entry = OneLine(spec["KernelName"], spec["KernelName"].Text());
    const std::vector<Field> types = spec["KernelTypeNames"].Items(kMostItems);
    const auto type_name = [](const Field& type) { return OneLine(type, type.Text()); };
    if (!types.empty()) absl::StrAppend(&k_.entry, "<", JoinWords(types, type_name), ">");
    std::string family = k_.entry.substr(0, k_.entry.find('<'));
    family = family.substr(family.rfind(':') + 1);
    if (!IsIdentifier(family)) spec["KernelName"].Refuse(" is not the name of a function");
    k_.wish = Config(family, {});

    for (const Field& option : spec["CompilerOptions"].Items(kMostItems))
      k_.options.push_back(OneLine(option, option.Text()));
    std::vector<fs::path> folders = {folder_};
    for (const std::string& name : TakeIncludeFolders(k_.options)) {
      folders.push_back(PathFrom(folder_, name));
      if (name.starts_with('/')) k_.options.push_back("-I" + name);
    }
    const Field file = spec["KernelFile"];
    const fs::path source = std::string(k_.bundle.NameOf(Bundle::kSourcePath));
    if (const std::string name = file.Text(); !Content(source))
      file.Refuse(": there is no file ", PathFrom(folder_, name).string());
    k_.source = file.Must(
        ExpandIncludes(source, folders, [&](const fs::path& path) { return Content(path); }));
    if (absl::StrContains(k_.source, '\0'))
      file.Refuse(" is not text, or is UTF-16; save it as UTF-8");
  }

  void ReadParameter(const Field& field) {
    const std::string name = IdentifierIn(field["Name"]);
    if (std::ranges::count(names_, name) > 0) field.Refuse(" is there twice");
    const bool is_integer = field["Type"] && field["Type"].OneOf({"int", "uint", "bool", "float",
                                                                  "double", "string"}) < 3;
    const Field given = field["Values"];
    const Object all = given.Constant();
    Object::List objects = all.list() ? *all.list() : Object::List{all};
    if (objects.empty() || objects.size() > kMostValues)
      given.Refuse(" has ", objects.size(), " values, and must have 1 to ", kMostValues);

    k_.wish.Set(name, ValueFrom(given, objects[0], is_integer));
    if (const Field wish = field["Default"]) {
      const Field first = wish.json().is_array() && !wish.json().empty() ? wish.Items(1)[0] : wish;
      const bool is_text = first.json().is_string() && objects[0].text();
      Object object = is_text ? Object(first.Text()) : first.Constant();
      // JSON may have 1 where the values have 1.0.
      const auto same = std::ranges::find(objects, object.number(), &Object::number);
      k_.wish.Set(name, ValueFrom(wish, object.number() && same != objects.end() ? *same : object,
                                  is_integer));
    }

    for (Object& object : objects) ValueFrom(given, object, is_integer);
    std::ranges::stable_sort(objects, {}, &Object::number);
    Parameter& parameter = k_.parameters.emplace_back(Parameter{name});
    Object::List distinct;
    std::set<std::string> seen;
    for (Object& object : objects) {
      const Value value = ValueFrom(given, object, is_integer);
      if (!seen.insert(value.ToString()).second) continue;
      parameter.values.push_back(value);
      distinct.push_back(object);
    }
    parameter.list = Object(std::move(distinct));
    names_.push_back(name);
  }

  void CheckConfigLength(const Field& field) const {
    Config longest = k_.wish;
    for (const Parameter& parameter : k_.parameters) {
      longest.Set(parameter.name, std::ranges::max(parameter.values, {}, [](const Value& value) {
                    return value.ToString().size();
                  }));
    }
    if (longest.ToString().size() > kMaxConfigBytes)
      field.Refuse(" make a config of over ", kMaxConfigBytes, " bytes; shorten names or values");
  }

  void ReadLaunch(const Field& spec) {
    if (const Field given = spec["ProblemSize"]) {
      k_.size.emplace();
      for (const Field& field :
           given.json().is_array() ? given.Items(kMaxRank) : std::vector{given}) {
        const long double size = field.Constant().number().value_or(0);
        if (!(size >= 1 && size <= kMaxElements) || size != std::floor(size))
          field.Refuse(" must be a whole number from 1 to 2**48");
        k_.size->push_back(static_cast<int64_t>(size));
      }
      if (k_.size->empty()) k_.size.reset();
    }
    const Field type = spec["GlobalSizeType"];
    k_.global_counts_groups =
        type ? type.OneOf({"OpenCL", "CUDA", "Vulkan"}) > 0 : k_.backend == Backend::kCuda;
    k_.shared_bytes = spec["SharedMemory"].Formula(names_, "0");

    for (int i = 0; i < 3; ++i) {
      const std::string axis(1, "XYZ"[i]);
      Extent& extent = k_.extents[i];
      const Field local = spec["LocalSize"][axis.c_str()],
                  global = spec["GlobalSize"][axis.c_str()];
      // Kernel Tuner has these sizes even where they are no parameters.
      const std::string usual = "block_size_" + absl::AsciiStrToLower(axis);
      const bool is_implied = local.json() == usual && std::ranges::count(names_, usual) == 0;
      extent.local = is_implied ? *Expression::Parse(i == 0 ? "256" : "1", {})
                                : local.Formula(names_, i == 0 ? nullptr : "1");

      const Field divisors = spec[("GridDiv" + axis).c_str()];
      if (divisors && !k_.size) divisors.Refuse(" needs a ProblemSize");
      if (!divisors && (global || !k_.size)) {
        extent.global = global.Formula(names_, i == 0 ? nullptr : "1");
        continue;
      }
      extent.divisors.emplace();
      for (const Field& field : divisors.Items(kMostItems))
        extent.divisors->push_back(field.Formula(names_));
      if (extent.divisors->empty()) extent.divisors->push_back(extent.local);
    }
  }

  Fill ReadFill(const Field& field, const Argument& argument) {
    const Field type = field["FillType"], source = field["DataSource"];
    Fill fill = {static_cast<Fill::Kind>(
        type ? type.OneOf({"Constant", "Random", "Generator", "BinaryRaw"}) : 0)};
    if (fill.kind == Fill::kData) {
      const fs::path path = PathFrom(folder_, source.Text());
      if (!Content(path)) source.Refuse(": there is no file ", path.string());
      fill.data = {.bytes = data_.emplace_back(*Content(path)), .dtype = argument.dtype};
    } else if (fill.kind == Fill::kGenerator) {
      std::vector<std::string> names = names_;
      names.emplace_back("i");
      fill.value = source.Formula(names);
    } else {
      const Field seed = field["RandomSeed"];
      fill.seed =
          seed ? static_cast<uint64_t>(std::fmod(seed.Amount(), 0x1p63)) : k_.arguments.size();
      const bool is_needed = argument.place == Argument::kScalar && fill.kind == Fill::kConstant;
      fill.value = field["FillValue"].Formula(names_, is_needed ? nullptr : "0");
    }
    return fill;
  }

  static void ReadType(const Field& field, Argument& argument) {
    const std::string type = field["Type"].Text();
    if (type == "custom") {
      argument.dtype = DType::kU8;
      argument.width = static_cast<int64_t>(std::clamp(field["TypeSize"].Amount(), 1.0, 0x1p32));
      return;
    }
    for (const auto& [name, dtype] : kTypes) {
      for (const int width : {1, 2, 4, 8, 16}) {
        if (type != absl::StrCat(name, width == 1 ? "" : absl::StrCat(width))) continue;
        argument.dtype = dtype;
        argument.width = width;
        return;
      }
    }
    field["Type"].Refuse(" is ", type.substr(0, 64), ", and hone knows ",
                         JoinWords(kTypes, [](const auto& row) { return row.first; }),
                         ", their vectors such as float4, and custom");
  }

  void ReadArgument(const Field& field, bool some_are_marked) {
    Argument argument = {field["Name"] ? field["Name"].Text() : ""};
    if (argument.name.empty()) argument.name = absl::StrCat("arg", k_.arguments.size());
    // It will name an option's value and a file.
    std::ranges::replace_if(argument.name, std::not_fn(absl::ascii_isalnum), '_');
    if (std::ranges::count(k_.arguments, argument.name, &Argument::name) > 0)
      field.Refuse(" has the name of an earlier argument");
    const Field place = field["MemoryType"], access = field["AccessType"];
    argument.place =
        static_cast<Argument::Place>(place.OneOf({"Scalar", "Vector", "Local", "Symbol"}));
    if (argument.place == Argument::kSymbol && k_.backend != Backend::kCuda)
      place.Refuse(" is Symbol, which only CUDA has");
    ReadType(field, argument);
    if (argument.place == Argument::kScalar && argument.width * SizeOf(argument.dtype) > 4096)
      field["TypeSize"].Refuse(" is over 4096, which no scalar can be");
    if (argument.place != Argument::kLocal) argument.fill = ReadFill(field, argument);
    if (argument.place != Argument::kScalar) {
      const std::string in_file =
          absl::StrCat(argument.fill.data.bytes.size() / SizeOf(argument.dtype) / argument.width);
      const bool has_file = argument.fill.kind == Fill::kData;
      argument.size =
          field["Size"].Formula(names_, has_file                              ? in_file.c_str()
                                        : argument.place == Argument::kSymbol ? "1"
                                                                              : nullptr);
    }

    const size_t way = access ? access.OneOf({"ReadWrite", "ReadOnly", "WriteOnly"}) : 0;
    const bool is_vector = argument.place == Argument::kVector;
    const Field mark = field["Output"];
    argument.is_constant = field["MemType"].json() == "Constant" && is_vector;
    argument.is_named_output = is_vector && (mark ? mark.IsOn() : way == 2);
    argument.is_read = way != 2;
    argument.is_written =
        argument.is_named_output || (is_vector && way != 1 && !argument.is_constant);
    argument.is_output =
        argument.is_named_output || (argument.is_written && !mark && !some_are_marked);
    k_.arguments.push_back(std::move(argument));
  }

  void ReadArguments(const Field& spec) {
    const std::vector<Field> fields = spec["Arguments"].Items(kMostArguments);
    const bool some_are_marked =
        std::ranges::any_of(fields, [](const Field& field) { return field["Output"].IsOn(); });
    for (const Field& field : fields) ReadArgument(field, some_are_marked);

    k_.configs_agree = !spec["OutputsVary"].IsOn();
    for (const Field& field : spec["ReferenceArguments"].Items(kMostArguments)) {
      const Field name = field["TargetName"];
      const auto named = std::ranges::find_if(fields, [&, text = name.Text()](const Field& each) {
        return each["Name"].json() == text;
      });
      if (named == fields.end()) name.Refuse(" is the name of no argument");
      Argument& target = k_.arguments[named - fields.begin()];
      if (target.place != Argument::kVector) name.Refuse(" is the name of no Vector");
      target.is_output = target.is_written = true;
      target.reference = ReadFill(field, target);
      const Field method = field["ValidationMethod"], threshold = field["ValidationThreshold"];
      if (!method && !threshold) continue;
      constexpr double kUsualThreshold = 1e-4;  // KTT's
      target.tolerance = {method
                              ? static_cast<Tolerance::Method>(
                                    1 + method.OneOf({"AbsoluteDifference", "SideBySideComparison",
                                                      "SideBySideRelativeComparison", "AllClose"}))
                              : Tolerance::kEach,
                          threshold ? threshold.Amount() : kUsualThreshold};
    }
    if (std::ranges::none_of(k_.arguments, &Argument::is_output))
      spec["Arguments"].Refuse(" has no Vector that the kernel writes, so nothing can be checked");
  }

  void ReadLimit(const Field& field) {
    const size_t type =
        field["Type"].OneOf({"ConfigurationCount", "TuningDuration", "ConfigurationFraction"});
    const double value = field["BudgetValue"].Amount();
    if (value == 0) field["BudgetValue"].Refuse(" must be positive");
    if (type == 0) k_.trials = static_cast<int64_t>(std::ceil(std::min(value, 1e15)));
    if (type == 1) k_.seconds = value;
    if (type == 2) k_.fraction = std::min(value, 1.0);
  }

  Kernel& k_;
  const fs::path folder_;
  std::vector<std::string> names_;
  std::vector<absl::string_view> data_;  // of the files that it fills from
};

nlohmann::json ParseSpec(absl::string_view text) try {
  if (text.size() > kMostSpecBytes)
    throw InvalidArgument("it is over ", kMostSpecBytes >> 20, " MiB");
  if (absl::StrContains(text, '\0'))
    throw InvalidArgument("it is not text, or is UTF-16; save it as UTF-8");
  return nlohmann::json::parse(text.begin(), text.end(), [](int depth, auto, auto&) {
    if (depth > kMostJsonDepth) throw InvalidArgument("it nests over ", kMostJsonDepth, " deep");
    return true;
  });
} catch (const nlohmann::json::exception& error) {
  const absl::string_view what = error.what();
  throw InvalidArgument("it is not JSON: ", what.substr(what.find(' ') + 1, 200));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Kernel>> Kernel::Read(Bundle bundle) {
  const auto kernel = std::make_shared<Kernel>(Kernel{std::move(bundle)});
  const absl::string_view path = kernel->bundle.NameOf(Bundle::kSpecPath);
  try {
    const Bundle::Piece* spec = kernel->bundle.Find(Bundle::kFile, path);
    const nlohmann::json root = ParseSpec(spec ? spec->bytes : "");
    const SpecReader read(*kernel, Field(root, ""));
    return kernel;
  } catch (const absl::Status& fault) {
    return InvalidArgument(path.substr(path.rfind('/') + 1), ": ", ValidUtf8(fault.message()));
  }
}

}  // namespace hone::custom
