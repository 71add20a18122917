"""The state that every episode starts from. All of it is made up, and ids count from 1."""

from collections.abc import Sequence
from typing import Any

TODAY = "2025-06-16"
USER = {"name": "Robin Vale", "email": "robin.vale@example.com", "phone_number": "555-0100"}
PASSWORDS = {
    "music": "tR7-vinyl-q2",
    "notes": "m4Rg1n-note9",
    "payments": "c0in-Jar-58x",
    "phone": "d1aL-t0ne-k3",
}
OPENING_BALANCE = 1500.0

_PEOPLE = [
    ("Maya Vale", "sister"),
    ("Theo Vale", "brother"),
    ("Ingrid Vale", "mother"),
    ("Sam Okafor", "roommate"),
    ("Sam Okada", "coworker"),
    ("Priya Nair", "manager"),
    ("Lena Fischer", "friend"),
    ("Lena Fisher", "dentist"),
    ("Omar Haddad", "landlord"),
    ("Jun Park", "friend"),
    ("Carla Mendes", "neighbour"),
    ("Felix Braun", "coach"),
]
EMAIL = {name: f"{name.lower().replace(' ', '.')}@example.com" for name, _ in _PEOPLE}
PHONE = {name: f"555-01{number:02}" for number, (name, _) in enumerate(_PEOPLE, 11)}
RELATION = dict(_PEOPLE)

_MESSAGES = [
    ("Lena Fischer", "received", "You should hear Paper Lanterns by Mira Sol.", "06-01"),
    ("Lena Fisher", "received", "Your check-up is on 2 July at 09:30.", "06-02"),
    ("Jun Park", "received", "Song of the week: Night Ferry by The Harbour Lights.", "06-03"),
    ("Theo Vale", "received", "Listen to Slow Comet by Juniper Road, it is so good.", "06-04"),
    ("Sam Okafor", "received", "You owe me $42 for the groceries.", "06-05"),
    ("Sam Okada", "received", "You owe me $12 for lunch, no hurry.", "06-05"),
    ("Carla Mendes", "received", "The plants were $30, pay me when you can.", "06-06"),
    ("Felix Braun", "received", "That is $60 for this month's training.", "06-07"),
    ("Sam Okafor", "sent", "Does that include the coffee?", "06-08"),
    ("Sam Okafor", "received", "Oops, no. With the coffee you owe me $47.50.", "06-09"),
    ("Carla Mendes", "received", "I found the receipt: the plants were only $26.", "06-10"),
    ("Felix Braun", "received", "You missed a session, so make it $45.", "06-11"),
    ("Ingrid Vale", "received", "Call me on Sunday?", "06-12"),
]
_PAID = {
    "Maya Vale": [20.0, 14.5, 32.0, 8.25, 19.0, 41.0, 6.5],
    "Sam Okafor": [55.0, 12.75, 23.0, 9.5, 61.0, 17.25],
    "Felix Braun": [60.0, 60.0, 45.0, 15.0, 60.0, 30.0],
    "Sam Okada": [11.0, 13.5],
}
_TRANSACTIONS = [
    (EMAIL[name], "sent", amounts[turn], "Thanks", f"2025-05-{turn * 4 + 1:02}")
    for turn in range(7)
    for name, amounts in _PAID.items()
    if turn < len(amounts)
] + [
    (EMAIL["Maya Vale"], "received", 25.0, "Cinema", "2025-06-02"),
    (EMAIL["Sam Okafor"], "received", 18.0, "Pizza", "2025-06-03"),
    (EMAIL["Felix Braun"], "received", 10.0, "Refund", "2025-06-04"),
]
_REQUESTS = [
    ("Maya Vale", "received", 15.0, "Flowers", "approved"),
    ("Maya Vale", "received", 35.0, "Birthday present", "pending"),
    ("Sam Okada", "received", 9.0, "Office cake", "pending"),
    ("Omar Haddad", "received", 80.0, "Key replacement", "denied"),
    ("Omar Haddad", "received", 120.0, "Water bill", "pending"),
    ("Theo Vale", "received", 22.0, "Board game", "pending"),
    ("Lena Fisher", "received", 70.0, "Cleaning", "pending"),
    ("Jun Park", "sent", 16.0, "Taxi", "pending"),
]
SONGS = [
    ("Paper Lanterns", "The Tin Owls"),
    ("Paper Lanterns", "Mira Sol"),
    ("Night Ferry", "The Harbour Lights"),
    ("Night Ferry", "Dov Amsel"),
    ("Slow Comet", "Kite Season"),
    ("Slow Comet", "Juniper Road"),
    ("Gravel and Gold", "Juniper Road"),
    ("Open Window", "Mira Sol"),
    ("Open Window", "Kite Season"),
    ("Second Wind", "The Tin Owls"),
    ("Low Tide", "The Harbour Lights"),
    ("Quiet Engine", "Dov Amsel"),
    ("Uphill", "Kite Season"),
    ("Salt Air", "Mira Sol"),
]
NOTES = [
    ("Bike lock", "The combination is 4817."),
    ("Bike service", "Last done in March, at 2300 km."),
    ("Storage unit", "Our unit is number 362, on the second floor."),
    ("Flight to Lisbon", "Booking reference QX7K2M, seat 14C."),
    ("Flight to Oslo", "Booking reference HB3T9D, seat 22A."),
    ("Gym plan", "From next week, get up at 06:15."),
    ("Commute", "The train times changed: get up at 07:05."),
    ("Market day", "Stalls open early, so get up at 08:20."),
    ("Road trip songs", "Gravel and Gold by Juniper Road\nOpen Window by Kite Season"),
    ("Running songs", "Second Wind by The Tin Owls\nSlow Comet by Kite Season"),
    ("Evening songs", "Low Tide by The Harbour Lights\nNight Ferry by Dov Amsel"),
    ("Sushi dinner", "I paid $96 for myself, Lena Fischer and Jun Park."),
    ("Cabin weekend", "I paid $255 for myself, Maya Vale and Theo Vale."),
    ("Concert tickets", "I paid $135 for myself, Sam Okada and Priya Nair."),
    ("Expense log", "Flowers"),
    ("Expense ideas", "Cancel the magazine."),
]

# Each table's columns after `id`, and its rows.
TABLES: dict[str, tuple[str, Sequence[tuple[Any, ...]]]] = {
    "contacts": (
        "name, relationship, phone_number, email",
        [(name, relation, PHONE[name], EMAIL[name]) for name, relation in _PEOPLE],
    ),
    "messages": (
        "phone_number, direction, text, date",
        [(PHONE[name], way, text, f"2025-{day}") for name, way, text, day in _MESSAGES],
    ),
    "alarms": (
        "label, time, enabled",
        [("Gym", "06:45", 1), ("Work", "07:30", 1), ("Saturday", "09:00", 1), ("Nap", "15:00", 0)],
    ),
    "notes": ("title, content", NOTES),
    "transactions": ("email, direction, amount, description, date", _TRANSACTIONS),
    "payment_requests": (
        "email, direction, amount, description, status",
        [(EMAIL[name], *rest) for name, *rest in _REQUESTS],
    ),
    "songs": ("title, artist", SONGS),
    "liked_songs": ("song_id", [(8,), (11,)]),
    "playlists": ("title", [("Kitchen",), ("Focus",)]),
    "playlist_songs": ("playlist_id, song_id", [(1, 14), (1, 7), (2, 12), (2, 11)]),
}
