"""Who may ask for which job on the bus. A job that is in neither table is for nobody."""

from __future__ import annotations

from collections.abc import Mapping

# Anyone may ask for these. Their answers are screened by `commands/access.py`.
READING = frozenset({"list", "plan", "verify", "history"})
# Each with its polkit action.
WRITING = {
    "apply": "org.tuneprof.apply",
    "repair": "org.tuneprof.apply",
    "rollback": "org.tuneprof.rollback",
    "confirm": "org.tuneprof.confirm",
    "off": "org.tuneprof.off",
}
# The methods of com.redhat.tuned that a worker does for anyone.
TUNED_READING = frozenset(
    """active_profile post_loaded_profile profile_mode is_running recommend_profile profiles
    profiles2 profile_info verify_profile verify_profile_ignore_missing get_instances
    instance_get_devices get_all_plugins get_plugin_documentation get_plugin_hints""".split()
)


def is_for_anyone(job: str, arguments: Mapping[str, object]) -> bool:
    return arguments["method"] in TUNED_READING if job == "tuned" else job in READING
