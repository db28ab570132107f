"""One round of the agent's work. It runs in a process of its own, so the idle agent stays small.

It reads a request as JSON on standard input, and prints the answer.
"""

from __future__ import annotations

import json
import re
import signal
import sys
import time

from tuneprof import paths
from tuneprof.errors import EXIT_PARTIAL, BusyError, RefusedError, TuneprofError
from tuneprof.host import daemon_link
from tuneprof.journal import FORMAT
from tuneprof.journal.state import boot_clock
from tuneprof.kubernetes import report, steps
from tuneprof.kubernetes.node import AGENT, TunedNode, policies_on, spelled
from tuneprof.kubernetes.objects import ABSENT, Node, Object
from tuneprof.operations import ChangeError

_TAKEN_BACK = {
    "withdrawn": "it was taken back, because the roll-out stopped",
    "not ready": "it was taken back, because the node did not stay Ready",
    "reverted": "it was reverted before the agent could confirm it: the node was cut off or"
    " restarted, or someone there undid it",
}


class Round:
    def __init__(self, node: TunedNode, tuning: Object | None, facts: Node | None) -> None:
        """Without `tuning` and `facts`, it does only what cannot wait for the API server."""
        self._node, self._tuning, self._facts = node, tuning, facts
        self._answer = (tuning["spec"], facts) if tuning and facts else None
        self._notes = node.read_notes()
        self._has_changed = False

    def run(self) -> Object:
        """The answer has the `status` to report, if any, and when the next round is due."""
        obstacle = self._obstacle()
        answer: Object = {"may_watch": not obstacle, "due_in": None, "deadline_in": None}
        try:
            obstacle = obstacle or self._work()
        except TuneprofError as error:
            obstacle = self._node.public_lines(error)[0]
        state, attempt = self._node.state(), self._notes.attempt
        if state.unconfirmed and attempt:
            answer["deadline_in"] = state.unconfirmed.seconds_left(state.boot_id)
            answer["due_in"] = max(attempt.soak_ends - boot_clock(), 0)
        elif self._has_changed:
            answer["due_in"] = 0
        # A change with no soak is confirmed in a moment, and is reported then.
        is_passing = answer["due_in"] == 0 and not obstacle
        if self._tuning and self._facts and not is_passing:
            answer["status"] = report.status(
                self._node, self._tuning, self._facts, self._notes, obstacle
            )
        return answer

    def _obstacle(self) -> str:
        host = self._node.host
        if "tuneprof=off" in host.read_or("/proc/cmdline").split():
            return "the node has booted with tuneprof=off"
        stored = re.search(r'"format": ?([0-9]+)', host.read_or(paths.PUBLISHED))
        is_older = stored and int(stored[1]) < FORMAT
        if is_older and daemon_link.is_installed(host, daemon_link.BOOT_UNIT):
            return (
                "the node's own tuneprof is older, and could not read the journal after the agent"
            )
        return ""

    def _work(self) -> str:
        """Returns what it is waiting for, if anything."""
        node, notes = self._node, self._notes
        try:
            self._tune_this_boot()
            self._finish_attempt()
            if self._tuning is None or self._facts is None:
                return ""
            spec, state = self._tuning["spec"], node.state()
            notes.follow(self._tuning["metadata"]["uid"], spec, policies_on(state))
            change = steps.next_change(spec, policies_on(state), notes, time.time())
            if notes.attempt or not change:
                return ""
            if state.unconfirmed:
                return "an apply on the node is waiting to be confirmed"
            if not node.host.wake_daemon():
                return "tuneprof.service is not running on the node, so nothing could revert"
            self._begin(*change, spec, self._facts)
            return ""
        finally:
            node.save_notes(notes)

    def _tune_this_boot(self) -> None:
        node, state = self._node, self._node.state()
        has_lapsed = state.unconfirmed and not state.unconfirmed.seconds_left(state.boot_id)
        if state.missed_boot:
            node.perform("boot")
        elif has_lapsed or (state.unfinished and not state.unfinished.is_running()):
            node.perform("settle")
        if self._facts and self._facts.is_ready and self._notes.completed_boot != state.boot_id:
            if not daemon_link.is_enabled(node.host, daemon_link.BOOT_UNIT):
                node.perform("boot", completed=True)
            self._notes.completed_boot = state.boot_id

    def _finish_attempt(self) -> None:
        while attempt := self._notes.attempt:
            state = self._node.state()
            is_ours = bool(state.unconfirmed and state.reason and state.reason.user == AGENT)
            verdict = steps.judge(attempt, is_ours, policies_on(state), self._answer, boot_clock())
            if verdict == "wait":
                return
            if verdict == "kept":
                self._notes.keep(attempt)
            elif verdict == "confirm":
                self._confirm()
            else:
                if is_ours:
                    self._confirm(no=True)
                why = [_TAKEN_BACK[verdict]]
                self._notes.fail(attempt, why, why, time.time(), has_written=True)

    def _confirm(self, no: bool = False) -> None:
        try:
            self._node.perform("confirm", no=no)
        except RefusedError:
            if self._node.state().unconfirmed:  # Otherwise the deadline has come first.
                raise

    def _begin(self, layer: Object, candidate: Object, spec: Object, facts: Node) -> None:
        node, notes, policy = self._node, self._notes, layer["policy"]
        soak = candidate.get("soakSeconds", 0)
        attempt = steps.Attempt(policy, layer["revision"], candidate.get("id", ""))
        attempt.soak_ends, attempt.ready_since = boot_clock() + soak, facts.ready_since
        notes.attempt = attempt
        node.save_notes(notes)  # Whoever comes after a crash must know whose apply this is.
        seconds = soak + candidate.get("graceSeconds", steps.GRACE_SECONDS)
        is_removal = layer["revision"] == ABSENT
        reason = f"TuningPolicy {policy} " + ("has gone" if is_removal else layer["revision"])
        try:
            result = node.change("apply", layer, spec, confirm_within=seconds, message=reason)
            # A value that cannot go back before a reboot must not keep its layer there.
            if result.exit_code and not (is_removal and result.exit_code == EXIT_PARTIAL):
                if node.state().unconfirmed:
                    self._confirm(no=True)
                raise ChangeError(result)
        except BusyError:
            notes.attempt = None
            raise
        except TuneprofError as error:
            errors, has_written = spelled(str(error)).splitlines(), isinstance(error, ChangeError)
            notes.fail(attempt, errors, node.public_lines(error), time.time(), has_written)
        else:
            attempt.soak_ends = boot_clock() + soak
            notes.warnings[policy] = report.warnings_of(node, result)
        self._has_changed = True


def answer(request: Object) -> Object:
    node = TunedNode(request["root"], request["allow_scripts"])
    return Round(node, request["tuning"], request["node"] and Node(*request["node"])).run()


if __name__ == "__main__":
    try:
        reply = answer(json.load(sys.stdin))
    except (TuneprofError, OSError, json.JSONDecodeError) as failure:  # such as a full disk
        reply = {"error": str(failure)}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A round goes on though its agent has ended.
    print(json.dumps(reply))
