"""Does one job for the daemon: a JSON request on stdin, and a JSON answer on stdout."""

import gc
import json
import signal
import sys
from typing import Any

from tuneprof.daemon import jobs
from tuneprof.engine.context import Context
from tuneprof.engine.results import Result, plain
from tuneprof.errors import TuneprofError
from tuneprof.host import open_host


def answer(context: Context, job: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        context.give_reason(arguments.pop("message", None))
        found = jobs.JOBS[job](context, **arguments)
    except TuneprofError as error:
        return {"error": {"code": error.code, "message": str(error)}}
    fields: dict[str, Any] = plain(found)
    if isinstance(found, Result) and found.exit_code:
        code = "failed" if found.exit_code == 3 else "partial"
        fields["error"] = {"code": code, "message": found.failure_text()}
    return fields


if __name__ == "__main__":
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    request = json.load(sys.stdin)
    context = Context(open_host(), request["user"], for_root=request["for_root"])
    json.dump(answer(context, request["job"], request["arguments"]), sys.stdout)
