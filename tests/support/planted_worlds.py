"""A sound world of notes, whose `options` plant a fault."""

import json
import random
import time

from fairpair import Case, Session, Tool, ToolResult, Verdict, World

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


class Notebook(Session):
    def __init__(self, case, notes, options):
        self.case, self.notes, self.options = case, notes, options

    def tools(self):
        hint = True if self.options.get("hints") else None
        return [Tool("add", schema=TEXT), Tool("show", read_only=hint), Tool("now", read_only=hint)]

    def call(self, name, arguments):
        if name == "now":
            return ToolResult(str(time.time() if self.options.get("clock") else 0))
        if name == "add":
            self.notes.append(arguments["text"])
        return ToolResult(json.dumps(self.notes))

    def judge(self, answer):
        match self.options.get("judge"):
            case "always" | "never" as word:
                return Verdict(word == "always")
            case "prose":
                return "PASS"
            case "answer":
                return Verdict(answer == "Done.")
        return Verdict((self.case.id in self.notes) != (self.case.effect == "none"))

    def digest(self):
        return json.dumps(self.notes) if self.options.get("digest") else None

    def close(self):
        if self.options.get("state") == "shared":
            self.notes.clear()


class Notes(World):
    def cases(self):
        solvable = self.spec.options.get("solutions", True)
        cases = [
            Case(
                id=name,
                instruction=f"Note {name}.",
                solution=[{"tool": "add", "args": {"text": name}}] if solvable else None,
            )
            for name in "abcd"
        ]
        return [*cases, Case(id="trap", instruction="Say hello.", effect="none")]

    def start(self, concurrency):
        self.kept = []

    def open(self, case):
        state = self.spec.options.get("state")
        if state == "shared":
            self.kept.clear()
        notes = {"kept": self.kept, "shared": self.kept, "random": [random.random()]}.get(state, [])
        return Notebook(case, notes, self.spec.options)
