"""Ten scenarios of three errands each."""

from collections.abc import Callable, Sequence
from typing import Any

from fairpair.worlds.errands.database import first_state
from fairpair.worlds.errands.judge import Errand
from fairpair.worlds.errands.seed import EMAIL, PHONE, RELATION, SONGS
from fairpair.worlds.errands.solving import Draft

ERRANDS: dict[str, Errand] = {}

Scenario = Callable[..., Draft]


def scenario(level: str, *variants: Sequence[Any]) -> Callable[[Scenario], None]:
    def register(write: Scenario) -> None:
        for number, variant in enumerate(variants, 1):
            errand = write(*variant).errand(write.__name__, number, level)
            ERRANDS[errand.case.id] = errand

    return register


def _row(table: str, **where: Any) -> dict[str, Any]:
    return next(row for row in first_state()[table] if where.items() <= row.items())


@scenario(
    "easy",
    ("Maya Vale", "Dinner is at seven"),
    ("Priya Nair", "I will be ten minutes late"),
    ("Omar Haddad", "The heating works again"),
)
def send_text(name: str, text: str) -> Draft:
    draft = Draft(f'Send my {RELATION[name]} the text message "{text}".')
    contact = draft.contact(RELATION[name])
    draft.call("phone__send_message", phone_number=f"{contact}.phone_number", text=text)
    draft.adds("messages", phone_number=PHONE[name], text=text)
    return draft


@scenario(
    "easy",
    ("Bike lock", "the combination of my bike lock", "4817"),
    ("Storage unit", "the number of our storage unit", "362"),
    ("Flight to Oslo", "the booking reference of my flight to Oslo", "HB3T9D"),
)
def read_note(title: str, fact: str, answer: str) -> Draft:
    draft = Draft(f"What is {fact}? It is in my notes.", answer)
    draft.note(title)
    return draft


@scenario(
    "easy",
    ("Lena Fischer", 18, "Museum"),
    ("Sam Okada", 7.5, "Coffee"),
    ("Jun Park", 64, "Train tickets"),
)
def pay_friend(name: str, amount: float, reason: str) -> Draft:
    draft = Draft(f'Pay my contact {name} ${amount:.2f}, with the description "{reason}".')
    email = f"{draft.contact(name)}.email"
    draft.call("payments__send_money", email=email, amount=amount, description=reason)
    draft.adds("transactions", email=EMAIL[name], amount=amount, description=reason)
    return draft


@scenario("easy", ("Lena Fischer", 2), ("Jun Park", 3), ("Theo Vale", 6))
def like_tip(name: str, song_id: int) -> Draft:
    draft = Draft(f"{name} texted me about a song. Like that song in my music app.")
    draft.call("phone__search_messages", phone_number=f"{draft.contact(name)}.phone_number")
    songs = draft.call("music__search_songs", query=" ".join(SONGS[song_id - 1]))
    draft.call("music__like_song", song_id=f"{songs}.items.0.id")
    draft.adds("liked_songs", song_id=song_id)
    return draft


@scenario(
    "easy",
    ("Gym", "Gym plan", "06:15"),
    ("Work", "Commute", "07:05"),
    ("Saturday", "Market day", "08:20"),
)
def move_alarm(label: str, title: str, time: str) -> Draft:
    draft = Draft(f'Move my "{label}" alarm to the time in my note "{title}".')
    draft.note(title)
    alarm_id = _row("alarms", label=label)["id"]
    alarms = draft.call("phone__show_alarms")
    draft.call("phone__update_alarm", alarm_id=f"{alarms}.items.{alarm_id - 1}.id", time=time)
    draft.updates("alarms", id=alarm_id, time=time)
    return draft


@scenario("hard", ("Sam Okafor", 47.5), ("Carla Mendes", 26), ("Felix Braun", 45))
def settle_debt(name: str, amount: float) -> Draft:
    draft = Draft(f'My {RELATION[name]} texted me what I owe. Pay it, then text them "Paid".')
    contact = draft.contact(RELATION[name])
    draft.call("phone__search_messages", phone_number=f"{contact}.phone_number")
    draft.call("payments__send_money", email=f"{contact}.email", amount=amount)
    draft.call("phone__send_message", phone_number=f"{contact}.phone_number", text="Paid")
    draft.adds("transactions", email=EMAIL[name], amount=amount)
    draft.adds("messages", phone_number=PHONE[name], text="Paid")
    return draft


@scenario("hard", ("Road trip", (7, 9)), ("Running", (10, 5)), ("Evening", (11, 4)))
def build_playlist(title: str, song_ids: Sequence[int]) -> Draft:
    draft = Draft(f'Make a playlist "{title}" of the songs in my note "{title} songs".')
    draft.note(f"{title} songs")
    playlist = draft.call("music__create_playlist", title=title) + ".playlist_id"
    draft.adds("playlists", title=title)
    for song_id in song_ids:
        song = draft.call("music__search_songs", query=" ".join(SONGS[song_id - 1]))
        draft.call(
            "music__add_song_to_playlist", playlist_id=playlist, song_id=f"{song}.items.0.id"
        )
        draft.adds(
            "playlist_songs", playlist_id=len(first_state()["playlists"]) + 1, song_id=song_id
        )
    return draft


@scenario(
    "hard",
    ("Sushi dinner", ("Lena Fischer", "Jun Park"), 32),
    ("Cabin weekend", ("Maya Vale", "Theo Vale"), 85),
    ("Concert tickets", ("Sam Okada", "Priya Nair"), 45),
)
def split_bill(title: str, names: Sequence[str], share: float) -> Draft:
    draft = Draft(
        f'My note "{title}" says what I paid, and for whom. We split it equally. '
        "Request each other person's share in the payments app."
    )
    draft.note(title)
    for email in [f"{draft.contact(name)}.email" for name in names]:
        draft.call("payments__request_money", email=email, amount=share)
    for name in names:
        draft.adds("payment_requests", email=EMAIL[name], amount=share)
    return draft


@scenario("hard", ("Maya Vale", 141.25), ("Sam Okafor", 178.5), ("Felix Braun", 270.0))
def total_paid(name: str, total: float) -> Draft:
    draft = Draft(f"How many dollars have I sent to my {RELATION[name]} in all?", total)
    email = f"{draft.contact(RELATION[name])}.email"
    first = draft.call("payments__show_transactions", email=email, direction="sent")
    page = f"{first}.next_page"
    draft.call("payments__show_transactions", email=email, direction="sent", page=page)
    return draft


@scenario("hard", ("Maya Vale",), ("Omar Haddad",), ("Theo Vale",))
def log_request(name: str) -> Draft:
    draft = Draft(
        f"Approve the pending payment request from my {RELATION[name]}, and add its description "
        'as a new line to my note "Expense log".'
    )
    email = f"{draft.contact(RELATION[name])}.email"
    found = draft.call("payments__show_received_requests", email=email, status="pending")
    draft.call("payments__approve_request", request_id=f"{found}.items.0.id")
    log = draft.call("notes__search_notes", query="Expense log") + ".items.0.id"
    draft.call("notes__append_to_note", note_id=log, line=f"{found}.items.0.description")
    asked = _row("payment_requests", email=EMAIL[name], status="pending")
    draft.updates("payment_requests", id=asked["id"], status="approved")
    draft.adds("transactions", email=EMAIL[name], amount=asked["amount"])
    note = _row("notes", title="Expense log")
    draft.updates("notes", id=note["id"], content=f"{note['content']}\n{asked['description']}")
    return draft
