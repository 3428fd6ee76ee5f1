// Attention is checked against the reference on a sample of rows, and for range on all of them.
//
// One key among thousands changes a result too little to show. So each sampled query is made a copy
// of a key at an edge, which then outweighs all the others: the last that it may see, the first
// that it may not, or the very first.

#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "kernels/attention/reference.h"
#include "kernels/core/verify/elements.h"

namespace hone::verify {
namespace {

constexpr double kSpread = 2;

struct Query {
  int64_t b, h, i;
};

// Each query once. They start with those where tiles end.
std::vector<Query> SampleQueries(const Attention& a, std::mt19937_64& random) {
  constexpr int64_t kReferenceTerms = 1 << 27;
  const int64_t count =
      std::clamp<int64_t>(kReferenceTerms / (a.keys * (a.depth + a.value_depth) + 1), 16, 1000);
  const int64_t edges[] = {0, a.queries - 1, 1, 15, 16, 63, 64, 127, 128, 191, 192, a.queries - 2};
  std::map<int64_t, Query> chosen;
  for (int64_t draw = 0; draw < count; ++draw) {
    const auto some = [&](int64_t size) -> int64_t {
      return draw == 1 ? size - 1 : random() % size;
    };
    const int64_t i =
        draw < std::ssize(edges) ? (edges[draw] + a.queries) % a.queries : some(a.queries);
    const Query query = {some(a.batch), some(a.heads), i};
    chosen.emplace(a.y.At(query.b, query.h, query.i), query);
  }
  std::vector<Query> queries;
  for (const auto& [at, query] : chosen) queries.push_back(query);
  return queries;
}

// What lies past a batch's length becomes NaN, unless the batches share their keys.
void SetLengths(const Problem& problem, int run, std::mt19937_64& random,
                std::vector<Bytes>& inputs) {
  const Attention& a = AttentionOf(problem);
  const auto most = static_cast<int64_t>(problem.inputs()[*a.lengths].Range(0).second);
  for (int64_t b = 0; b < a.batch; ++b) {
    const int64_t lengths[] = {static_cast<int64_t>(random() % (most + 1)), most, 0};
    const int64_t length = lengths[(b + run) % 3];
    StoreElement(DType::kI32, length, inputs[*a.lengths].data(), b);
    for (int64_t h = 0; h < a.key_heads && !a.repeats; ++h) {
      for (int64_t j = length; j < a.keys; ++j) {
        StoreElement(problem.dtype(), NAN, inputs[1].data(), a.k.At(b, h, j));
        StoreElement(problem.dtype(), NAN, inputs[2].data(), a.v.At(b, h, j));
      }
    }
  }
}

// Hides all of a query's keys, or as padding would, the first of them.
void HideKeys(const Problem& problem, const Query& query, int64_t count, Bytes& mask) {
  const Attention& a = AttentionOf(problem);
  for (int64_t j = 0; j < count; ++j) {
    StoreElement(problem.inputs()[*a.mask].dtype, a.mask_is_bool ? 0 : -HUGE_VAL, mask.data(),
                 a.mask_strides.At(query.b, query.h, query.i) + j * a.mask_strides.column);
  }
}

void AimQuery(const Problem& problem, const Query& query, size_t turn, std::vector<Bytes>& inputs) {
  const Attention& a = AttentionOf(problem);
  const DType dtype = problem.dtype();
  const auto length = static_cast<int64_t>(
      a.lengths ? LoadElement(DType::kI32, inputs[*a.lengths].data(), query.b) : a.keys);
  const int64_t end = a.EndOfKeys(query.i, length), keys[] = {end - 1, end, 0, -1};
  const int64_t key = keys[turn % std::size(keys)];
  for (int64_t l = 0; l < a.depth && key >= 0 && key < length; ++l) {
    const double x =
        LoadElement(dtype, inputs[1].data(), a.k.At(query.b, query.h / a.group(), key) + l);
    StoreElement(dtype, a.scale < 0 ? -x : x, inputs[0].data(),
                 a.q.At(query.b, query.h, query.i) + l);
  }
}

absl::StatusOr<Case> MakeCase(const Problem& problem, int run, Device& device,
                              std::mt19937_64& random) {
  const Attention& a = AttentionOf(problem);
  std::vector<Bytes> inputs;
  for (const TensorSpec& input : problem.inputs())
    inputs.push_back(UniformElements(input, input.bytes() / SizeOf(input.dtype), kSpread, random));
  if (a.lengths) SetLengths(problem, run, random, inputs);
  const std::vector<Query> queries = SampleQueries(a, random);
  for (size_t i = 0; i < queries.size(); ++i) AimQuery(problem, queries[i], i + run, inputs);
  for (size_t i = 0; a.mask && run > 0 && i < std::min<size_t>(2, queries.size()); ++i) {
    HideKeys(problem, queries[random() % queries.size()], i + run == 2 ? a.keys : a.keys * 3 / 4,
             inputs[*a.mask]);
  }

  std::vector<std::vector<Expected>> rows(queries.size());
  ParallelRanges(std::ssize(rows), 4.0 * a.keys * a.depth, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      rows[i] = ReferenceAttentionRow(problem, inputs, queries[i].b, queries[i].h, queries[i].i);
  });
  std::map<int64_t, std::vector<Expected>> expected;
  for (size_t i = 0; i < rows.size(); ++i)
    expected[a.y.At(queries[i].b, queries[i].h, queries[i].i) / a.value_depth] = std::move(rows[i]);

  const auto check_row = [expected](int64_t row, absl::Span<const float> values) {
    const auto found = expected.find(row);
    for (size_t l = 0; l < values.size(); ++l) {
      const Expected wanted =
          found == expected.end() ? Expected{0, 1.02 * kSpread} : found->second[l];
      if (wanted.Accepts(values[l])) continue;
      return DataLoss(
          absl::StrFormat("element %d of row %d is %.9g, but should be %.9g within %.3g", l, row,
                          values[l], wanted.value, wanted.allowed));
    }
    return absl::OkStatus();
  };
  Case test = {.name = "queries aimed at the edges of their keys"};
  test.checks.emplace_back([check_row, a, dtype = problem.dtype()](const Buffer& output) {
    return CheckRows(output, dtype, a.batch * a.heads * a.queries, a.value_depth, check_row);
  });
  HONE_RETURN_IF_ERROR(test.Upload(inputs, device));
  return test;
}

}  // namespace

absl::StatusOr<std::vector<Case>> AttentionCases(const Problem& problem, Device& device,
                                                 std::mt19937_64& random) {
  // Few rows, or few lengths, need several runs to meet every kind, as far as memory allows.
  const Attention& a = AttentionOf(problem);
  const bool wants_more = a.mask || (a.lengths && a.batch < 3) || a.batch * a.heads * a.queries < 4;
  const int runs = wants_more && problem.bytes_moved() < 256 << 20 ? 3 : 1;
  std::vector<Case> cases;
  for (int run = runs == 1; std::ssize(cases) < runs; ++run) {
    HONE_ASSIGN_OR_RETURN(cases.emplace_back(), MakeCase(problem, run, device, random));
  }
  return cases;
}

}  // namespace hone::verify
