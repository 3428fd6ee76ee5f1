#include "embed/onnx/activation.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace hone::onnx {
namespace {

constexpr size_t kMostNodes = 12;
constexpr double kHuge = std::numeric_limits<float>::max();

using Function = std::function<double(double)>;
using Formula = std::function<double(double, double)>;  // of a node's first two inputs

// Empty for a node that is not one of these functions of each element.
Formula FormulaOf(const Node& node) {
  using enum Activation::Kind;
  const auto is = [](Activation function) -> Formula {
    return [function](double x, double) { return function(x); };
  };
  const auto alpha = [&](float absent) { return node.Get("alpha", absent); };
  const auto bound = [&](size_t input, const char* name, float absent) {
    return node.In(input) ? node.In(input)->Scalar().value_or(NAN) : node.Get(name, absent);
  };
  const std::string& op = node.op;
  if (op == "Add") return std::plus();
  if (op == "Sub") return std::minus();
  if (op == "Mul") return std::multiplies();
  if (op == "Div") return std::divides();
  if (op == "Pow") return [](double x, double y) { return std::pow(x, y); };
  if (op == "Erf") return [](double x, double) { return std::erf(x); };
  if (op == "Relu") return is({kRelu});
  if (op == "Tanh") return is({kTanh});
  if (op == "Sigmoid") return is({kLogistic});
  if (op == "Softplus") return is({kSoftRelu});
  if (op == "HardSwish") return is({kHardSwish});
  if (op == "LeakyRelu") return is({kLeakyRelu, alpha(0.01)});
  if (op == "Elu") return is({kElu, alpha(1)});
  if (op == "Swish") return is({kSwish, alpha(1)});
  if (op == "Gelu") return is({node.Get<std::string>("approximate") == "tanh" ? kGeluTanh : kGelu});
  if (op == "com.microsoft.Gelu") return is({kGelu});
  if (op == "com.microsoft.QuickGelu") return is({kSwish, alpha(1.702)});
  if (op == "com.microsoft.FastGelu" && !node.In(1)) return is({kGeluTanh});
  if (op == "Clip") return is({kLuBoundedRelu, bound(2, "max", kHuge), bound(1, "min", -kHuge)});
  if (op != "HardSigmoid") return nullptr;
  return [a = alpha(0.2), b = node.Get("beta", 0.5F)](double x, double) {
    return std::clamp(a * x + b, 0.0, 1.0);
  };
}

// Constants in a model are rounded to f32. The two forms of GELU differ by far more than that.
bool Agree(const Function& written, const Activation& known) {
  // However small, what keeps a result from 0 matters to a logarithm or a division after it.
  for (const double x : {0.0, -kHuge}) {
    if (known(x) == 0 && written(x) != 0) return false;
  }
  const auto at = [&](double x) {
    return std::abs(written(x) - known(x)) <=
           1e-6 * (std::abs(known(x)) + std::min(std::abs(x), 1.));
  };
  for (int step = -40; step < 400; ++step) {
    const double x = std::pow(1.24, step);
    if (!at(x) || !at(-x)) return false;
  }
  return true;
}

std::optional<Activation> Recognise(const Function& f) {
  using enum Activation::Kind;
  const auto rounded = [](double x) -> double { return static_cast<float>(x); };
  const Activation candidates[] = {{kRelu},
                                   {kGelu},
                                   {kGeluTanh},
                                   {kLogistic},
                                   {kTanh},
                                   {kSoftRelu},
                                   {kHardSwish},
                                   {kSwish},
                                   {kSwish, rounded(-std::log(1 / f(1) - 1))},
                                   {kLeakyRelu, rounded(-f(-1))},
                                   {kElu, rounded(-f(-kHuge))},
                                   {kLuBoundedRelu, rounded(f(kHuge)), rounded(f(-kHuge))}};
  for (const Activation& candidate : candidates) {
    if (Agree(f, candidate) && Activation::Parse(candidate.ToString()).ok()) return candidate;
  }
  return std::nullopt;
}

using Functions = std::map<const Edge*, Function>;

// A node's input as a function of x; empty if it depends on anything else.
Function FunctionOf(const Edge* edge, const Functions& known) {
  if (const auto found = known.find(edge); found != known.end()) return found->second;
  const std::optional<double> constant = edge ? edge->Scalar() : 0;
  return constant ? Function([value = *constant](double) { return value; }) : nullptr;
}

// Adds a node that reads only what is known, if there is one.
bool Extend(Functions& known, std::vector<const Edge*>& order) {
  for (const Edge* edge : order) {
    for (const Node* node : edge->readers) {
      if (!node || known.contains(node->Out())) continue;
      const Formula formula = FormulaOf(*node);
      const Function x = FunctionOf(node->In(0), known), y = FunctionOf(node->In(1), known);
      if (!formula || !x || !y || !FunctionOf(node->In(2), known)) continue;
      known[node->Out()] = [=](double at) { return formula(x(at), y(at)); };
      order.push_back(node->Out());
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<WrittenActivation> FindActivation(const Edge& x) {
  Functions known = {{&x, std::identity()}};
  std::vector<const Edge*> order = {&x};
  std::vector<const Node*> nodes;
  const auto is_private = [&](const Edge* edge) {
    return std::ranges::all_of(edge->readers,
                               [&](const Node* node) { return std::ranges::count(nodes, node); });
  };
  std::optional<WrittenActivation> longest;
  while (nodes.size() < kMostNodes && Extend(known, order)) {
    nodes.push_back(order.back()->maker);
    if (!std::all_of(order.begin(), order.end() - 1, is_private)) continue;
    if (const auto function = Recognise(known[order.back()])) longest = {*function, nodes};
  }
  return longest;
}

std::optional<Activation> FusedActivation(const Node& node) {
  Node alone = {.op = node.Get<std::string>("activation")};
  for (const auto& [name, value] : node.attributes) {
    if (name.starts_with("activation_")) alone.attributes[name.substr(name.find('_') + 1)] = value;
  }
  const Formula formula = FormulaOf(alone);
  return formula ? Recognise([&](double x) { return formula(x, 0); }) : std::nullopt;
}

}  // namespace hone::onnx
