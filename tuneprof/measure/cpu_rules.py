"""Symptoms of the CPUs and the network. Pure."""

from collections.abc import Iterator
from statistics import mean, median

from tuneprof.measure.rates import Span, share
from tuneprof.measure.symptom import CPU, NETWORK, NO_SETTING, Suggestion, Symptom, sysctl


def all_cpus(span: Span) -> Iterator[Symptom]:
    shares, count = span.cpu(), len(span.cpus())
    # Less the sampler itself.
    runnable = median(max(0, part.level("tasks", "procs_running") - 1) for part in span.parts())
    if shares.busy >= 85 or (runnable > count and shares.busy >= 50):
        yield Symptom(
            "cpu-saturated",
            CPU,
            shares.busy * 0.9,
            "Work is waiting for a CPU.",
            {
                "busy %": shares.busy,
                "runnable tasks": runnable,
                "CPUs": count,
                "CPU pressure %": span.pressure("cpu"),
            },
            NO_SETTING
            + "none adds CPU time. `[unit] nice` and `cpus` decide which service gets it.",
        )
    if shares.steal >= 10:
        yield Symptom(
            "cpu-stolen",
            CPU,
            shares.steal,
            "The hypervisor is giving this guest's CPUs to others.",
            {"steal %": shares.steal},
            NO_SETTING + "the host needs fewer guests, or this one a larger share.",
        )


def one_cpu(span: Span) -> Iterator[Symptom]:
    shares = {name: span.cpu(name) for name in span.cpus()}
    if len(shares) < 2:
        return
    name = max(shares, key=lambda each: shares[each].busy)
    full, others = shares[name], mean(each.busy for key, each in shares.items() if key != name)
    if full.busy < 90 or others > 40:
        return
    evidence = {
        f"{name} busy %": full.busy,
        "other CPUs busy %": others,
        "in interrupts %": full.interrupts,
    }
    column = span.cpus().index(name)
    counts = {irq: sum(span.growth("irq", irq)[column : column + 1]) for irq in span.after["irq"]}
    busiest = [irq for irq, count in counts.items() if count and count >= max(counts.values()) / 10]
    if full.interrupts < 30 or not busiest:
        advice = NO_SETTING + "the program must use more threads, or a faster CPU."
        yield Symptom("single-thread", CPU, 45, f"One thread fills {name}.", evidence, advice)
        return
    evidence["interrupts a second"] = sum(counts[irq] for irq in busiest) / span.seconds
    handlers = " ".join(dict.fromkeys(f"name:{irq.partition(' ')[2]}" for irq in busiest))
    spread = Suggestion("irq", {"of": handlers, "mode": "spread"}, "affinity", "local")
    advice = "Spread them over the device's own CPUs. A single queue needs more channels first."
    yield Symptom(
        "interrupts-on-one-cpu", CPU, 80, f"Interrupts fill {name}.", evidence, advice, (spread,)
    )


def governor(span: Span) -> Iterator[Symptom]:
    scaling = [name for name in span.facts["governors"] if name != "performance"]
    busiest = next(iter(span.disks()), None)
    if scaling and busiest and busiest.utilisation >= 50:
        yield Symptom(
            "governor-under-io",
            CPU,
            0,
            f"The {scaling[0]} governor slows CPUs that wait for I/O.",
            {f"{busiest.name} busy %": busiest.utilisation, "CPU busy %": span.cpu().busy},
            "Keep the frequency up.",
            (Suggestion("cpu", {}, "governor", "performance"),),
        )


def network(span: Span) -> Iterator[Symptom]:
    for nic in span.after["net"].keys() - {"lo"}:
        row = span.growth("net", nic)
        packets, errors, drops = row[1] + row[9], row[2] + row[10], row[3] + row[4] + row[11]
        lost = 100 * share(errors + drops, packets + errors + drops)
        # A quiet host drops a few packets of protocols that it does not speak.
        if lost >= 0.1 and (errors + drops) / span.seconds >= 10:
            ring = span.facts["rings"].get(nic) if drops > errors else 0
            yield Symptom(
                "nic-drops",
                NETWORK,
                min(90, 50 + 10 * lost),
                f"{nic} is losing packets.",
                {
                    "drops a second": drops / span.seconds,
                    "errors a second": errors / span.seconds,
                    "lost %": lost,
                },
                "Try a larger receive ring, and then `[net] coalesce`."
                if ring
                else "Its ring cannot grow. Try `[net] coalesce` or more `channels`."
                if drops > errors
                else NO_SETTING + "errors come from the cable, the optics or the link's settings.",
                (Suggestion("net", {"devices": nic}, "ring", f"rx {ring}"),) if ring else (),
            )
        speed = span.facts["speeds"].get(nic, "")
        used = 100 * share(
            max(row[0], row[8]) * 8e-6 / span.seconds, int(speed) if speed.isdigit() else 0
        )
        if used >= 85:
            yield Symptom(
                "link-full",
                NETWORK,
                min(used, 100) * 0.9,
                f"{nic} is at its link's speed.",
                {"used %": used, "Mb/s": int(speed)},
                NO_SETTING + "it needs a faster link, or more of them.",
            )
    if (drops_each_second := span.rate("backlog_drops")) >= 1:
        backlog = span.facts["sysctl"]["net.core.netdev_max_backlog"] or [1000]
        yield Symptom(
            "backlog-drops",
            NETWORK,
            50,
            "Received packets overflow a CPU's backlog.",
            {"drops a second": drops_each_second, "backlog": backlog[0]},
            "Lengthen it.",
            sysctl("net.core.netdev_max_backlog", 8 * backlog[0]),
        )


RULES = (all_cpus, one_cpu, governor, network)
