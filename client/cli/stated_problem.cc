#include "client/cli/stated_problem.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/session.h"
#include "client/files.h"
#include "client/tensor.h"

namespace hone::cli {
namespace {

using client::NpyType;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status RefuseIfGiven(absl::string_view op,
                           std::initializer_list<std::pair<const char*, bool>> options) {
  for (const auto& [name, given] : options) {
    if (given) return Refuse(op, " has no option ", name);
  }
  return absl::OkStatus();
}

absl::Status SetOptions(const Arguments& a, v1::Softmax& op) {
  if (a.axis) op.set_axis(*a.axis);
  if (a.beta) op.set_beta(*a.beta);
  if (a.scale) op.set_scale(*a.scale);
  if (a.zero_point) op.set_zero_point(*a.zero_point);
  if (a.frac_bits) op.set_frac_bits(*a.frac_bits);
  op.set_log(a.log);
  return RefuseIfGiven("softmax", {{"--batch", a.batch.has_value()},
                                   {"--a-shape", a.a_shape.has_value()},
                                   {"--b-shape", a.b_shape.has_value()},
                                   {"--bias", a.bias.has_value()},
                                   {"--bias-shape", a.bias_shape.has_value()},
                                   {"--alpha", a.alpha.has_value()},
                                   {"--output-depth", a.output_depth.has_value()},
                                   {"--activation", !a.activation.empty()},
                                   {"--transpose-a", a.transpose_a},
                                   {"--transpose-b", a.transpose_b},
                                   {"--input-3d", a.input_3d},
                                   {"--tf32", a.tf32},
                                   {"--constant-b", a.constant_b}});
}

absl::Status SetOptions(const Arguments& a, v1::Matmul& op) {
  if (a.alpha) op.set_alpha(*a.alpha);
  if (a.beta) op.set_beta(*a.beta);
  if (a.output_depth) op.set_output_depth(*a.output_depth);
  op.set_activation(a.activation);
  op.set_transpose_a(a.transpose_a);
  op.set_transpose_b(a.transpose_b);
  op.set_input_3d(a.input_3d);
  op.set_tf32(a.tf32);
  op.set_constant_b(a.constant_b);
  return RefuseIfGiven("matmul", {{"--axis", a.axis.has_value()},
                                  {"--scale", a.scale.has_value()},
                                  {"--zero-point", a.zero_point.has_value()},
                                  {"--frac-bits", a.frac_bits.has_value()},
                                  {"--log", a.log}});
}

absl::StatusOr<std::vector<Sizes>> MatmulShapes(const Arguments& a) {
  if (a.shape ? a.a_shape || a.b_shape : !a.a_shape || !a.b_shape) {
    return Refuse("matmul needs one of: two .npy files; --shape MxNxK; --a-shape and --b-shape");
  }
  if (!a.shape) {
    if (a.batch) return Refuse("--batch goes with --shape; put it in --a-shape and --b-shape");
    return std::vector{*a.a_shape, *a.b_shape};
  }
  if (a.shape->size() != 3) return Refuse("matmul's --shape is MxNxK, such as 128x3072x768");
  if (a.batch.value_or(0) < 0) return Refuse("--batch is ", *a.batch, ", which is negative");
  const int64_t m = (*a.shape)[0], n = (*a.shape)[1], k = (*a.shape)[2];
  std::vector shapes = {a.transpose_a ? Sizes{k, m} : Sizes{m, k},
                        a.transpose_b ? Sizes{n, k} : Sizes{k, n}};
  if (a.batch) {
    for (Sizes& shape : shapes) shape.insert(shape.begin(), *a.batch);
  }
  return shapes;
}

// The shapes that options give, which is none if files give them.
absl::StatusOr<std::vector<Sizes>> ShapeOptions(const Arguments& a, bool is_softmax) {
  const size_t files = a.words.size() - 1;
  if (files == 0) {
    if (!is_softmax) return MatmulShapes(a);
    if (!a.shape) return Refuse("softmax needs a .npy file, or a --shape such as 64x1000");
    return std::vector<Sizes>{*a.shape};
  }
  if (files != (is_softmax ? 1 : 2)) {
    return Refuse(is_softmax ? "softmax takes one .npy file" : "matmul takes two .npy files",
                  ", not ", files, !is_softmax && files == 3 ? "; a bias goes after --bias" : "");
  }
  if (a.shape || a.a_shape || a.b_shape || a.batch) {
    return Refuse(a.words[1], " has its own shape, so leave out --shape and the like");
  }
  return std::vector<Sizes>();
}

absl::StatusOr<v1::DType> DTypeOfFile(const InputFile& file, const Arguments& a, bool is_softmax) {
  const NpyType type = file.header.type;
  if (type == NpyType::kFloat16) return v1::DTYPE_F16;
  if (client::SizeOf(type) >= 4) return v1::DTYPE_F32;
  if (type == NpyType::kUint8 && a.scale) return v1::DTYPE_QASYMM8;
  if (type == NpyType::kInt8 && a.scale) return v1::DTYPE_QASYMM8_SIGNED;
  if (type == NpyType::kInt8 && a.frac_bits) return v1::DTYPE_QS8;
  if (type == NpyType::kInt16 && a.frac_bits) return v1::DTYPE_QS16;
  const char* meaning = type == NpyType::kUint8  ? "--scale"
                        : type == NpyType::kInt8 ? "--scale or --frac-bits"
                                                 : "--frac-bits";
  return Refuse(file.name, " holds ", client::NameOf(type), ": ",
                is_softmax ? absl::StrCat("say what it means with ", meaning, ", or ") : "",
                "convert it with --dtype f32");
}

// The operands set the dtype, and must agree. A bias follows them.
absl::StatusOr<v1::DType> DTypeOfFiles(const std::vector<InputFile>& files, const Arguments& a,
                                       bool is_softmax) {
  v1::DType dtype = v1::DTYPE_F32;
  for (size_t i = 0; i + 1 < a.words.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(const v1::DType own, DTypeOfFile(files[i], a, is_softmax));
    if (i > 0 && own != dtype) {
      return Refuse(files[0].name, " holds ", client::NameOf(files[0].header.type), " and ",
                    files[i].name, " holds ", client::NameOf(files[i].header.type),
                    "; choose the type to compute in with --dtype");
    }
    dtype = own;
  }
  for (const InputFile& file : files) {
    if (file.header.type == client::StorageOf(dtype)) continue;
    Note(absl::StrCat(file.name, " holds ", client::NameOf(file.header.type),
                      ", which is converted to ", WordOf(dtype)));
  }
  return dtype;
}

}  // namespace

absl::StatusOr<Statement> ReadStatement(const Arguments& a) {
  Statement statement;
  v1::Problem& problem = statement.problem;
  if (a.words.empty()) return Refuse("name an operator: softmax or matmul");
  const bool is_softmax = a.words[0] == "softmax";
  if (!is_softmax && a.words[0] != "matmul") {
    return Refuse("unknown operator '", a.words[0], "'; choose softmax or matmul");
  }
  HONE_RETURN_IF_ERROR(is_softmax ? SetOptions(a, *problem.mutable_op()->mutable_softmax())
                                  : SetOptions(a, *problem.mutable_op()->mutable_matmul()));
  if (a.bias && a.bias_shape) return Refuse("give --bias or --bias-shape, not both");
  HONE_ASSIGN_OR_RETURN(v1::DType dtype, ValueOf<v1::DType>("--dtype", a.dtype));
  HONE_ASSIGN_OR_RETURN(std::vector<Sizes> shapes, ShapeOptions(a, is_softmax));

  std::vector<std::string> names(a.words.begin() + 1, a.words.end());
  if (a.bias) names.push_back(a.bias->name);
  for (const std::string& name : names) {
    InputFile& file = statement.files.emplace_back(InputFile{name});
    HONE_ASSIGN_OR_RETURN(file.stream, client::OpenFile(name));
    HONE_ASSIGN_OR_RETURN(file.header, client::ReadNpyHeader(file.stream, name));
    if (!IsFloat(dtype) && file.header.type != client::StorageOf(dtype)) {
      return Refuse(name, " holds ", client::NameOf(file.header.type), ", and --dtype ",
                    WordOf(dtype), " needs ", client::NameOf(client::StorageOf(dtype)));
    }
    shapes.push_back(file.header.shape);
  }
  if (a.bias_shape) shapes.push_back(*a.bias_shape);

  if (dtype == v1::DTYPE_UNSPECIFIED) {
    HONE_ASSIGN_OR_RETURN(dtype, DTypeOfFiles(statement.files, a, is_softmax));
  }
  problem.set_dtype(dtype);
  for (const Sizes& shape : shapes) {
    problem.add_input_shapes()->mutable_sizes()->Assign(shape.begin(), shape.end());
  }
  return statement;
}

absl::StatusOr<v1::Problem> StatedProblem(const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(Statement statement, ReadStatement(arguments));
  return std::move(statement.problem);
}

}  // namespace hone::cli
