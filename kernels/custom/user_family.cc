#include "kernels/custom/user_family.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/custom/contents.h"

namespace hone::custom {
namespace {

constexpr double kSpaceSeconds = 1;

// Some near the default, and some from all over in case its whole region fails.
constexpr size_t kNearFallbacks = 24, kFarFallbacks = 16;

// How many of the first parameters it takes to have all that the expression names.
size_t AxesOf(const Expression& expression, const Kernel& kernel) {
  size_t axes = 0;
  for (const size_t name : expression.names()) {
    if (name < kernel.parameters.size()) axes = name + 1;
  }
  return axes;
}

struct Span {
  int64_t groups = 1, items = 1;
};

absl::StatusOr<Span> SpanOf(const Instance& instance, const Config& config, size_t axis) {
  const Extent& extent = instance.kernel->extents[axis];
  Span span;
  HONE_ASSIGN_OR_RETURN(span.items, instance.Count(extent.local, &config));
  int64_t divisor = instance.kernel->global_counts_groups ? 1 : span.items;
  int64_t total = axis < instance.size.size() ? instance.size[axis] : 1;
  if (extent.divisors) {
    divisor = 1;
    for (const Expression& factor : *extent.divisors) {
      HONE_ASSIGN_OR_RETURN(const int64_t value, instance.Count(factor, &config));
      divisor = static_cast<int64_t>(std::min<double>(1.0 * divisor * value, total));
    }
  } else {
    HONE_ASSIGN_OR_RETURN(total, instance.Count(extent.global, &config));
  }
  span.groups = divisor > 0 ? CeilDiv(total, divisor) : 0;
  if (std::min(span.groups, span.items) >= 1 && std::max(span.groups, span.items) <= INT32_MAX)
    return span;
  return InvalidArgument("the launch would have ", span.groups, " groups of ", span.items, " in ",
                         std::string(1, "XYZ"[axis]));
}

// Sources that are written for Kernel Tuner may rely on these.
void DefineAsKernelTuner(const Kernel& kernel, const Config& config, absl::Span<const Span> spans,
                         gpu::Recipe& recipe) {
  const auto offer = [&](const std::string& name, int64_t value) {
    if (!config.Find(name) && absl::StrContains(kernel.source, name)) recipe.Define(name, value);
  };
  offer("kernel_tuner", 1);
  // A file with no ProblemSize is KTT's, and may have variables of these names.
  for (size_t axis = 0; kernel.size && axis < spans.size(); ++axis) {
    offer(std::string("grid_size_") + "xyz"[axis], spans[axis].groups);
    offer(std::string("block_size_") + "xyz"[axis], spans[axis].items);
  }
}

absl::Status AddArguments(const Instance& instance, const Config& config, gpu::Recipe& recipe) {
  const bool is_cuda = instance.kernel->backend == Backend::kCuda;
  gpu::Launch& launch = recipe.launches[0];
  HONE_ASSIGN_OR_RETURN(launch.pool_bytes, instance.Count(instance.kernel->shared_bytes, &config));
  size_t arrays = 0;
  for (const Argument& argument : instance.arguments) {
    if (argument.place == Argument::kScalar) {
      HONE_ASSIGN_OR_RETURN(Bytes value,
                            ContentsOf(instance, argument, argument.fill, argument.width, &config));
      launch.arguments.push_back({argument.name, std::move(value)});
    } else if (argument.place == Argument::kLocal) {
      HONE_ASSIGN_OR_RETURN(const int64_t count, instance.Count(argument.size, &config));
      const auto bytes = static_cast<int64_t>(
          std::min<double>(1.0 * count * argument.width * SizeOf(argument.dtype), INT32_MAX));
      launch.pool_bytes += bytes;
      if (!is_cuda) launch.arguments.push_back({argument.name, gpu::Local{bytes}});
    } else {
      const int64_t bytes = instance.arrays[arrays].spec.bytes();
      const gpu::Memory memory(gpu::Memory::kOutput, arrays++);
      if (argument.place == Argument::kVector) launch.arguments.push_back({argument.name, memory});
      if (argument.place == Argument::kSymbol || argument.is_constant)
        recipe.symbols.push_back({argument.name, memory, bytes, argument.is_constant});
    }
  }
  launch.pool_bytes = std::min<int64_t>(launch.pool_bytes, INT32_MAX);
  return absl::OkStatus();
}

}  // namespace

std::string MacrosOf(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config.settings())
    absl::StrAppend(&text, "#define ", name, " ", value.ToText(), "\n");
  return text;
}

UserFamily::UserFamily(std::shared_ptr<const Instance> instance)
    : Family(instance->kernel->wish.family(), instance->kernel->backend),
      instance_(std::move(instance)) {}

Space UserFamily::SpaceOn(const DeviceInfo& device) const {
  const Kernel& kernel = *instance_->kernel;
  Space space(name());
  for (const Parameter& parameter : kernel.parameters)
    space.Parameter(parameter.name, parameter.values);
  for (const Expression& condition : kernel.conditions) {
    const auto holds = [instance = instance_, &condition](const Config& config) {
      return condition.Holds([&](size_t name) { return instance->Lookup(name, &config); });
    };
    space.Require(condition.excerpt(), holds, AxesOf(condition, kernel));
  }
  const auto fits = [instance = instance_, most = device.max_work_group](const Config& config) {
    double items = 1;
    for (const Extent& extent : instance->kernel->extents)
      items *= instance->Count(extent.local, &config).value_or(0);
    return items <= most;
  };
  size_t axes = 0;
  for (const Extent& extent : kernel.extents) axes = std::max(axes, AxesOf(extent.local, kernel));
  space.Require(absl::StrCat("a work group has at most ", device.max_work_group, " items"), fits,
                axes);
  return space.LimitTime(kSpaceSeconds);
}

const std::vector<Config>& UserFamily::DefaultsOn(const DeviceInfo& device) const {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = defaults_.try_emplace(device.max_work_group);
  std::vector<Config>& defaults = place->second;
  if (!is_new) return defaults;
  const Space space = SpaceOn(device);
  defaults = space.Nearby(instance_->kernel->wish, kNearFallbacks);
  if (defaults.empty()) return defaults;
  std::mt19937_64 random(1);
  for (Config& far : Space(space).LimitTime(kSpaceSeconds / 4).Sample(kFarFallbacks, random)) {
    if (std::ranges::count(defaults, far) == 0) defaults.push_back(std::move(far));
  }
  return defaults;
}

absl::Status UserFamily::Supports(const Problem&, const DeviceInfo& device) const {
  if (!RunsOn(device.backend)) {
    return InvalidArgument("it is in ", RunsOn(Backend::kCuda) ? "CUDA" : "OpenCL",
                           ", and needs a device of that kind from `hone devices`");
  }
  if (!DefaultsOn(device).empty()) return absl::OkStatus();
  // A condition may have failed for want of a value.
  const Space space = SpaceOn(device);
  const Config first = space.At(std::vector<int>(space.axes().size()));
  for (const Expression& condition : instance_->kernel->conditions) {
    const auto lookup = [&](size_t name) { return instance_->Lookup(name, &first); };
    HONE_RETURN_IF_ERROR(condition.Evaluate(lookup, Expression::kFewSteps).status());
  }
  return InvalidArgument("hone finds no config that meets its conditions; for one, ",
                         space.Check(first).message());
}

Space UserFamily::SpaceFor(const Problem&, const DeviceInfo& device) const {
  return SpaceOn(device);
}

std::vector<Config> UserFamily::Suggest(const Problem&, const DeviceInfo& device) const {
  return {DefaultsOn(device).front()};
}

std::vector<Config> UserFamily::Fallbacks(const DeviceInfo& device) const {
  return {DefaultsOn(device).begin() + 1, DefaultsOn(device).end()};
}

absl::StatusOr<gpu::Recipe> UserFamily::RecipeFor(const Config& config) const {
  const Kernel& kernel = *instance_->kernel;
  std::array<Span, 3> spans;
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    HONE_ASSIGN_OR_RETURN(spans[axis], SpanOf(*instance_, config, axis));
  }
  gpu::Recipe recipe;
  recipe.is_users = true;
  recipe.build_options = "-w\n" + absl::StrJoin(kernel.options, "\n");
  for (const auto& [name, value] : config.settings()) {
    // CUDA's `#pragma unroll` may not expand a macro, so Kernel Tuner makes these constants.
    if (RunsOn(Backend::kCuda) && absl::StrContains(name, "loop_unroll_factor") && !value.is_word())
      absl::StrAppend(&recipe.definitions, "constexpr int ", name, " = ", value.number, ";\n");
  }
  recipe.definitions += MacrosOf(config);
  DefineAsKernelTuner(kernel, config, spans, recipe);
  recipe.body = kernel.source;
  recipe.launches = {{.kernel = kernel.entry,
                      .groups = spans[0].groups,
                      .group_size = spans[0].items,
                      .groups_yz = {spans[1].groups, spans[2].groups},
                      .group_size_yz = {spans[1].items, spans[2].items}}};
  HONE_RETURN_IF_ERROR(AddArguments(*instance_, config, recipe));
  return recipe;
}

absl::StatusOr<std::unique_ptr<Plan>> UserFamily::MakePlan(const Problem&, const Config& config,
                                                           Device& device) const {
  HONE_ASSIGN_OR_RETURN(gpu::Recipe recipe, RecipeFor(config));
  return gpu::MakeRecipePlan(std::move(recipe), device);
}

}  // namespace hone::custom
