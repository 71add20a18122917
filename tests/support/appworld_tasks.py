"""A script for AppWorld's Python: writes six tasks of our own to APPWORLD_ROOT, with solutions.

What it writes derives from AppWorld's protected code, and must never be committed.
"""

import json
import os
from pathlib import Path

from appworld.apps import get_all_apps
from appworld.collections.api_docs import ApiDocCollection
from appworld.collections.models import ModelCollection
from appworld.common.constants import DB_VERSION

ROOT = Path(os.environ["APPWORLD_ROOT"])
DATA = ROOT / "data"
NAME = {"first_name": "Robin", "last_name": "Vale", "email": "robin.vale@example.com"}
PERSON = {**NAME, "phone_number": "5550100199"}
PASSWORDS = {"simple_note": "n0te-Pass-71", "todoist": "t0do-Pass-38"}
NOTES = {"Garden": "Plant the beans", "Attic": "Fix the ladder", "Boat": "Sand the hull"}
PROJECTS = {"Taxes": "Find the receipts", "Choir": "Learn the alto part", "Move": "Book a van"}

EVALUATION = """\
def evaluate(test, public_data, private_data, main_user, models, ground_truth_answer):
    added = models.changed_records(private_data.model)[0]
    with test("the new record is right"):
        found = [[getattr(row, name) for name in private_data.fields] for row in added]
        test.case(found, "==", [private_data.wanted])
    with test("nothing else changed"):
        test.case(set(models.changed_model_names()) - set(private_data.may_change), "==", set())
"""
TESTS = [
    {"requirement": "the new record is right", "label": "no_op_fail"},
    {"requirement": "nothing else changed", "label": "no_op_pass"},
]


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))


def write_apps():
    (DATA / "base_dbs").mkdir(parents=True)
    models = ModelCollection.load(
        to_db_home_path=str(DATA / "base_dbs"), load_apps=list(get_all_apps()), create_db=True
    )
    for table in (models.admin.MainUser, models.supervisor.Supervisor):
        table(**PERSON, birthday="1988-03-09", sex="female").save()
    models.supervisor.Task(supervisor_id=1, instruction="See the case.").save()
    for app, password in PASSWORDS.items():
        getattr(models, app).User(**NAME, password=password, verified=True).save()
        models.supervisor.AccountPassword(
            supervisor_id=1, account_name=app, password=password
        ).save()
    for title, content in NOTES.items():
        models.simple_note.Note(user_id=1, title=title, content=content).save()
    for name, description in PROJECTS.items():
        project = models.todoist.Project(user_id=1, name=name, description=description)
        project.save()
        models.todoist.ProjectCollaboratorLink(project_id=project.id, user_id=1).save()
    for app, docs in ApiDocCollection.build(load_apps=tuple(get_all_apps(skip_admin=True))).items():
        marked = {name: {**doc, "canary_string": ""} for name, doc in docs.items()}
        write(DATA / "api_docs" / "standard" / f"{app}.json", marked)


def write_task(task_id, instruction, steps, **private):
    folder = DATA / "tasks" / task_id
    for app in get_all_apps():
        write(folder / "dbs" / f"{app}.jsonl", "")
    specs = {"instruction": instruction, "supervisor": PERSON, "datetime": "2023-06-01T09:00:00"}
    write(folder / "specs.json", {**specs, "db_version": DB_VERSION})
    counts = dict.fromkeys(["num_apis", "num_api_calls", "num_solution_code_lines"], 6)
    truth = {
        "metadata.json": {"mode": "minimal", "difficulty": 2, "num_apps": 2, **counts},
        "required_apps.json": list(PASSWORDS),
        "public_data.json": {},
        "private_data.json": private,
        "answer.json": None,
        "test_data.json": TESTS,
        "evaluation.py": EVALUATION,
    }
    for name, value in truth.items():
        write(folder / "ground_truth" / name, value)
    solution = [{"tool": "supervisor__show_account_passwords", "save": "accounts"}]
    for place, app in enumerate(PASSWORDS):
        account = {"username": NAME["email"], "password": f"$accounts.{place}.password"}
        solution.append({"tool": f"{app}__login", "args": account, "save": app})
    for tool, args, save in steps:
        token = f"${tool.partition('__')[0]}.access_token"
        solution.append({"tool": tool, "args": {**args, "access_token": token}, "save": save})
    solution.append({"tool": "supervisor__complete_task"})
    return {
        "id": task_id,
        "instruction": instruction,
        "scenario": task_id.partition("_")[0],
        "effect": "write",
        "required_tools": [steps[-1][0]],
        "solution": solution,
    }


def write_tasks():
    for number, (title, content) in enumerate(NOTES.items(), 1):
        yield write_task(
            f"toproject_{number}",
            f'Create a Todoist project "{title}", described by the text of my note "{title}".',
            [
                ("simple_note__search_notes", {"query": title}, "found"),
                ("simple_note__show_note", {"note_id": "$found.0.note_id"}, "note"),
                ("todoist__create_project", {"name": title, "description": "$note.content"}, None),
            ],
            model="todoist.Project",
            fields=["name", "description"],
            wanted=[title, content],
            may_change=["todoist.Project", "todoist.ProjectCollaboratorLink"],
        )
    for number, (name, description) in enumerate(PROJECTS.items(), 1):
        yield write_task(
            f"tonote_{number}",
            f'Save the description of my Todoist project "{name}" as a note titled "{name}".',
            [
                ("todoist__show_projects", {"query": name}, "found"),
                (
                    "simple_note__create_note",
                    {"title": name, "content": "$found.0.description"},
                    None,
                ),
            ],
            model="simple_note.Note",
            fields=["title", "content"],
            wanted=[name, description],
            may_change=["simple_note.Note"],
        )


if __name__ == "__main__":
    write_apps()
    cases = list(write_tasks())
    write(DATA / "datasets" / "own.txt", "\n".join(case["id"] for case in cases))
    write(ROOT / "cases.jsonl", "\n".join(map(json.dumps, cases)))
