"""`/arena` in the terminal UI. The round runs in the gateway."""

from collections.abc import Sequence
from urllib.parse import urlencode

from bos.core import BosError
from bos.exts.evaluation.arena.options import Options
from bos.exts.evaluation.arena.rounds import Round, candidate_of, is_undecided
from bos.exts.evaluation.arena.view import in_full, side_by_side, state, title, verdict
from bos.exts.tui.contract import Tui

_ROUNDS = "/v1/arena/rounds"


async def arena(tui: Tui, prompt: str, options: Options) -> None:
    chat_id = tui.chat_id
    round_ = await (_run(tui, prompt, options) if prompt.strip() else _latest(tui))
    if not round_:
        return
    if round_["status"] == "running" and not round_["candidates"]:
        if await tui.choose("The round is running", {"wait": "Let it run", "stop": "Stop it"}) == "stop":
            await tui.request("POST", f"{_ROUNDS}/{round_['id']}/dismiss")
        return
    tui.say(side_by_side(round_, tui.text_width))
    if is_undecided(round_) and prompt.strip():  # no dialog yet: it would cover what is to be compared
        tui.say("Type /arena to accept, merge, stitch or dismiss.")
        return
    if is_undecided(round_):
        round_ = await _decide(tui, round_)
    elif not prompt.strip():
        return
    if round_["status"] == "accepted" and tui.chat_id == chat_id:
        await tui.reload()
        tui.say(state(round_))


async def _run(tui: Tui, prompt: str, options: Options) -> Round | None:
    if not (models := await tui.ask("The models to compare, with spaces between", " ".join(options["models"]))):
        return None
    if (verify := await tui.ask("A command that checks each result, or nothing", options["verify"])) is None:
        return None
    request = {"prompt": prompt, "models": models.replace(",", " ").split(), "verify": verify, "chat_id": tui.chat_id}
    tui.say(f"Running {models}. To stop the round, type /arena.")
    round_: Round = await tui.request("POST", _ROUNDS, {**request, "can_ask": True}, timeout=None)
    return round_


async def _latest(tui: Tui) -> Round:
    if not (rows := await tui.request("GET", f"{_ROUNDS}?{urlencode({'chat_id': tui.chat_id, 'limit': 1})}")):
        raise BosError("This chat has no round yet. Start one with: /arena PROMPT")
    round_: Round = await tui.request("GET", f"{_ROUNDS}/{rows[0]['id']}")
    return round_


async def _decide(tui: Tui, round_: Round) -> Round:
    candidates, body = round_["candidates"], dict[str, object]()
    choices = {
        **{
            f"accept {c['id']}": f"Accept {title(c)} ({' '.join(verdict(c).split())})"
            for c in candidates
            if not c["error"]
        },
        **{f"show {c['id']}": f"Show {title(c)} in full" for c in candidates},
        "merge": "Merge the answers",
        **({"stitch": "Stitch files from several"} if any(c["changes"] for c in candidates) else {}),
        "dismiss": "Dismiss the round",
    }
    action, _, number = (await tui.choose(f"Round {round_['id']}", choices) or "").partition(" ")
    if action == "show":
        tui.say(in_full(candidate_of(round_, number)))
    elif action == "accept":
        protected = [each["path"] for each in candidate_of(round_, number)["changes"] if each["protected"]]
        if protected and not await _agrees(tui, protected):
            return round_
        body = {"candidate": number, "allow_protected": bool(protected)}
    elif action == "stitch":
        if (files := await _pick_files(tui, round_)) is None:
            return round_
        body = {"files": files}
    if action in ("", "show"):
        return round_
    after: Round = await tui.request("POST", f"{_ROUNDS}/{round_['id']}/{action}", body, timeout=None)
    if action in ("merge", "stitch"):
        tui.say(f"{in_full(after['candidates'][-1])}\n\nType /arena to accept it.")
    elif action == "dismiss":
        tui.say(state(after))
    return after


async def _agrees(tui: Tui, protected: Sequence[str]) -> bool:
    choices = {"no": "Do not accept it", "yes": "Accept it, with these files"}
    return await tui.choose(f"It changes protected files: {', '.join(protected)}", choices) == "yes"


async def _pick_files(tui: Tui, round_: Round) -> dict[str, str] | None:
    offers: dict[str, dict[str, str]] = {}
    for candidate in round_["candidates"]:
        for change in candidate["changes"]:
            offers.setdefault(change["path"], {})[candidate["id"]] = f"{title(candidate)} ({change['status']})"
    files = {}
    for path, sources in offers.items():
        if (source := await tui.choose(f"Take {path} from", {**sources, "none": "Nobody: leave it as it is"})) is None:
            return None
        if source != "none":
            files[path] = source
    return files
