import dataclasses
import pickle

from pydantic import TypeAdapter

from bos.sdk import AgentResult
from bos.testing import IsolatedApp


def test_a_result_is_plain_data_for_a_web_framework_or_a_task_queue():
    with IsolatedApp(replies=["Hi"]) as app:
        result = app.ask("Hello")
    fields = dataclasses.asdict(result)
    assert (fields["output"], fields["cost"]) == ("Hi", result.cost)
    assert TypeAdapter(AgentResult).dump_python(result, mode="json") == fields
    assert pickle.loads(pickle.dumps(result)) == result
