"""Runs clang-tidy on the C++ files named, from the project's root, using build/'s compile commands.

Nearly all of clang-tidy's time goes on library headers, so files of one folder that share their
flags are checked as one translation unit. A file that does not compile in that company, say
because two files use one private name, is checked again alone.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUILD = Path("build").resolve()
DIAGNOSTIC = re.compile(r"^(?=\S+:\d+:\d+: (?:fatal )?(?:error|warning): )", re.MULTILINE)
NOT_COMPILED = "[clang-diagnostic-error]"


@dataclass
class Unit:
    files: list[Path]
    flags: tuple[str, ...]


def parsing_flags(command: str) -> tuple[str, ...]:
    """The flags that change what a file means, and a few that keep clang-tidy's work small."""
    words = shlex.split(command)
    flags = ["-w", "-ferror-limit=0"]
    for word, following in zip(words, words[1:], strict=False):
        if word in ("-isystem", "-include"):
            flags += [word, following]
        elif word.startswith(("-D", "-I", "-std=", "-m")):
            flags.append(word)
    return tuple(flags)


def built_files() -> Iterator[tuple[Path, str]]:
    """Each source file with its compile command. One of CMake's unity files stands for several."""
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        names = [entry["file"]]
        if Path(names[0]).parent.name == "Unity":
            names = re.findall(r'#include "(.*)"', Path(names[0]).read_text())
        for name in names:
            yield Path(name).resolve(), entry["command"]


def units(files: set[Path]) -> list[Unit]:
    groups = defaultdict(list)
    for file, command in built_files():
        if file in files:
            files.remove(file)
            # Highway includes such a file again for each instruction set, so it has no company.
            alone = "HWY_TARGET_INCLUDE" in file.read_text()
            groups[file if alone else file.parent, parsing_flags(command)].append(file)
    for file in sorted(files):
        print(f"{os.path.relpath(file)} is not built on this machine, so it is not checked")
    found = [Unit(sorted(members), flags) for (_, flags), members in groups.items()]
    return sorted(found, key=lambda unit: -len(unit.files))


def tidy(main: Path, flags: tuple[str, ...]) -> list[str]:
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", str(main), "--", *flags]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    findings = [text for text in DIAGNOSTIC.split(done.stdout) if text.strip()]
    if done.returncode != 0 and not findings:
        return [f"clang-tidy failed on {main}: {done.stderr}{NOT_COMPILED}\n"]
    return findings


def check(unit: Unit) -> list[str]:
    if len(unit.files) == 1:
        return tidy(unit.files[0], unit.flags)
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as main:
        main.writelines(f'#include "{file}"\n' for file in unit.files)
        main.flush()
        findings = tidy(Path(main.name), unit.flags)
    errors = [text for text in findings if NOT_COMPILED in text]
    again = {Path(text.partition(":")[0]) for text in errors}
    if not again <= set(unit.files) or any("fatal error" in text for text in errors):
        return [text for file in unit.files for text in tidy(file, unit.flags)]
    kept = [text for text in findings if Path(text.partition(":")[0]) not in again]
    return kept + [text for file in again for text in tidy(file, unit.flags)]


def main() -> int:
    work = units({Path(name).resolve() for name in sys.argv[1:]})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = {text for found in pool.map(check, work) for text in found}
    print(*sorted(findings), sep="", end="")
    print(f"{sum(len(unit.files) for unit in work)} files checked, {len(findings)} findings")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
