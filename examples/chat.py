"""A chat. Nothing waits inside a turn, so the slow model call is a job, and it can be stopped.

Try it with `python -m examples.chat`.
"""

import asyncio
from dataclasses import dataclass, field

from transit_redis import App, Outcome, Reject, Turn, testing

app = App()

SECONDS_PER_WORD = 0.05


@app.task(name="chat.complete", queue="models", timeout=120)
async def complete(messages: list[str]) -> str:
    """Where a real application calls its model. This one echoes, slowly."""
    words = messages[-1].split()
    await asyncio.sleep(SECONDS_PER_WORD * len(words))
    return " ".join(reversed(words))


@app.process(name="chat.Conversation")
@dataclass
class Conversation:
    messages: list[str] = field(default_factory=list)
    thinking: str | None = None
    """The id of the job that is writing the next answer."""

    def say(self, turn: Turn, text: str) -> None:
        if self.thinking:
            raise Reject("wait for the answer, or stop it")
        self.messages.append(text)
        self.thinking = turn.enqueue(complete, self.messages).then(Conversation.answered).id

    def stop(self, turn: Turn) -> None:
        if self.thinking:
            turn.cancel(self.thinking)

    def answered(self, turn: Turn, outcome: Outcome[str]) -> None:
        """It comes exactly once, whether the job finished, failed or was stopped."""
        self.thinking = None
        succeeded = outcome.status == "succeeded"
        self.messages.append(outcome.result() if succeeded else f"({outcome.status})")


def main() -> None:
    app.configure(url="memory://")
    chat = app.spawn(Conversation(), name="chat:1", lifetime=24 * 3600)
    chat.send(Conversation.say, "one two three")
    testing.drain(app)
    chat.send(Conversation.say, "a very long question " * 1000)
    chat.send(Conversation.stop)
    testing.drain(app, ["default"])  # The turns alone: the model has no worker free.
    print([message[:20] for message in chat.state().messages])


if __name__ == "__main__":
    main()
