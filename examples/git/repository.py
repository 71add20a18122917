"""Creates an episode's scratch repository, and judges its end state."""

import json
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(os.environ["FAIRPAIR_EPISODE_DIR"])
# The same commits in every episode, whatever the user's own Git settings are.
ENV = os.environ | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_DATE": "2024-01-01T12:00:00Z",
    "GIT_COMMITTER_DATE": "2024-01-01T12:00:00Z",
}
START = {
    "head": ["main"],
    "branches": ["main", "release"],
    "status": ["?? todo.txt"],
    "commits": ["Fix the tide table", "Add the tide table"],
}
# What each case must change. All else must stay as it was.
CHANGES = {
    "create_branch": {"branches": ["hotfix", "main", "release"]},
    "switch_branch": {"head": ["release"]},
    "stage_file": {"status": ["A  todo.txt"]},
    "commit_file": {"status": [], "commits": ["Add todo list", *START["commits"]]},
    "branch_and_switch": {"branches": ["docs", "main", "release"], "head": ["docs"]},
    "last_message": {},
}
ANSWERS = {"last_message": "fix the tide table"}


def git(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments], cwd=FOLDER, env=ENV, text=True).splitlines()


def create() -> None:
    git("init", "--initial-branch=main")
    git("config", "user.name", "example")
    git("config", "user.email", "example@example.com")
    for message in reversed(START["commits"]):
        (FOLDER / "tides.txt").write_text(message)
        git("add", "tides.txt")
        git("commit", "--message", message)
    git("branch", "release")
    (FOLDER / "todo.txt").write_text("Check the spring tides.\n")


def judge(case: str, answer: str) -> dict[str, object]:
    state = {
        "head": git("branch", "--show-current"),
        "branches": git("branch", "--format=%(refname:short)"),
        "status": git("status", "--porcelain"),
        "commits": git("log", "--format=%s"),
    }
    wanted = START | CHANGES[case]
    wrong = {k: f"{k} is {state[k]}, not {wanted[k]}" for k in state if state[k] != wanted[k]}
    if ANSWERS.get(case, "") not in answer.lower():
        wrong["answer"] = "the answer is wrong"
    return {
        "success": not wrong,
        "failures": list(wrong.values()),
        "collateral": [text for k, text in wrong.items() if k in state and k not in CHANGES[case]],
    }


if __name__ == "__main__":
    if sys.argv[1] == "create":
        create()
    else:
        episode = json.load(sys.stdin)
        print(json.dumps(judge(episode["case"], episode["answer"])))
