// Made-up records: the store gives their text no meaning.

#ifndef HONE_TESTS_DB_SAMPLES_H_
#define HONE_TESTS_DB_SAMPLES_H_

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "db/store.h"
#include "tests/db/scratch.h"

namespace hone::db {

inline Subject Sample(std::vector<int64_t> sizes, std::string kind = "op f32",
                      std::string model = "card") {
  const std::string problem = kind + " " + absl::StrJoin(sizes, "x");
  return {{model, kind, sizes}, "The " + model, problem};
}

inline IsCurrent Under(std::string driver) {
  return [driver](absl::string_view, const Stamp& stamp) { return stamp.driver == driver; };
}

inline void Win(Store& store, const Subject& subject, std::string config = "f:a=1", double us = 10,
                std::string driver = "v1") {
  Must(store.Conclude(subject, {.config = config, .stamp = {driver, "d"}, .kernel_us = us},
                      Under(driver)));
}

inline std::string WinnerOf(const Store& store, const Subject& subject, std::string driver = "v1") {
  const Entry entry = Must(store.Find(subject.key)).value();
  const Verdict* winner = entry.Winner(Under(driver));
  return winner ? winner->config : "";
}

}  // namespace hone::db

#endif  // HONE_TESTS_DB_SAMPLES_H_
