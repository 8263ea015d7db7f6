"""Listing rounds, and ending one: with a candidate's work applied, or with none."""

import os
from itertools import islice
from typing import Any

from bos.core import ConfigError, Services
from bos.exts.evaluation.arena.candidates import charge, needs_consent
from bos.exts.evaluation.arena.options import require_enabled
from bos.exts.evaluation.arena.rounds import SURFACE, Candidate, Change, Round, candidate_of, require_undecided
from bos.exts.evaluation.arena.store import Rounds
from bos.exts.tools.contract import Checkpoints, ConflictError, Replacement, policy_for
from bos.sdk import BosApp, adding_turn

_LISTED = ("id", "created_at", "status", "chat_id", "prompt", "models", "accepted")


async def list_rounds(services: Services, chat_id: str | None = None, limit: int = 20) -> list[dict[str, Any]]:
    """Newest first, without their candidates."""
    rounds = (dict(each) for each in Rounds(services).here() if chat_id in (None, each["chat_id"]))
    return [{key: each[key] for key in _LISTED} for each in islice(rounds, limit)]


async def show_round(services: Services, round_id: str) -> Round:
    return Rounds(services).get(round_id)


async def accept(services: Services, round_id: str, name: str | int, *, allow_protected: bool = False) -> Round:
    """The candidate's changes and answer become a turn of the chat: all of them, or nothing. Other runs are stopped."""
    require_enabled(services)
    rounds, checkpoints = Rounds(services), Checkpoints(services.bos_dir)
    async with rounds.changing(round_id) as round_:
        require_undecided(round_)
        rounds.require_here(round_)
        candidate, chat_id, turn_id = candidate_of(round_, name), round_["chat_id"], None
        _require_applicable(services, candidate, allow_protected)
        files = [_replacement(services, round_["id"], change) for change in candidate["changes"]]
        metadata = _metadata(services, round_, candidate)
        try:
            async with adding_turn(services, chat_id, round_["prompt"], candidate["answer"], metadata) as turn_id:
                if files:  # not in a thread, so that no cancellation can leave it going on alone
                    checkpoints.replace(chat_id, turn_id, services.workspace, files)
        except ConflictError as error:
            raise ConflictError(f"{error} Stitch the other files, or run another round.") from None
        except BaseException:
            if turn_id:
                checkpoints.take_back(chat_id, turn_id)
            raise
        round_["status"], round_["accepted"] = "accepted", candidate["id"]
        await charge(services, round_, ())
    return round_


async def dismiss(services: Services, round_id: str) -> Round:
    """A running round is stopped."""
    async with Rounds(services).changing(round_id) as round_:
        if round_["status"] == "accepted":
            require_undecided(round_)
        if round_["status"] == "interrupted":  # its process did not get to this
            await charge(services, round_, ())
        round_["status"] = "dismissed"
    return round_


def _require_applicable(services: Services, candidate: Candidate, allow_protected: bool) -> None:
    who, policy = f"Candidate {candidate['id']}", policy_for(services)
    if candidate["error"]:
        raise ConfigError(f"{who} failed, so it has no answer. Accept another, or stitch the files that you want.")
    for change in candidate["changes"]:
        if change["problem"]:
            raise ConfigError(f"{who} changed {change['path']}, which {change['problem']}. Stitch the other files.")
    protected = [each["path"] for each in candidate["changes"] if needs_consent(services, policy, each["path"])]
    if protected and not allow_protected:
        raise ConfigError(
            f"{who} changes protected files: {', '.join(protected)}. Read its diff, and then accept it with "
            "`boscli arena accept --allow-protected`; or stitch the other files."
        )


def _replacement(services: Services, round_id: str, change: Change) -> Replacement:
    old, new = change["old"], change["new"]
    before, after = (Rounds(services).content(round_id, str(each["digest"])) if each else None for each in (old, new))
    mode = new["mode"] & 0o777 if new and not (old and old["mode"] == new["mode"]) else None
    return Replacement(os.path.join(os.path.realpath(services.workspace), change["path"]), before, after, mode)


def _metadata(services: Services, round_: Round, candidate: Candidate) -> dict[str, Any]:
    # `ask --continue` looks for it, since a preset keeps the chats of every folder in one store.
    scope = {} if BosApp.of(services).workspace.is_project else {"workspace": str(services.workspace)}
    chosen = {"round": round_["id"], "model": candidate["model"]}
    return {**scope, "surface": SURFACE, "agent": round_["agent"], "arena": chosen}
