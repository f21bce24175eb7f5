import pytest

from acp_session.dialects.products import is_same_model

OFFERED = {
    "opus": "Opus 5.5",
    "haiku": "Haiku 5.5",
    "sonnet": "team-4",
    "air": "team-air",
    **dict.fromkeys(("gpt-5.5", "openai/gpt-5.5", "openai/gpt-5.5-pro", "gpt-5.4(openai)"), ""),
    **dict.fromkeys(("custom:gpt-5.4", "gemini-2.5-pro", "ollama/gpt-oss:120b", "mine"), ""),
}


@pytest.mark.parametrize(
    ("pinned", "named", "is_same"),
    [
        ("opus", "claude-opus-5-5[1m]", True),
        ("opus", "claude-opus-5-5@20270101", True),
        ("opus", "arn:aws:bedrock:eu:1:inference-profile/eu.anthropic.claude-opus-5-5-v1:0", True),
        ("opus", "claude-opus-5", False),
        ("haiku", "claude-3-5-haiku-20241022", False),
        ("opus", "team-air", False),
        ("opus", "gpt-5.5", False),
        ("opus", "opus-cheap", None),
        ("opus", "claude-opus-5-5-distilled", None),
        ("opus", "arn:aws:bedrock:eu:1:application-inference-profile/abc", None),
        ("sonnet", "team-4", None),
        ("gpt-5.5", "gpt-5.5-2026-04-23", True),
        ("openai/gpt-5.5", "gpt-5.5", True),
        ("gpt-5.4(openai)", "gpt-5.4", True),
        ("custom:gpt-5.4", "gpt-5.4", True),
        ("gemini-2.5-pro", "gemini-2.5-pro-customtools", True),
        ("openai/gpt-5.5", "gpt-5.4", False),
        ("openai/gpt-5.5", "gpt-5.5-mini", False),
        ("openai/gpt-5.5", "gpt-5.5-pro", False),
        ("ollama/gpt-oss:120b", "gpt-oss:20b", False),
        ("openai/gpt-5.5", "gpt-5.5-prod", None),
        ("mine", "gpt-5.5", None),
    ],
)
def test_a_providers_name_is_the_pinned_model_another_or_unknown(pinned, named, is_same):
    assert is_same_model(named, pinned, OFFERED) is is_same
