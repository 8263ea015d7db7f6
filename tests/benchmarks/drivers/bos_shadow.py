"""BOS as it comes, with shadow evals capturing every turn or switched off."""

import os

from dialogue import MODEL, add

from bos.core import ep_tool
from drivers.bos_sdk import open_app


def open_agent():
    ep_tool(add)
    variants = [{"name": name, "model": f"openai/{MODEL}"} for name in ("one", "two")]
    return open_app("BOS", learning={"shadow": {"enabled": os.environ["CAPTURE"] == "on", "variants": variants}})
