import json
import pickle

import pytest

from acp_session import AcpSessionError
from tests.support import misbehaving as agents


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("behaviour", "model", "name"),
    [
        (agents.Scripted, "gpt-5", "ConfigurationError"),
        (agents.Scripted, "nope", "NegotiationError"),
        (agents.WantsSignIn, None, "SignInRequiredError"),
        (agents.FailsInData, None, "TurnError"),
    ],
)
async def test_an_error_survives_pickling_and_dumps_as_json(scripted, behaviour, model, name):
    with pytest.raises(AcpSessionError) as failure:
        await scripted(behaviour).run(model=model)
    error, dumped = failure.value, json.loads(failure.value.to_json())
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.to_dict()) == (type(error), str(error), dumped)
    assert (dumped["type"], dumped["message"]) == (name, str(error))
