#include "tuner/starts.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

constexpr int kNearbyShapes = 5;
constexpr size_t kSimilarDevices = 3;

// Other hardware models of the same back end, those that share most words with `model` first.
std::vector<std::string> SimilarModels(const std::string& model, std::vector<std::string> models) {
  const std::string backend = model.substr(0, model.find('|') + 1);
  std::erase_if(models, [&](auto& other) { return other == model || !other.starts_with(backend); });
  const auto words_of = [](const std::string& text) -> std::set<std::string> {
    return absl::StrSplit(text, absl::ByAnyChar("| "));
  };
  const std::set<std::string> words = words_of(model);
  std::ranges::stable_sort(models, std::greater<>(), [&](const std::string& other) {
    return std::ranges::count_if(words_of(other), [&](auto& word) { return words.contains(word); });
  });
  models.resize(std::min(models.size(), kSimilarDevices));
  return models;
}

}  // namespace

absl::StatusOr<std::vector<Config>> StartingConfigs(const Problem& problem,
                                                    const DeviceInfo& device,
                                                    const std::vector<const Family*>& families,
                                                    const db::Store& store) {
  std::vector<std::vector<Config>> sources;
  const db::IsCurrent is_current = CurrentOn(device, problem);
  const auto add_winners = [&](const std::vector<db::Entry>& entries) {
    std::vector<Config>& winners = sources.emplace_back();
    for (const db::Entry& entry : entries) {
      const db::Verdict* verdict = entry.Winner(is_current);
      const auto config = Config::Parse(verdict ? verdict->config : entry.pin->config);
      if (!config.ok()) continue;
      const auto family = std::ranges::find(families, config->family(), &Family::name);
      if (family == families.end()) continue;
      winners.push_back((*family)->SpaceFor(problem, device).Nearest(*config));
    }
  };

  db::Key key = SubjectOf(problem, device).key;
  HONE_ASSIGN_OR_RETURN(std::vector<db::Entry> nearby, store.Nearest(key, kNearbyShapes));
  add_winners(nearby);
  HONE_ASSIGN_OR_RETURN(std::vector<std::string> models, store.Models());
  for (std::string& model : SimilarModels(key.model, std::move(models))) {
    key.model = std::move(model);
    HONE_ASSIGN_OR_RETURN(nearby, store.Nearest(key, 1));
    add_winners(nearby);
  }
  for (const Family* family : families) sources.push_back(Guesses(*family, problem, device));

  // A short budget should see the best of every source before the second best of any.
  std::vector<Config> starts;
  for (size_t rank = 0; !sources.empty(); ++rank) {
    std::erase_if(sources, [&](const auto& source) { return source.size() <= rank; });
    for (const std::vector<Config>& source : sources) starts.push_back(source[rank]);
  }
  return starts;
}

}  // namespace hone
