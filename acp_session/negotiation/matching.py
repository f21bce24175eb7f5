"""Which offered value a request means. The answer depends on the request and the list alone."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from acp_session.values.base import Value
from acp_session.values.record import MatchedBy
from acp_session.values.roles import Exact

# Each names another product: a part that leaves one out would run something else.
_VARIANTS = frozenset(
    {
        "mini",
        "nano",
        "lite",
        "spark",
        "fast",
        "ultrafast",
        "flex",
        "pro",
        "max",
        "extra",
        "x",
        "very",
    }
)
_SHORTEST_CUT = 3
_WORD = re.compile(r"[^\W_]+")
_SEPARATED_WORD = re.compile(r"([\W_]*)([^\W_]+)")


class Match(Value):
    """The hits of the first step that had any: one is the match, and several are ambiguous."""

    candidates: tuple[str, ...] = ()
    by: MatchedBy | None = None

    @property
    def id(self) -> str | None:
        """The id that was meant, if that is certain."""
        return self.candidates[0] if len(self.candidates) == 1 else None


def match(
    request: str | Exact,
    offered: Mapping[str, str],
    *,
    brand: str | None = None,
    parts: bool = True,
) -> Match:
    """Finds a request in `offered` (id to display name): by id, then by name, then by part."""
    if isinstance(request, Exact):
        return Match(candidates=(request.id,), by="id") if request.id in offered else Match()
    for id in (request, request.strip()):
        if id in offered:
            return Match(candidates=(id,), by="id")
    for by, hits in _steps(request, offered, brand and fold(brand), parts):
        if hits:
            return Match(candidates=tuple(hits), by=by)
    return Match()


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def _steps(
    request: str, offered: Mapping[str, str], brand: str | None, parts: bool
) -> Iterator[tuple[MatchedBy, list[str]]]:
    if not (text := fold(request)):
        return
    entries = [(id, fold(id), fold(name)) for id, name in offered.items()]
    yield "id", [id for id, folded, _ in entries if text in (folded, folded.partition("/")[2])]

    asked = _WORD.findall(text)
    unbranded = [word for word in asked if word != brand]
    # Splitting text into words is the slow part, so first drop entries that lack one altogether.
    for word in unbranded:
        entries = [entry for entry in entries if word in entry[1] or word in entry[2]]
    if unbranded:
        yield "name", [id for id, _, name in entries if _is_name(unbranded, name, brand)]
        # One model under several ids is listed with each id in brackets, and any of them will do.
        twins = [(id, name.removesuffix(f" ({folded})")) for id, folded, name in entries]
        yield "name", [id for id, name in twins if _is_name(unbranded, name, brand)][:1]
    if asked and parts:
        yield "part", _parts(asked, entries)


def _parts(asked: list[str], entries: list[tuple[str, str, str]]) -> list[str]:
    """The ids that contain the requested words, and have no variant word that was not requested.

    If that leaves one id, other models that contain the words still make the request ambiguous,
    unless they are variants of that same model. So `gpt-5.4` beats `gpt-5.4-mini`, but `2.5` does
    not pick Flash merely because the other model's name has the variant word Pro.
    """
    left_out = {
        id: min(counts)
        for id, *texts in entries
        if (counts := [n for text in texts for n in _variants_left_out(asked, text, texts[0])])
    }
    hits = [id for id, count in left_out.items() if not count]
    if len(hits) != 1:
        return hits
    product = set(words(hits[0]))
    return [id for id in left_out if id in hits or not product.issubset(words(id))]


def _is_name(unbranded: list[str], name: str, brand: str | None) -> bool:
    return unbranded == [word for word in _WORD.findall(name) if word != brand]


def _variants_left_out(asked: list[str], text: str, id: str) -> Iterator[int]:
    """A count for each place where the words stand in the text."""
    separated: list[tuple[str, str]] = _SEPARATED_WORD.findall(text)
    found = [word for _, word in separated]
    for start in range(len(found) - len(asked) + 1):
        end = start + len(asked)
        run = found[start:end]
        if (
            run[:-1] == asked[:-1]
            and _is_cut_of(asked[-1], run[-1])
            and not _splits_version(separated, start)
            and not _splits_version(separated, end)
        ):
            yield len(_VARIANTS.intersection(found + _WORD.findall(id)).difference(run))


def _is_cut_of(cut: str, word: str) -> bool:
    return cut == word or (
        len(cut) >= _SHORTEST_CUT and not cut[-1].isdigit() and word.startswith(cut)
    )


def _splits_version(separated: list[tuple[str, str]], at: int) -> bool:
    """Whether a cut before word `at` falls inside 5.5, 4-6 or 4.5v. `4-6[1m]` ends at the 6."""
    if not 0 < at < len(separated):
        return False
    (_, left), (separator, right) = separated[at - 1], separated[at]
    return left[-1].isdigit() and (right.isdigit() or (separator == "." and right[0].isdigit()))
