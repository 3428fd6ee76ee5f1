// Results as tables for people, and as JSON.

#ifndef HONE_BENCH_REPORT_H_
#define HONE_BENCH_REPORT_H_

#include <string>

#include "bench/results.h"

namespace hone::bench {

// The problem in a few words: "matmul 64x64x64 bf16".
std::string Label(const Problem& problem);

// Markdown, with the columns aligned.
std::string FormatTables(const Results& results);

std::string FormatJson(const Results& results);

}  // namespace hone::bench

#endif  // HONE_BENCH_REPORT_H_
