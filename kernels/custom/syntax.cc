// Reads Python's grammar of expressions, by recursive descent.

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/words.h"
#include "kernels/custom/expression.h"

namespace hone::custom {
namespace {

constexpr int kMostDepth = 100;
constexpr int kMostTokens = 200'000;

// A higher level binds more tightly. Comparisons have level 0.
struct Infix {
  absl::string_view token;
  int level;
  Operation operation;
};
constexpr int kUnaryLevel = 7;
constexpr Infix kInfixes[] = {{"==", 0, Operation::kEqual},     {"!=", 0, Operation::kUnequal},
                              {"<=", 0, Operation::kAtMost},    {">=", 0, Operation::kAtLeast},
                              {"<<", 4, Operation::kShiftLeft}, {">>", 4, Operation::kShiftRight},
                              {"**", 8, Operation::kPower},     {"//", 6, Operation::kFloorDivide},
                              {"<", 0, Operation::kLess},       {">", 0, Operation::kGreater},
                              {"in", 0, Operation::kIn},        {"not", 0, Operation::kNotIn},
                              {"|", 1, Operation::kBitOr},      {"^", 2, Operation::kBitXor},
                              {"&", 3, Operation::kBitAnd},     {"+", 5, Operation::kAdd},
                              {"-", 5, Operation::kSubtract},   {"*", 6, Operation::kMultiply},
                              {"/", 6, Operation::kDivide},     {"%", 6, Operation::kModulo}};
constexpr absl::string_view kKeywords[] = {"and", "or", "not", "in", "if", "else", "for", "lambda"};

bool IsNameLetter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

bool StartsNumber(absl::string_view text) {
  absl::ConsumePrefix(&text, ".");
  return !text.empty() && absl::ascii_isdigit(text[0]);
}

// Of the token that `text` starts with.
size_t TokenLength(absl::string_view text) {
  size_t end = 1;
  if (text[0] == '\'' || text[0] == '"') {
    while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
    return end + 1;
  }
  if (StartsNumber(text)) {
    const bool is_decimal = !absl::StartsWithIgnoreCase(text, "0x");
    const auto is_exponent_sign = [&] {
      return is_decimal && absl::ascii_tolower(text[end - 1]) == 'e' &&
             (text[end] == '-' || text[end] == '+');
    };
    while (end < text.size() && (IsNameLetter(text[end]) || text[end] == '.' || is_exponent_sign()))
      ++end;
    return end;
  }
  if (IsNameLetter(text[0])) return std::ranges::find_if_not(text, IsNameLetter) - text.begin();
  return std::ranges::count(kInfixes, text.substr(0, 2), &Infix::token) > 0 ? 2 : 1;
}

// A fault is thrown as an absl::Status.
class Parser {
 public:
  explicit Parser(absl::string_view text) : rest_(text) { Next(); }

  Node Whole() { return Sequence(""); }

 private:
  [[noreturn]] void Refuse(absl::string_view wanted) const {
    if (token_.empty()) throw InvalidArgument("the text ends before ", wanted);
    throw InvalidArgument("'", absl::CEscape(token_.substr(0, 30)), "' stands where ", wanted,
                          " should");
  }

  absl::string_view Next() {
    if (++tokens_ > kMostTokens) throw InvalidArgument("there are over ", kMostTokens, " tokens");
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    const absl::string_view taken = token_;
    token_ = rest_.substr(0, rest_.empty() ? 0 : TokenLength(rest_));
    rest_.remove_prefix(token_.size());
    return taken;
  }

  bool Take(absl::string_view token) { return token_ == token && (Next(), true); }

  void Expect(absl::string_view token) {
    if (!Take(token)) Refuse(token.empty() ? "an operator" : absl::StrCat("'", token, "'"));
  }

  static void CheckDepth(int depth) {
    if (depth > kMostDepth) throw InvalidArgument("operations nest over ", kMostDepth, " deep");
  }

  static void Adopt(Node& parent, Node part) {
    CheckDepth(parent.height = std::max(parent.height, part.height + 1));
    parent.parts.push_back(std::move(part));
  }

  static Node Make(Node::Kind kind, auto... parts) {
    Node node{kind};
    (Adopt(node, std::move(parts)), ...);
    return node;
  }

  static Node Binary(Operation operation, Node a, Node b) {
    Node node = Make(Node::kChain, std::move(a), std::move(b));
    node.operations = {operation};
    return node;
  }

  static Node Constant(auto value) { return {.constant = Object(std::move(value))}; }

  // Each cycle of the grammar passes through this.
  Node Deeper(absl::FunctionRef<Node()> read) {
    CheckDepth(++depth_);
    Node node = read();
    --depth_;
    return node;
  }

  Node Conditional() {
    return Deeper([&] {
      Node value = Logic(Node::kOr);
      if (!Take("if")) return value;
      Node condition = Logic(Node::kOr);
      Expect("else");
      return Make(Node::kChoice, std::move(value), std::move(condition), Conditional());
    });
  }

  Node Logic(Node::Kind kind) {
    Node node{kind};
    do {
      Adopt(node, kind == Node::kOr ? Logic(Node::kAnd) : Negation());
    } while (Take(kind == Node::kOr ? "or" : "and"));
    return node.parts.size() == 1 ? std::move(node.parts[0]) : std::move(node);
  }

  Node Negation() {
    if (Take("not")) return Make(Node::kNot, Deeper([&] { return Negation(); }));
    Node node = Make(Node::kChain, Arithmetic(1));
    while (const Infix* infix = TakeInfix(0)) {
      if (infix->operation == Operation::kNotIn) Expect("in");
      node.operations.push_back(infix->operation);
      Adopt(node, Arithmetic(1));
    }
    return node.parts.size() == 1 ? std::move(node.parts[0]) : std::move(node);
  }

  const Infix* TakeInfix(int level) {
    const Infix* infix = std::ranges::find(kInfixes, token_, &Infix::token);
    return infix != std::end(kInfixes) && infix->level == level ? (Next(), infix) : nullptr;
  }

  Node Arithmetic(int level) {
    if (level == kUnaryLevel) return Unary();
    Node node = Arithmetic(level + 1);
    while (const Infix* infix = TakeInfix(level))
      node = Binary(infix->operation, std::move(node), Arithmetic(level + 1));
    return node;
  }

  Node Unary() {
    const auto operand = [&] { return Deeper([&] { return Unary(); }); };
    if (Take("-")) return Make(Node::kMinus, operand());
    if (Take("+")) return Make(Node::kMinus, Make(Node::kMinus, operand()));
    if (Take("~")) return Binary(Operation::kBitXor, operand(), Constant(-1));
    Node node = Atom();
    while (token_ == "[" || token_ == ".") {
      if (Next() == "[") {
        node = Binary(Operation::kSubscript, std::move(node), Sequence("]"));
      } else if (node.name == "math" && node.kind == Node::kName) {
        node = Call(Name(), {});
      } else {
        node = Call("." + Name(), Make(Node::kCall, std::move(node)));
      }
    }
    return Take("**") ? Binary(Operation::kPower, std::move(node), operand()) : std::move(node);
  }

  std::string Name() {
    const bool is_name = !token_.empty() && IsNameLetter(token_[0]) && !StartsNumber(token_);
    if (!is_name || std::ranges::count(kKeywords, token_) > 0) Refuse("a value");
    return std::string(Next());
  }

  Node Atom() {
    if (Take("(")) return Sequence(")");
    if (Take("[")) return Sequence("]", /*is_list=*/true);
    if (Take("True") || Take("true")) return Constant(1);
    if (Take("False") || Take("false")) return Constant(0);
    if (StartsNumber(token_)) return Number();
    if (absl::StartsWith(token_, "'") || absl::StartsWith(token_, "\"")) return Text();
    std::string name = Name();
    return token_ == "(" ? Call(name, {}) : Node{.kind = Node::kName, .name = std::move(name)};
  }

  Node Number() {
    const std::string digits = absl::StrReplaceAll(absl::AsciiStrToLower(token_), {{"_", ""}});
    const int base = digits.starts_with("0x")   ? 16
                     : digits.starts_with("0o") ? 8
                     : digits.starts_with("0b") ? 2
                                                : 10;
    const char* const end = digits.data() + digits.size();
    uint64_t whole = 0;
    const auto read = std::from_chars(digits.data() + (base == 10 ? 0 : 2), end, whole, base);
    if (read.ptr == end) {
      const bool looks_octal = base == 10 && whole > 0 && digits[0] == '0';
      if (read.ec != std::errc() || looks_octal) Refuse("an integer of up to 64 bits");
      return Next(), Constant(whole);
    }
    double real = 0;
    if (base != 10 || !absl::SimpleAtod(digits, &real)) Refuse("a number");
    return Next(), Constant(real);
  }

  Node Text() {
    std::string text;
    if (token_.size() < 2 || token_.back() != token_.front() ||
        !absl::CUnescape(token_.substr(1, token_.size() - 2), &text)) {
      Refuse("a whole string");
    }
    return Next(), Constant(std::move(text));
  }

  // `node` holds a method's object.
  Node Call(const std::string& name, Node node) {
    const auto all = Calculator::Functions();
    const auto* function = std::ranges::find(all, name, &Calculator::Function::name);
    if (function == all.end())
      throw InvalidArgument("the function ", name, " is unknown; there are ", JoinNames(all));
    node.kind = Node::kCall;
    node.index = function - all.begin();
    Expect("(");
    while (!Take(")")) {
      Adopt(node, Item());
      if (token_ != ")") Expect(",");
    }
    if (node.parts.size() < function->least_arguments ||
        node.parts.size() > function->most_arguments) {
      throw InvalidArgument(name, " has the wrong number of arguments");
    }
    return node;
  }

  // An expression, or a comprehension without its brackets.
  Node Item(bool* has_clauses = nullptr) {
    Node item = Conditional();
    if (token_ != "for") return item;
    if (has_clauses) *has_clauses = true;
    Node node = Make(Node::kComprehension, std::move(item));
    while (token_ == "for" || token_ == "if") {
      CheckDepth(++node.height);
      const std::string variable = Next() == "for" ? Name() : "";
      if (!variable.empty()) Expect("in");
      Node clause = Deeper([&] { return Logic(Node::kOr); });
      if (!variable.empty()) (clause = Make(Node::kFor, std::move(clause))).name = variable;
      Adopt(node, std::move(clause));
    }
    return node;
  }

  // Items with commas between them. One item with no comma is itself, unless `is_list`.
  Node Sequence(absl::string_view close, bool is_list = false) {
    Node list{Node::kList};
    while (token_ != close) {
      bool has_clauses = false;
      Node item = Item(&has_clauses);
      if (list.parts.empty() && (has_clauses || (!is_list && token_ != ",")))
        return Expect(close), std::move(item);
      Adopt(list, std::move(item));
      if (!Take(",")) break;
    }
    if (list.parts.empty() && !is_list && close != ")") Refuse("a value");
    Expect(close);
    Object::List items;
    for (const Node& part : list.parts) {
      if (part.kind != Node::kConstant) return list;
      items.push_back(part.constant);
    }
    return {.constant = Object(std::move(items)), .height = list.height};
  }

  absl::string_view rest_, token_;  // the token is empty at the end
  int tokens_ = 0;
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Node> ParseSyntax(absl::string_view text) try {
  return Parser(text).Whole();
} catch (const absl::Status& fault) {
  return fault;
}

}  // namespace hone::custom
