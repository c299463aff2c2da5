"""Where a run joins Snakemake. Its own handlers do not fire in a module, nor when there is nothing to do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def _before(owner: Any, name: str, action: Callable[[], None]) -> None:
    method = getattr(owner, name)

    def both(*arguments: Any) -> Any:
        action()
        return method(*arguments)

    setattr(owner, name, both)


def before_dag(workflow: Any, action: Callable[[], None]) -> None:
    """All Snakefiles are read by then, and `workflow.dag` knows what is forced."""
    _before(workflow, "_build_dag", action)


def rerun_followers(workflow: Any, is_ours: Callable[[Any], bool]) -> None:
    """Let our jobs follow one that runs, though their inputs are `ancient`.

    Snakemake does not look at jobs after one that runs, not even forced ones, and then stops at an ancient input.
    """
    build = workflow._build_dag

    def build_and_follow() -> None:
        build()
        dag = workflow.dag
        following = list(dag.bfs(dag.depending, *dag.needrun_jobs()))
        if not all(map(dag.needrun, following)):
            for job in following:
                for path in (path for user, paths in dag.depending[job].items() if is_ours(user) for path in paths):
                    path.flags.pop("ancient", None)
            workflow.async_run(dag.update_needrun())

    workflow._build_dag = build_and_follow


def before_first_job(workflow: Any, action: Callable[[], None]) -> None:
    """Beside the user's own `onstart`, which a later line of their Snakefile may set."""
    before_dag(workflow, lambda: _before(workflow, "_onstart", action))


def before_update(workflow: Any, remove: Callable[[Path], bool]) -> None:
    """Snakemake backs up an output flagged `update` as its job starts, unless `remove` takes it away instead."""

    def attach() -> None:
        back_up = workflow.persistence.backup_output
        workflow.persistence.backup_output = lambda path: remove(path) or back_up(path)

    before_dag(workflow, attach)


def after_run(workflow: Any, action: Callable[[], None]) -> None:
    """Whether it succeeds or fails. An error in `action` fails the run."""
    execute = workflow.execute

    def both(*arguments: Any, **options: Any) -> Any:
        try:
            return execute(*arguments, **options)
        finally:
            action()

    workflow.execute = both
