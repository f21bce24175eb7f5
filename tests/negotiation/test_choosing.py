import pytest
from jsonschema import Draft202012Validator

from acp_session import (
    RUNTIME_DEFAULT,
    Choices,
    EffortOffer,
    Exact,
    ModelOffer,
    Offers,
    Settings,
    choices_for,
)
from acp_session.testing import demo_offers

OFFERS = demo_offers()
OFFERS = OFFERS.model_copy(
    update={
        "models": (
            *OFFERS.models,
            ModelOffer(id="unseen", name="U"),
            ModelOffer(id="plain", name="P", efforts=()),
        )
    }
)


def test_until_a_configuration_has_run_its_fields_take_free_text():
    choices = choices_for(Offers(), Settings(model="anything", effort="at all"))
    assert (choices.models, choices.model, choices.problems()) == (None, "anything", ())


def test_saved_text_is_shown_as_the_id_that_a_run_would_pass():
    choices = choices_for(OFFERS, Settings(model="openai/6.1 sol", effort="med"))
    assert (choices.model, choices.effort, choices.problems()) == ("gpt-6.1-sol", "medium", ())
    assert Choices.model_validate_json(choices.model_dump_json()) == choices


def test_a_withdrawn_model_is_still_shown_and_marked():
    choices = choices_for(OFFERS, Settings(model=Exact("gpt-6.3")))
    assert [model.id for model in choices.models if not model.offered] == ["gpt-6.3"]
    assert choices.problems() == ('The model "gpt-6.3" is not offered.',)
    assert "gpt-6.3 (no longer offered)" in str(choices.json_schema())


def test_a_withdrawn_effort_is_shown_under_its_model_alone():
    choices = choices_for(OFFERS, Settings(model="gpt-5.5", effort=Exact("ultra")))
    marked = [(m.id, e.id) for m in choices.models for e in m.efforts or () if not e.offered]
    assert marked == [("gpt-5.5", "ultra")]
    assert choices.problems() == ('The effort "ultra" is not offered.',)


@pytest.mark.parametrize(
    ("model", "effort", "valid"),
    [
        ("gpt-6.3-astra", "ultra", True),
        ("gpt-5.5", "ultra", False),
        ("nope", None, False),
        ("unseen", "anything", True),
        ("plain", "low", False),
        ("plain", RUNTIME_DEFAULT, True),
        (None, None, True),
    ],
)
def test_in_the_schema_the_efforts_depend_on_the_model(model, effort, valid):
    schema = choices_for(OFFERS).json_schema()
    Draft202012Validator.check_schema(schema)
    assert Draft202012Validator(schema).is_valid({"model": model, "effort": effort}) is valid


def problems_of(kind, models, **saved):
    offers = [
        ModelOffer(id=id, name=id, efforts=efforts and [EffortOffer(id=e, name=e) for e in efforts])
        for id, efforts in models.items()
    ]
    return choices_for(Offers(kind=kind, models=offers), Settings(**saved)).problems()


def test_with_no_model_an_effort_must_be_one_that_some_model_has():
    models = {"a": ["low"], "b": ["high"]}
    for model in (None, RUNTIME_DEFAULT):
        assert problems_of("codex", models, model=model, effort="High") == ()
        assert problems_of("codex", models, model=model, effort="nope") == (
            'The effort "nope" is not offered.',
        )
    assert problems_of("codex", models | {"unseen": None}, effort="nope") == ()


def test_a_kind_that_takes_no_effort_has_none_to_choose():
    for models, model in (({}, "m"), ({"m": None}, "m"), ({"m": None}, None)):
        assert problems_of("gemini", models, model=model, effort="high") == (
            'The effort "high" is not offered.',
        )


def test_several_matches_are_ambiguous_unless_the_agent_has_an_alias_for_them():
    assert problems_of("codex", {"6-sol": None, "7-sol": None}, model="sol") == (
        'The model "sol" is ambiguous. It could be: 6-sol, 7-sol.',
    )
    assert (
        problems_of("claude-code", {"claude-opus-5": None, "claude-opus-4-8": None}, model="opus")
        == ()
    )
