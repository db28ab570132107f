"""What is wrong with the use of huge pages, although each pool has its size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuneprof import units
from tuneprof.commands.hugepages.services import Services, larger, name_of
from tuneprof.engine.context import Context
from tuneprof.engine.results import Setting
from tuneprof.engine.wanted import Wanted
from tuneprof.errors import Problem, Source
from tuneprof.host import Host, boot_arguments
from tuneprof.plugins.hugepages.account import Account, Share
from tuneprof.plugins.hugepages.needs import totals_in
from tuneprof.plugins.hugepages.pools import Pages, boot_pools, size_label, sizes


def pending(context: Context, wanted: Wanted) -> list[Setting]:
    """List the services that do not have what their layers meant, and the like."""
    host, accounts = context.host, accounts_of(context.host, wanted)
    if not host.is_privileged and any(each.needs and each.unexplained for each in accounts):
        message = "only root can check that each service has all its huge pages, and no more"
        context.findings.warn(Problem(Source("hugepages"), message, code="private"))
    return list(pending_in(host, wanted, accounts))


def crowding(host: Host, wanted: Wanted) -> list[Problem]:
    """Warn, before a pool is sized, of the programs whose pages the new size does not allow for."""
    warnings = []
    for account in accounts_of(host, wanted):
        floors = (wanted.wants.get(pool.id) for pool in account.pools)
        planned = sum(int(w.goal.value) for w in floors if w and w.goal and not w.status)
        room = planned - sum(need.pages for need in account.needs)
        if account.needs and planned and (lack := account.use_of(None) - max(room, 0)) > 0:
            message, hint = _crowded_out(account, lack)
            warnings.append(Problem(account.needs[-1].source, message, hint, "competing"))
    return warnings


def accounts_of(host: Host, wanted: Wanted) -> list[Account]:
    totals = totals_in(wanted.layered)
    return [
        Account(host, kib, (total.share for total in totals if total.share and total.kib == kib))
        for kib in sizes(host)
    ]


def pending_in(host: Host, wanted: Wanted, accounts: Sequence[Account]) -> Iterator[Setting]:
    for total in totals_in(wanted.layered):
        if total.share and total.hazard:
            note = f"{total.hazard.message}; {total.hazard.hint}"
            yield _setting(total.kib, total.share, "placement", None, note)
    own_words = " ".join(boot_arguments.booted_with(host))
    line = wanted.wants.get("bootloader:cmdline")
    for kib, lost in host.once(boot_pools).ignored if line and line.goal else ():
        booted = host.once(boot_pools).reserved.get(kib)
        is_ours = line and lost.words in own_words and lost.words in str(line.goal)
        if line and is_ours and booted and booted.pages < lost.pages:
            note = f"the kernel has ignored `{lost.words}`, because of `{booted.words}`"
            yield _setting(
                kib, Share(line.layer, line.source, lost.pages), "boot", booted.pages, note
            )
    services = Services(host)
    for account in (account for account in accounts if account.needs):
        yield from _of_pool(account, services)


def _of_pool(account: Account, services: Services) -> Iterator[Setting]:
    is_outgrown = False
    for need in account.needs:
        users, use = account.users_of(need), account.use_of(need)
        if use > need.pages and account.lent > account.spare:
            is_outgrown = True
            note = f"it has outgrown its share; {larger(need, use * account.kib << 10)}"
            yield _setting(account.kib, need, name_of(users[0]), use, note)
        for name, pages, cause in services.on_small_pages(account, need):
            yield _setting(account.kib, need, name, pages, cause)
    lack = max(account.short, *map(account.short_on, account.pools))
    # A pool that is merely too small has drifted, which is reported as such.
    if lack and account.use_of(None) and not is_outgrown:
        note = "; ".join(_crowded_out(account, lack))
        need = account.needs[-1]
        yield _setting(account.kib, need, "others", max(0, need.pages - lack), note)


def _crowded_out(account: Account, lack: int) -> tuple[str, str]:
    others = account.users_of(None)
    names = ", ".join(dict.fromkeys(map(name_of, others[:5])))
    amount = units.show_size(account.use_of(None) * account.kib << 10)
    message = (
        f"the layers are {lack:,} pages short, because no layer allows for the {amount} of {names}"
    )
    spare = size_label(account.use_of(None) * account.kib)
    return message, f"stop that, or keep room with `apply --add hugepages --var hugepages={spare}`"


def _setting(kib: int, need: Share, subject: str, found: int | None, note: str) -> Setting:
    kind, wanted, value = Pages(kib), str(need.pages), None if found is None else str(found)
    return Setting(
        f"hugepages:{kib}:use:{subject}:{need.layer}",
        f"{subject}:hugepages-{size_label(kib)}",
        "pending",
        wanted,
        value,
        str(need.source),
        kind.show(wanted),
        "-" if value is None else kind.show(value),
        note,
        layer=need.layer,
    )
