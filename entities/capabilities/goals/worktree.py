"""Where a goal works, and the git worktree that it may have to itself. Git runs where the Entity's commands do."""

from dataclasses import replace

from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Command
from entities.capabilities.goals.record import PROGRESS_FOLDER, Goal
from entities.interface import Context, ToolError, cap

GIT_SECONDS = 300
FOLDER = f"{PROGRESS_FOLDER}/.worktrees"

_START = """set -e
repository=$1 tree=$PWD/$2 branch=$3
git() { command git -c core.hooksPath=/dev/null "$@"; }
"""
_CHECK = """cd "./$repository" 2>/dev/null || { echo "The workspace has no such folder." >&2; exit 1; }
[ -z "$(git rev-parse --show-prefix)" ] || { echo "It is not the top of its repository." >&2; exit 1; }
git rev-parse -q --verify HEAD || { echo "It needs to be a git repository with a commit." >&2; exit 1; }
"""
_OPEN = """[ -e "$tree.ready" ] && [ -d "$tree" ] && exit
mkdir -p "${tree%/*}" && echo '*' > "${tree%/*}/.gitignore"
cd "./$repository"
git worktree remove --force --force "$tree" 2>/dev/null || rm -rf "$tree"
git rev-parse -q --verify "refs/heads/$branch" || git branch "$branch"
git worktree add "$tree" "$branch"
for name in .venv node_modules; do
  [ -d "$name" ] && [ ! -e "$tree/$name" ] || continue
  mkdir "$tree/$name" && echo '*' > "$tree/$name/.gitignore"
  find "$PWD/$name/" -mindepth 1 -maxdepth 1 ! -name .gitignore -exec sh -c 'ln -s "$@" "$0"' "$tree/$name" {} +
done
: > "$tree.ready"
"""
_COMMIT = """cd "$tree"
[ -f .git ] && [ "$(git symbolic-ref --short HEAD)" = "$branch" ] || { echo "It has left $branch." >&2; exit 1; }
git add -A -- . ':(exclude,glob)**/__pycache__/**'
git diff --cached --quiet && exit
git config user.email || export GIT_AUTHOR_NAME="$5" GIT_COMMITTER_NAME="$5" EMAIL=goals@populace.invalid
git commit -q -m "$4"
"""
_CLOSE = """rm -f "$tree.ready"
git -C "./$repository" worktree remove --force "$tree"
"""


def in_workspace(ctx: Context, goal: Goal) -> Context:
    return replace(ctx, origin=goal.origin, unasked=goal.personal, working_folder="")


def at_work(ctx: Context, goal: Goal) -> Context:
    """For the goal's tools, and for whatever looks at its sources."""
    return replace(ctx, unasked=goal.personal, working_folder=_tree(goal) if goal.worktree else "")


async def check(ctx: Context, goal: Goal) -> None:
    await _run(ctx, goal, _CHECK, "can't be made")


async def open(ctx: Context, goal: Goal) -> None:
    """Make it from the repository's HEAD, unless that was done. It shares the installed packages."""
    await _run(ctx, goal, _OPEN, "can't be made")


async def commit(ctx: Context, goal: Goal) -> None:
    subject = " ".join(goal.objective.replace("\0", "").split())
    message = f"{subject if len(subject) <= 72 else subject[:71] + '…'}\n\n{goal.summary}".replace("\0", "")
    await _run(ctx, goal, _COMMIT, "can't be committed", message, ctx.entity.name)


async def close(ctx: Context, goal: Goal) -> None:
    await _run(ctx, goal, _CLOSE, "can't be removed")


def _tree(goal: Goal) -> str:
    return f"{FOLDER}/{goal.task_id[:12]}"


async def _run(ctx: Context, goal: Goal, script: str, failure: str, *more: str) -> None:
    if goal.worktree and goal.branch:
        argv = ["/bin/sh", "-c", _START + script, "sh", goal.worktree, _tree(goal), goal.branch, *more]
        outcome = await execution(in_workspace(ctx, goal)).run(Command(argv, GIT_SECONDS))
        if outcome.exit_code:
            cause = cap(ctx.redactor(outcome.stderr.strip()), 500)
            raise ToolError(f"The goal's worktree of {goal.worktree!r} {failure}. {cause}")
