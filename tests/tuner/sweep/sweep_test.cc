#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/core/problem_text.h"
#include "tests/db/scratch.h"
#include "tuner/sweep/shard.h"
#include "tuner/sweep/sweep_file.h"

namespace hone {
namespace {

std::string Summary(const std::vector<SweepRow>& rows) {
  return absl::StrJoin(rows, "; ", [](std::string* out, const SweepRow& row) {
    absl::StrAppend(out, FormatProblem(row.problem), " [", row.name, "]", row.device);
  });
}

std::vector<SweepRow> Read(absl::string_view text) { return Must(ReadSweep(text, "s.csv")); }

std::vector<SweepRow> ReadShapes(const std::string& name) {
  return Read(FileText(HONE_SHAPES "/" + name));
}

TEST(SweepFileTest, ReadsWhatSpreadsheetsSave) {
  const char* const files[] = {
      "#,op,shape,beta,log,batch,name,Remarks\n#1,softmax,64x1000,.5,true,,a "
      "b,slow\n#2,matmul,2x3x4,,,8e+00,,\n",
      "op,shape,beta,log,batch,name\nsoftmax,64x1000,0.5,true,,a b\nmatmul,2x3x4,,,8,\n",
      "\xef\xbb\xbfop,shape,beta,log,batch,name\r\nsoftmax,64x1000,0.5,TRUE,,a "
      "b\r\nmatmul,2x3x4,,FALSE,8,",
      "op,shape,beta,log,batch,name\rsoftmax,64x1000,0.5,1,,a b\rmatmul,2x3x4,,,8\r",
      "sep=;\nop;shape;beta;log;batch;name\nsoftmax;64x1000;0,500;yes;;a b\nmatmul;2x3x4;;;8,0;\n",
      "op\tshape\tbeta\tlog\tbatch\tname\nsoftmax\t64x1000\t0,5\ttrue\t\ta "
      "b\nmatmul\t2x3x4\t\t\t8\t\n",
      "My \"big\" sweep, v2;,,\n\n OP , Shape ,BETA,Log,Batch,Name,,\n,,,,,\n"
      " SoftMax , 64 X 1000 ,\"0,5\",True,,a b\u00a0,,\n\n# "
      "off\nMATMUL,2\u00d73\u00d74,,,8.0,,,\n,,,\n",
      "name,\"op\",log,beta,shape,batch\n\"a b\",softmax,true,5E-1,64x1000\n"
      "name,op,log,beta,shape,batch\n,matmul,,,2x3x4,8\n",
  };
  for (const char* file : files) {
    EXPECT_EQ(Summary(Read(file)),
              "softmax --shape 64x1000 --beta 0.5 --log [a b]; matmul --shape 2x3x4 --batch 8 []")
        << file;
  }
}

TEST(SweepFileTest, ReadsSizesAndDtypesAsOtherToolsWriteThem) {
  for (const char* file :
       {"M,N,K,dtype\n128,1024,32,float16\n", ",op,k,n,m,dtype\n0,matmul,32.0,\"1,024\",128,FP16\n",
        "Unnamed: 0;M;N;K;shape;dtype\n0;;;;128x1024x32;torch.float16\n"}) {
    EXPECT_EQ(Summary(Read(file)), "matmul --shape 128x1024x32 --dtype f16 []") << file;
  }
  const std::pair<const char*, const char*> faults[] = {
      {"M,N,K\n1,,3\n", "column 2 (n): n is '', which is not a size"},
      {"M,N,K,shape\n1,2,3,4x5x6\n", "shape"},
      {"op,M,N,K\nsoftmax,1,2,3\n", "softmax has no option"}};
  for (const auto& [text, words] : faults) {
    EXPECT_TRUE(Fails(ReadSweep(text, "s.csv"), kInvalidArgument, words));
  }
}

TEST(SweepFileTest, ACountMayHaveAMarkForThousands) {
  for (const std::string batch : {"\"1,200\"", "1.200", "1 200", "1\u202f200"}) {
    EXPECT_EQ(Summary(Read("op,shape,batch\nmatmul,2x3x4," + batch)),
              "matmul --shape 2x3x4 --batch 1200 []");
  }
}

TEST(SweepFileTest, LabelsAreFreeText) {
  const auto rows =
      Read("op,shape,name\nsoftmax,4,\"two\nlines, \"\"quoted\"\"\"\nsoftmax,5,caf\xe9");
  EXPECT_EQ(rows.at(0).name, "two\nlines, \"quoted\"");
  EXPECT_EQ(rows.at(1).name, "caf\ufffd");
  EXPECT_EQ(rows[1].line, 4);
  EXPECT_EQ(Read("op,shape,device\nsoftmax,4,cpu\xff").at(0).device, "cpu\ufffd");
}

TEST(SweepFileTest, NamesTheLineAndColumnOfAFault) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "s.csv: line 1: there is no header"},
      {"softmax,4x4\n", "no header with an 'op' column"},
      {"op,shap\n", "line 1, column 2 (shap): unknown column"},
      {"op,shape,Shape\n", "column 3 (shape): it repeats column 2"},
      {"title\r\nop,shape\r\n\r\nsoftmax,4y4\r\n", "s.csv: line 4, column 2 (shape): "},
      {"op,shape\nconv,4x4\n", "line 2, column 1 (op): unknown operator 'conv'"},
      {"op,shape,axis\nsoftmax,4x4,2\n", "line 2, column 3 (axis)"},
      {"op,shape,alpha\nsoftmax,4x4,2\n", "column 3 (alpha): softmax has no option"},
      {"op,a_shape,b_shape\nmatmul,3x4,5x4\n", "line 2, column 2 (a-shape)"},
      {"op,shape,beta\nsoftmax,4,\"1,250\"\n", "'1,250' is ambiguous: write 1250 or 1.2500"},
      {"op;shape;beta\nsoftmax;4;1.250\n", "'1.250' is ambiguous"},
      {"op,shape,batch\nmatmul,1x1x1,1.000\n", "'1.000' is ambiguous: write 1000 or 1"},
      {"op,shape\nsoftmax,\"64,100\"\n", "column 2 (shape)"},
      {"op,shape,beta\nsoftmax,4,0,5\n", "column 4: '5' is under no heading"},
      {"op,shape,activation,name\nmatmul,1x1x1,tanh:1,2,\n", "needs quotes"},
      {"op,shape,name\nsoftmax,4,\"open\nsoftmax,5,\n", "line 2, column 3: a quote"},
      {std::string("o\0p\0", 4), "UTF-16"},
      {std::string(kMaxSweepBytes + 1, '\n'), "limit of 3 MiB"},
  };
  for (const auto& [text, words] : cases) {
    EXPECT_TRUE(Fails(ReadSweep(text, "s.csv"), kInvalidArgument, words));
  }
}

TEST(SweepFileTest, ReportsManyFaultsAtOnce) {
  std::string text = "op,shape\n";
  for (int i = 0; i < 25; ++i) text += "softmax,4\nsoftmax,four\n";
  const auto result = ReadSweep(text, "s.csv");
  EXPECT_TRUE(Fails(result, kInvalidArgument, "line 21,"));
  EXPECT_TRUE(Fails(result, kInvalidArgument, "and 15 more"));
}

TEST(SweepFileTest, ReadsBackWhatItWrites) {
  std::vector<SweepRow> rows = ReadShapes("forms.csv");
  rows.push_back(
      {Must(ParseProblem("matmul --a-shape 2x3x5x7 --b-shape 7x4 --input-3d --alpha 1.234 "
                         "--activation linear:0.1,-2 --bias-shape scalar")),
       "\"a\", b", "opencl:1"});
  EXPECT_EQ(Summary(Read(WriteSweep(rows))), Summary(rows));
  EXPECT_EQ(WriteSweep({}), "op,shape\n");
  EXPECT_TRUE(Read(WriteSweep({})).empty());
}

TEST(ShardTest, PartsAreEvenAndCoverTheFileInAnyOrder) {
  std::vector<SweepRow> rows = ReadShapes("gpu.csv"), shuffled = rows;
  std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(1));
  std::vector<double> costs;
  std::multiset<int64_t> lines;
  for (int i = 0; i < 3; ++i) {
    std::vector<SweepRow> part = Must(Shard(shuffled, i, 3));
    std::ranges::sort(part, {}, &SweepRow::line);
    EXPECT_EQ(Summary(part), Summary(Must(Shard(rows, i, 3))));
    costs.push_back(0);
    for (const SweepRow& row : part) {
      costs.back() += TuningCost(row.problem);
      EXPECT_EQ(lines.count(row.line), 0);
      lines.insert(row.line);
    }
  }
  EXPECT_EQ(lines.size(), rows.size());
  EXPECT_LT(std::ranges::max(costs), 1.1 * std::ranges::min(costs));
}

TEST(ShardTest, RowsOfOneEntryStayTogether) {
  const auto rows = Read("op,shape\nsoftmax,64x100\nsoftmax,8x8\nsoftmax,4x16x100\n");
  EXPECT_EQ(Must(Shard(rows, 0, 1'000'000'000'000)).size(), 2);
  EXPECT_EQ(Must(Shard(rows, 2, 3)).size(), 0);
  EXPECT_TRUE(Fails(Shard(rows, 3, 3), kInvalidArgument, "no shard 3/3"));
}

}  // namespace
}  // namespace hone
