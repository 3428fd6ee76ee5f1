"""hone's expressions against Python's own. Usage: expressions_test.py CALCULATE"""

import ast
import math
import random
import subprocess
import sys
import unittest
import warnings

CALCULATE = sys.argv.pop()
NAMES = {"a": 12, "b": -5, "ProblemSize": [500, 300], "math": math}
warnings.simplefilter("ignore")


def ours(texts):
    run = subprocess.run([CALCULATE], input="\n".join(texts) + "\n", capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


class Writer:
    """Leaves out most brackets, so that precedence is tested too."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = ["a", "b"]

    def pick(self, depth, leaves, branches):
        return self.random.choice(branches if self.random.random() < depth / 3 else leaves)()

    def whole(self):
        return str(self.random.choice([0, 1, 2, 3, 4, 7, 16, 100, -1, -3]))

    def number(self, depth):
        choice = self.random.choice

        def part():
            return self.number(depth - 1)

        def joined(*operators):
            return lambda: f"{part()} {choice(operators)} {part()}"

        leaves = [
            self.whole,
            lambda: choice(self.variables),
            lambda: choice(
                ["0.5", "2.", ".25", "1e3", "7.5e-1", "0.0", "0.1", "0x1F", "1_000", "True"]
            ),
            lambda: f"ProblemSize[{choice([0, 1, -1, -2, 2])}]",
            lambda: str(self.random.randrange(2**53)),
        ]
        branches = [
            *[joined("+", "-", "*", "/", "//", "%")] * 6,
            joined("<", "<=", ">", ">=", "==", "!="),
            joined("and", "or"),
            joined("&", "|", "^", ">>"),
            lambda: f"({part()} {choice(['**', '<<'])} {choice([0, 1, 2, 3, -1, 0.5])})",
            lambda: f"({self.whole()} ** {choice([2, 3])} ** {choice([0, 1, 2])})",
            lambda: f"({part()})",
            lambda: f"{choice('-+~')}{part()}",
            lambda: f"(not {part()})",
            lambda: f"({part()} if {part()} else {part()})",
            lambda: f"({part()} {choice(['in', 'not in'])} {self.items(depth - 1)})",
            lambda: f"{choice(['min', 'max'])}({part()}, {part()})",
            lambda: f"{choice(['min', 'max', 'len', 'any', 'all'])}({self.items(depth - 1)})",
            lambda: (
                f"{choice(['abs', 'int', 'round', 'float', 'math.ceil', 'math.floor'])}({part()})"
            ),
        ]
        return self.pick(depth, leaves, branches)

    def comprehension(self, depth):
        source, variable = self.items(depth - 1), self.random.choice("ija")
        self.variables.append(variable)
        test = self.random.choice(["", f" if ({self.number(1)})"])
        text = f"[({self.number(depth - 1)}) for {variable} in {source}{test}]"
        self.variables.pop()
        return text

    def items(self, depth):
        some = range(self.random.randint(1, 3))
        leaves = [
            lambda: f"list(range({', '.join(self.whole() for _ in some)}))",
            lambda: f"[{', '.join(self.number(depth - 1) for _ in some)}]",
        ]
        branches = [
            lambda: f"({self.items(depth - 1)} + {self.items(depth - 1)})",
            lambda: f"({self.items(depth - 1)} * {self.random.randint(-1, 3)})",
            lambda: self.comprehension(depth),
        ]
        return self.pick(depth, leaves, branches)


def plain(value):
    """With its type, and with the sign of a zero."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return repr(int(value) if isinstance(value, bool) else value)


class Bounded(ast.NodeTransformer):
    """Makes Python refuse what hone does: huge integers, and complex numbers."""

    @staticmethod
    def check(value):
        if isinstance(value, complex) or (isinstance(value, int) and abs(value) > 2**64):
            raise OverflowError
        return value

    def wrap(self, node):
        return ast.Call(ast.Name("check", ast.Load()), [self.generic_visit(node)], [])

    visit_BinOp = visit_UnaryOp = visit_Call = wrap


def pythons(text):
    tree = ast.fix_missing_locations(Bounded().visit(ast.parse(text, mode="eval")))
    try:
        return plain(eval(compile(tree, "", "eval"), {**NAMES, "check": Bounded.check}))
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None


class Expressions(unittest.TestCase):
    def agree(self, texts):
        valued = 0
        for text, answer in zip(texts, ours(texts), strict=True):
            value = None if answer.startswith("!") else plain(eval(answer))
            self.assertEqual(value, pythons(text), f"{text} gives {answer}")
            valued += value is not None
        return valued

    def test_random_ones_mean_what_they_do_in_python(self):
        writer = Writer(seed=1)
        texts = [writer.number(4) if i % 4 else writer.items(4) for i in range(8000)]
        self.assertGreater(self.agree(texts), len(texts) / 3)

    def test_forms_that_real_files_have(self):
        texts = [
            "[1, 2, 4] + list(range(32, 1024+1, 32))",
            "[i * j for i in (1, 2,) for j in range(i, 4) if j != 2]",
            "sum(x * x for x in range(5))",
            "sorted([3, 1.5, -2])",
            "1, 2",
            "()",
            "-2 ** 2, 2 ** -2, -7 // 2, -7 % 2, 7 % -2.0, 2**64 - 1",
            "32 <= a * 4 <= 1024 > b",
            "'float' + \"4\" in ['float4', 'half'], 'a' < 'b', 'lo' in 'float', 'abc'[-1]",
            "[1, 2] < [1, 3], [1, 'a'] == [1, 2], [4, 8].index(8)",
            "math.log2(8), math.sqrt(2), pow(2, 5), round(2.5), 0b11, 0o17",
        ]
        self.assertEqual(self.agree(texts), len(texts))

    def test_the_rest_is_refused_with_its_cause(self):
        causes = {
            "open('x')": "the function open is unknown",
            "__import__('os').system('ls')": "__import__ is unknown",
            "a.real": ".real is unknown",
            "c + 1": "the name c is unknown; here there are a, b, ProblemSize",
            "lambda: 1": "'lambda' stands where a value should",
            "[1, 3": "the text ends before ']'",
            "1 2": "'2' stands where an operator should",
            "a && b": "'&' stands where a value should",
            "010": "an integer",
            "'open": "a whole string",
            "": "the text ends before a value",
            "range(10**12)": "too many steps",
            "[0] * 10**15": "too many steps",
            "[0 for i in range(999) for j in range(999) for k in range(999)]": "too many steps",
            "[[[0] * 999] * 999] * 999 == [[[0] * 999] * 999] * 999": "too many steps",
            "9 ** 9 ** 9": "an integer passes 2**64",
            "1 << 10**18": "an integer passes 2**64",
            "(" * 10**5: "nest over 100 deep",
            "-" * 10**5 + "1": "nest over 100 deep",
            "not " * 10**5: "nest over 100 deep",
            "1" + "+1" * 10**5: "nest over 100 deep",
            "[0 " + "for i in [0] " * 10**4 + "]": "nest over 100 deep",
            "[" + "1," * 10**6 + "]": "tokens",
        }
        for cause, answer in zip(causes.values(), ours(causes), strict=True):
            self.assertIn(cause, answer)


unittest.main()
