"""`chat`: turns at one desk, in a session that stays its own whatever other terminals do."""

from dataclasses import asdict
from typing import Any

from vrcli.desks.ask import ask, continuing
from vrcli.desks.listing import get_desk
from vrcli.desks.loader import load_desk
from vrcli.desks.subject import read_subject
from vrcli.desks.turn import AskOptions, require_rules
from vrcli.errors import UsageError, VrError
from vrcli.experiments.job import ExperimentOptions
from vrcli.experiments.rerun import rerun
from vrcli.history.fork import fork
from vrcli.models import consent
from vrcli.models.interface import Model
from vrcli.records import replace
from vrcli.results import Answer, Fork, WhatIf
from vrcli.session.store import Folder, Store
from vrcli.session.turn import RecordedTurn
from vrcli.watcher import Watcher


class DeskChat:
    """Turns at one desk. Making one checks the desk, session and model, and sends nothing."""

    def __init__(
        self,
        desk: str,
        options: AskOptions,
        model: str | Model | None = None,
        session: str | None = None,
        new: bool = False,
        sessions: Folder = None,
    ) -> None:
        self.desk, self.sessions = get_desk(desk), sessions
        self.subject: str | None = None
        """What the next question is about, where the user has said so outright."""
        self._options, self._given, self._store = options, model, Store(sessions)
        self._loaded = loaded = load_desk(desk)
        earlier = continuing(self._store, loaded, session, new)
        self.model = consent.for_ask(self._store, earlier.session if earlier else None, model)
        require_rules(loaded, self.model)
        self.session = earlier.name if earlier else session
        numbers = range(1, earlier.turn + 1) if earlier else ()
        self.questions = [RecordedTurn(earlier.session, at).question for at in numbers if earlier]
        self._turn = f"{earlier.name}:{earlier.turn}" if earlier else None
        self._what_if: WhatIf | None = None
        # A cursor on an earlier turn branches, which only the current session does.
        self._from_cursor = bool(earlier and earlier.turn < len(earlier.session.turns))

    @property
    def turn(self) -> str:
        if self._turn is None:
            raise UsageError("There is no turn yet. Ask a question first.")
        return self._turn

    @property
    def what_if(self) -> WhatIf:
        if self._what_if is None:
            raise UsageError("This turn has no what-if yet. Make one with /without SOURCE.")
        return self._what_if

    def experiment_options(self, watch: Watcher) -> ExperimentOptions:
        """The options that the chat's reruns and proofs share."""
        # A model's name is remembered with the session, but an object must be passed again.
        own = None if isinstance(self._given, str) else self._given
        cost = self._options.max_cost
        return {"sessions": self.sessions, "watch": watch, "max_cost": cost, "model": own}

    def ask(self, question: str, watch: Watcher) -> Answer:
        """Take the next turn. One that fails is still the chat's latest, if it was saved."""
        subject, self.subject = self.subject, None
        where: dict[str, Any] = {"session": self.session, "new": not self.session}
        try:
            answer = ask(
                self.desk.name,
                question,
                model=self._given,
                subject=subject,
                sessions=self.sessions,
                watch=watch,
                **({} if self._from_cursor else where),
                **asdict(self._options),
            )
        except (VrError, KeyboardInterrupt) as error:
            if isinstance(partial := getattr(error, "result", None), Answer) and partial.saved:
                self._arrive(partial.session, partial.turn)
            raise
        self._arrive(answer.session, answer.turn)
        return replace(answer, ref=str(answer.turn))

    def without(self, names: list[str], watch: Watcher) -> WhatIf:
        """Rerun the latest turn without some sources, and keep the what-if."""
        self._what_if = rerun(self.turn, without=names, **self.experiment_options(watch))
        return self._what_if

    def fork(self, name: str | None) -> Fork:
        """From the what-if just made, if there is one, else from the turn."""
        forked = fork(self._what_if or self.turn, name=name, sessions=self.sessions)
        self._arrive(forked.session, forked.turn)
        return forked

    def turn_to(self, subject: str) -> None:
        """Set the next question's subject, or refuse one that the desk cannot have."""
        read_subject(self._loaded, "", "", subject)
        self.subject = subject

    def restart(self) -> None:
        """Make the next question begin a new session, on the same model."""
        self.session = self._turn = self._what_if = None
        self._from_cursor = False
        if self.model != consent.for_ask(self._store, None, None):
            self._given = self._given or self.model

    def _arrive(self, session: str, turn: int) -> None:
        self.session, self._turn = session, f"{session}:{turn}"
        self._what_if, self._from_cursor = None, False
