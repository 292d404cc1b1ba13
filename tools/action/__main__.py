"""`python -m tools.action STEP`."""

import os
import runpy
import shlex
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from tools.action import api, comment, history, job, pages
from tools.action.job import CHECKOUT, Refusal, annotate, append, event, given
from warpmeter.git import GitError, git

ROOT = Path(__file__).resolve().parents[2]
NO_VERDICT = "**Not decided: the job gave no verdict.** Its log has the cause.\n"
PUSHED_FILE = "pushed"  # beside the output, to tell the last step that the history has grown
MACHINE_CODE = "machine-code"
NO_COMMENT = "No comment was posted ({}). The job's summary has the verdict."


def extras() -> str:
    """The extras to install for this job and this runner's GPU, in brackets."""
    if given("AGAINST") == MACHINE_CODE:
        return "[diff]"
    probe = runpy.run_path(str(ROOT / "warpmeter/hardware/probe.py"))
    try:
        major = probe["probe"]().cuda_major
    except probe["NoGpu"]:
        return ""
    for wheel in metadata.distributions(name="cuda-bindings"):  # which torch pins, perhaps to an older CUDA
        major = min(major, int(wheel.version.partition(".")[0]))
    return f"[timer{major},diff]" if given("PATHS") else f"[cu{major},cublas{major}]"


def install() -> int:
    return subprocess.call([sys.executable, "-P", "-m", "pip", "install", "--quiet", f"{ROOT}{extras()}"])


def _words(name: str) -> list[str]:
    try:
        return shlex.split(given(name))
    except ValueError as error:
        raise Refusal(f"the input {name.lower()} cannot be read: {error}") from None


def _base() -> str:
    """The first parent of the pull request's merge. The base that the event names may be older."""
    if not (request := event().get("pull_request")):
        raise Refusal("there is no base outside a pull request; use `against: history`")
    # A shallow clone hides a commit's parents everywhere but in its header.
    header, _, _ = git(CHECKOUT, "cat-file", "commit", "HEAD").partition("\n\n")
    parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
    if parents[1:] != [request["head"]["sha"]]:
        raise Refusal("what is checked out is not this pull request's merge; give actions/checkout no `ref`")
    try:
        git(CHECKOUT, "cat-file", "-e", f"{parents[0]}^{{tree}}")
    except GitError:
        job.fetch(parents[0])
    return parents[0]


def _against_base(out: Path) -> int:
    options = f"--base={_base()}", f"--build={given('BUILD')}", f"--out={out}"
    return job.warpmeter("compare", *options, *_words("ARGUMENTS"), "--", *_words("PATHS"))


def _against_machine_code(out: Path) -> int:
    if not given("BUILD"):
        raise Refusal(
            f"`against: {MACHINE_CODE}` needs the input build, a command that compiles your kernels"
        )
    options = f"--base={_base()}", f"--build={given('BUILD')}", f"--out={out}"
    return job.warpmeter("diff", *options, *_words("ARGUMENTS"))


def _against_history(out: Path) -> int:
    """Gate on the history's branch. Only the default branch adds to it, and also when the gate fails."""
    folder = out.with_name("history")
    branch = given("HISTORY_BRANCH")
    default = f"refs/heads/{event().get('repository', {}).get('default_branch')}"
    # Other events, such as a comment, run on the default branch whatever code they check out.
    name = os.environ["GITHUB_EVENT_NAME"]
    records = name == "schedule" or (
        name in ("push", "workflow_dispatch") and os.environ["GITHUB_REF"] == default
    )
    if records and git(CHECKOUT, "rev-parse", "HEAD") != os.environ["GITHUB_SHA"]:
        annotate("warning", "Another commit than the event's is checked out, so this run is not kept.")
        records = False
    accept = given("ACCEPT") == "true"
    if accept and not records:
        raise Refusal("only the default branch can accept a run")
    history.fetch(branch, folder)
    options = [f"--history={folder}", f"--out={out}"]
    if not records:
        options.append("--no-record")
    status = job.warpmeter("run", *options, *_words("ARGUMENTS"), "--", *_words("PATHS"))
    if accept and (out / "gate.json").exists():
        status = job.warpmeter("accept", str(out), f"--history={folder}")
    if records and any(folder.rglob("*.json")):
        history.keep(branch, folder)
        out.with_name(PUSHED_FILE).touch()
    return status


def gate() -> int:
    out = Path(tempfile.mkdtemp(prefix="warpmeter-", dir=os.environ["RUNNER_TEMP"]), "out")
    append("GITHUB_OUTPUT", f"folder={out}")
    if os.environ["GITHUB_EVENT_NAME"] == "pull_request_target":
        raise Refusal(
            "pull_request_target gives a fork's code your secrets, or measures none of it; use pull_request"
        )
    against = given("AGAINST") or ("base" if "pull_request" in event() and given("PATHS") else "history")
    gates = {"base": _against_base, "history": _against_history, MACHINE_CODE: _against_machine_code}
    if against not in gates:
        raise Refusal(f"the input against is base, history or {MACHINE_CODE}, not {against!r}")
    job.trust_workspace(out.with_name("gitconfig"))
    return gates[against](out)


def report() -> int:
    def page(name: str) -> str:
        file = Path(given("FOLDER"), name)
        return file.read_text(encoding="utf-8") if given("FOLDER") and file.is_file() else ""

    verdict = page("compare.md") or page("diff.md") or page("gate.md") or NO_VERDICT
    append("GITHUB_STEP_SUMMARY", f"{verdict}\n{page('report.md')}")
    if (request := event().get("pull_request")) and given("TOKEN"):
        try:
            comment.post(given("TOKEN"), int(request["number"]), given("NAME"), verdict)
        except OSError as error:  # a fork's token cannot write, and that should not decide the job
            annotate("warning", NO_COMMENT.format(error))
        except api.ODD_REPLY:
            annotate("warning", NO_COMMENT.format("the API's reply is not GitHub's JSON"))
    if given("TOKEN") and given("FOLDER") and Path(given("FOLDER")).with_name(PUSHED_FILE).exists():
        pages.request_build(given("TOKEN"), given("HISTORY_BRANCH"))
    return 0


def main(step: str) -> int:
    os.chdir(os.environ["GITHUB_WORKSPACE"])
    try:
        return {"install": install, "gate": gate, "report": report}[step]()
    except (Refusal, GitError) as reason:
        annotate("error", f"warpmeter: {reason}")
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
