"""Checks the Dockerfile and the Kubernetes manifests without a container engine or a cluster.

containers.py validate       parses the one with Docker's parser, and the others by their schemas
containers.py stage ROOT     prints the Dockerfile's last stage as a script, after copying its files
containers.py run NAME       runs that container's command here; the environment overrides its own
"""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dockerfile  # type: ignore[import-not-found]
import kubernetes_validate  # type: ignore[import-not-found]
import yaml  # type: ignore[import-untyped]

PROJECT = Path(__file__).resolve().parents[2]
KUBERNETES_VERSIONS = ("1.32", "1.37")


def manifests() -> Iterator[dict[str, Any]]:
    for path in sorted(PROJECT.glob("deploy/kubernetes/*.yaml")):
        yield from yaml.safe_load_all(path.read_text())


def pods() -> Iterator[dict[str, Any]]:
    return (m["spec"]["template"]["spec"] for m in manifests() if "template" in m["spec"])


def containers(pod: dict[str, Any]) -> list[dict[str, Any]]:
    return [*pod.get("initContainers", []), *pod["containers"]]


def last_stage() -> list[Any]:
    steps = list(dockerfile.parse_file(str(PROJECT / "deploy/Dockerfile")))
    assert {step.cmd.lower() for step in steps} <= {name.lower() for name in dockerfile.all_cmds()}
    return steps[max(i for i, step in enumerate(steps) if step.cmd.upper() == "FROM") + 1 :]


def validate() -> None:
    last_stage()
    for manifest in manifests():
        for version in KUBERNETES_VERSIONS:
            kubernetes_validate.validate(manifest, version, strict=True)
        if manifest["kind"] == "Job":
            # Otherwise a replacement may start before the pod that it resumes has exported.
            assert manifest["spec"]["podReplacementPolicy"] == "Failed"
        print(f"{manifest['kind']} {manifest['metadata']['name']} is valid")
    for pod in pods():
        mounted = {mount["name"] for each in containers(pod) for mount in each["volumeMounts"]}
        assert mounted == {volume["name"] for volume in pod["volumes"]}


def stage(root: Path) -> None:
    """The script ends by running its own arguments as the image would run a command."""
    user = ""
    for step in last_stage():
        verb, words = step.cmd.upper(), step.value
        if verb == "COPY":
            for path in PROJECT.glob("build" + words[0]):
                shutil.copy(path, f"{root}{words[1]}")
        elif verb == "RUN":
            print(f"sh -c {shlex.quote(words[0])}")
        elif verb == "ENV":
            for name, value in zip(words[::2], words[1::2], strict=True):
                print(f"export {name}={value}")
        elif verb == "USER":
            user = words[0]
    print(f'exec chroot --userspec={user} / "$@"')


def run(name: str) -> None:
    container = next(each for pod in pods() for each in containers(pod) if each["name"] == name)
    environment = {item["name"]: item["value"] for item in container.get("env", [])}
    command = [*container["command"], *sys.argv[3:]]
    os.execvpe(command[0], command, environment | dict(os.environ))


if __name__ == "__main__":
    match sys.argv[1:3]:
        case ["validate"]:
            validate()
        case ["stage", root]:
            stage(Path(root))
        case ["run", name]:
            run(name)
        case _:
            sys.exit(__doc__)
