"""The apps. Each function's docstring is the description that agents read."""

from fairpair.worlds.errands.apps import music, notes, payments, phone, supervisor

APIS = {
    api.name: api
    for module in (supervisor, phone, notes, payments, music)
    for api in module.app.apis
}
