"""Which of the text that a layer was given may be published with it. Pure."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tuneprof.errors import Source
from tuneprof.plugin import Want
from tuneprof.profile.layer import Layer
from tuneprof.profile.model import Profile


def classified(
    profile: Profile, wants: Sequence[Want], skipped: Collection[Source], lends_variables: bool
) -> Layer:
    """A variable is public only if it feeds settings that anyone can read, and nothing else.

    A program that root has run may have printed anything, so its output never is.
    """
    layer = profile.library.layer
    if layer.private or layer.outputs:
        return layer._replace(private=True)
    own = [want for want in wants if want.source in profile.uses]
    closed = {want.source for want in own if want.knob.is_private()}
    idle = {want.source for want in own} - {want.source for want in own if not want.status}
    shown = profile.uses.keys() - idle - set(skipped)
    public = {name for source in shown for name in profile.uses[source]}
    public -= {name for source in closed for name in profile.uses[source]}
    if lends_variables:
        public.clear()
    if public >= layer.variables.keys():
        return layer
    return layer._replace(private=True, public_variables=sorted(public & layer.variables.keys()))
