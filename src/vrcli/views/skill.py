"""What `vr skill` did."""

from vrcli.skill import Installed
from vrcli.views.screen import Screen

_SAID = {
    "written": "Wrote {}",
    "updated": "Updated {}",
    "current": "{} is up to date.",
    "kept": "Kept {}, which is not as vr wrote it. To replace it, delete it and run this again.",
}


def show_installed(screen: Screen, installed: Installed) -> None:
    """Say what became of each copy of the skill."""
    for path, done in installed.files.items():
        screen.line(_SAID[done].format(path))
    screen.line(("Next: ", "dim"), 'ask your assistant, "Why did you run that command?"')
