from entities.capabilities.ambient.runs import Runs
from entities.capabilities.ambient.triggers import on_change as on_change
from entities.interface import Revocation
from entities.tools.rights import SHUT_OUT


def on_revoke(it: Revocation) -> None:
    for entity in it.entities:
        for run in (runs := Runs(it.tx, entity, it.now)).running():
            if it.has_lapsed(entity, run.origin):
                runs.end(run, f"It was stopped, because {SHUT_OUT}.")
