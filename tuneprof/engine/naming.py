"""From the SETTING that a user types to knobs."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from tuneprof.errors import BadValueError, UsageError, quoted, suggest
from tuneprof.journal.state import State
from tuneprof.plugin import Knob
from tuneprof.plugin.knob import MissingKnob
from tuneprof.plugin.registry import Registry


def live_knobs(setting: str, registry: Registry) -> list[Knob]:
    """Return this host's knobs with that id, name or path, or with names that match that glob."""
    if "\0" in setting:
        raise UsageError(f"{quoted(setting)} cannot name a setting")
    try:
        # A glob such as `*:governor` may match the knobs of several plugins.
        if setting.startswith("*"):
            return [knob for plugin in registry.all() for knob in plugin.named(setting)]
        for plugin in registry.all():
            if knobs := plugin.named(setting):
                return knobs
    except BadValueError as error:
        raise UsageError(f"{setting}: {error.message}", error.hint) from error
    knob = registry.knob(setting)
    return [] if isinstance(knob, MissingKnob) or knob.id != setting else [knob]


def required_knobs(setting: str, registry: Registry) -> list[Knob]:
    if knobs := live_knobs(setting, registry):
        return knobs
    raise no_such_setting(setting, registry, {})


def knobs_named(setting: str, registry: Registry, state: State) -> list[Knob]:
    """Return the live knobs of that name, and those in the journal whose device has gone."""
    knobs = {part.id: part for knob in live_knobs(setting, registry) for part in knob.parts()}
    remembered = {id: record.name for id, record in state.records.items()}
    remembered |= {
        id: override.name
        for id, override in (*state.overrides.items(), *state.temporary.overrides.items())
    }
    for id, name in remembered.items():
        if id not in knobs and (id == setting or fnmatchcase(name, setting)):
            knob = registry.knob(id, name)
            # A device that is present under a new name must not answer to its old one.
            if knob.name == name:
                knobs[id] = knob
    if not knobs:
        raise no_such_setting(setting, registry, remembered)
    return list(knobs.values())


def no_such_setting(setting: str, registry: Registry, remembered: Mapping[str, str]) -> UsageError:
    names = [knob.name for plugin in registry.all() for knob in plugin.knobs()]
    option = setting.rpartition(":")[2]
    if setting in (option, f"cpu:{option}") and sum(n.endswith(f":{option}") for n in names) > 1:
        hint = f"did you mean '*:{option}'?"  # Naming one device would mislead.
    else:
        hint = suggest(setting, [*remembered.values(), *names])
    return UsageError(f"this host has no setting {quoted(setting)}", hint)
