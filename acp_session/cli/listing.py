"""The commands that show what is stored: `offers` and `sessions`."""

from acp_session.cli import setup
from acp_session.cli.exiting import print_json, print_record, run_and_exit
from acp_session.cli.setup import Given
from acp_session.cli.terminal import activity, say
from acp_session.cli.views import show_offers, show_records, show_skipped, show_turns
from acp_session.client.opening import read_offers
from acp_session.errors import ConfigurationError
from acp_session.negotiation.runtimes import name_of
from acp_session.values.offers import Offers


def offers(given: Given) -> None:
    async def work() -> int:
        found = await _offers(given)
        if given["json"]:
            print_json(offers=found)
        elif found.models:
            show_offers(found)
        elif given["refresh"]:
            say("The agent lists no models.")
        else:
            say(f"Nothing is known of {found.configuration} yet. Run it, or add --refresh.")
        return 0

    run_and_exit(work, as_json=given["json"])


def sessions(given: Given) -> None:
    async def show_one() -> int:
        if given["label"]:
            raise ConfigurationError("Give an ID or --label, not both.")
        async with setup.store(given) as store:
            if (record := await store.find_record(given["id"])) is None:
                raise ConfigurationError(f"The store has no session {given['id']}.")
            turns = await store.list_turns(record.id)
        show_skipped(turns.skipped)
        if given["json"]:
            print_json(record=record, turns=turns)
        else:
            print_record(record, as_json=False)
            show_turns(turns)
        return 0

    async def list_newest() -> int:
        labels = setup.labels(given)
        async with setup.store(given) as store:
            records = await store.list_records(given["limit"], labels=labels)
        show_skipped(records.skipped)
        if given["json"]:
            print_json(records=records)
        elif records:
            show_records(records)
        else:
            say("No session has those labels." if labels else "No sessions are stored yet.")
        return 0

    run_and_exit(list_newest if given["id"] is None else show_one, as_json=given["json"])


async def _offers(given: Given) -> Offers:
    if not given["refresh"] and any(
        given[name] for name in ("transcript", "cwd", "auth", "timeout")
    ):
        raise ConfigurationError("Those options are for starting the agent. Add --refresh.")
    runtime = setup.runtime(given["runtime"], given, setup.config_file(given))
    async with setup.store(given) as store:
        if given["refresh"]:
            with activity(name_of(runtime)) as (name_step, show_count):
                seen = await read_offers(
                    runtime,
                    store=store,
                    timeouts=setup.timeouts(given),
                    cwd=given["cwd"],
                    transcript=given["transcript"],
                    on_step=name_step,
                    on_progress=show_count,
                )
            if runtime.name is None or not seen.models:
                return seen
        if runtime.name is None:
            raise ConfigurationError(
                "Nothing is learned from a --command or --launcher. Add --refresh."
            )
        return await store.offers(runtime.name)
