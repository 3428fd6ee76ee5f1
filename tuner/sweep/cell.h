// The spellings that spreadsheets give to a sweep file's cells.

#ifndef HONE_TUNER_SWEEP_CELL_H_
#define HONE_TUNER_SWEEP_CELL_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/operator.h"

namespace hone {

// Without the spaces round it, no-break ones included.
std::string TrimCell(absl::string_view cell);

// " Bias_Shape " is "bias-shape".
std::string ColumnName(absl::string_view heading);

// A trimmed cell as the command line would spell it. INVALID_ARGUMENT for a number that can be read
// in two ways. Semicolons between cells are the mark of a locale with decimal commas.
absl::StatusOr<std::string> OptionValue(const Attribute& attribute, absl::string_view cell,
                                        char delimiter);

}  // namespace hone

#endif  // HONE_TUNER_SWEEP_CELL_H_
