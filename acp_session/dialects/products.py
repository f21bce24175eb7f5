"""Whether two words for a model, such as an alias and a provider's id, name the same product."""

import re
from collections.abc import Mapping

_CLAUDE = re.compile(
    r"(?:^|claude[- ](?:(\d(?:[-.]\d)?)[- ])?)(opus|sonnet|haiku|fable)"
    r"(?:[- ](\d\d?(?:[-.]\d\d?)?))?(?=$|[\s\[@]|-\d{8}|-v\d|-latest)",
    re.IGNORECASE,
)
_OTHER_MAKERS = re.compile(r"(gpt|gemini|grok|glm|kimi|deepseek|minimax|mistral)-|(o|qwen)\d")
_ROUTE_BEFORE = re.compile(r".*/|[a-z_-]+:(?=[a-z])")
_LABEL_AFTER = re.compile(r"(-customtools|-\d{4}-\d\d-\d\d|\(\w[\w-]*\))$")
_REGION = re.compile(r"([a-z-]+)\.anthropic\.")
_DATE = re.compile(r"[-@](20\d{6})\b")
_SMALLER = re.compile(r"-(mini|nano|lite)\b")


def family_and_version(model: str) -> tuple[str, ...]:
    """As much of the two as a Claude model's id or name gives. It is empty for any other."""
    if not (found := _CLAUDE.search(model)):
        return ()
    version = (found[1] or found[3] or "").replace("-", ".").removesuffix(".0")
    return (found[2].lower(), version) if version else (found[2].lower(),)


def contradict(first: str, second: str) -> bool:
    """Whether the two name different families, or different versions of one."""
    pairs = zip(family_and_version(first), family_and_version(second), strict=False)
    return any(one != other for one, other in pairs)


def is_same_model(named: str, id: str, offered: Mapping[str, str]) -> bool | None:
    """Whether a provider's name is that of the offered model `id`.

    It is `None` where we cannot tell, as with an ARN or a gateway's alias.
    """
    ours, bare = (id, offered.get(id, "")), _bare(named)
    if bare == _bare(id):
        return True
    if family_and_version(named) and any(map(family_and_version, ours)):
        return not any(contradict(named, word) for word in ours)
    listed_as = [other for other, name in offered.items() if bare in (_bare(other), name)]
    if not _is_placed(named):
        return False if listed_as and id not in listed_as else None
    # A deployment is often named after its model, as in gpt-5.5-prod.
    may_be_an_alias = bare.startswith(f"{_bare(id)}-") and not (listed_as or _SMALLER.search(bare))
    return None if may_be_an_alias or not any(map(_is_placed, ours)) else False


def is_same_snapshot(named: str, asked: str) -> bool | None:
    """For two ids of one model, whether `named` has the region and the date that `asked` gives.

    A provider's answer often leaves the region out, so that counts only where both ids have one.
    """
    regions, dates = (
        [pattern.findall(id) for id in (named, asked)] for pattern in (_REGION, _DATE)
    )
    if any(theirs and ours and theirs != ours for theirs, ours in (regions, dates)):
        return False
    return None if dates[1] and not dates[0] else True


def _bare(model: str) -> str:
    """Without the provider that serves it, or the date of its snapshot."""
    route = _ROUTE_BEFORE.match(model)
    return _LABEL_AFTER.sub("", model[route.end() :] if route else model)


def _is_placed(model: str) -> bool:
    return bool(family_and_version(model) or _OTHER_MAKERS.match(_bare(model).lower()))
