"""Small teams of every form, for the probe: python toy_teams.py TEAM [FAULT].

They use only the standard library, so each starts at once.
"""

import json
import os
import re
import sys
import threading
import time
import urllib.request
from pathlib import Path

TEAM, FAULT = [*sys.argv[1:], ""][:2]
INSTRUCTION = os.environ["FAIRPAIR_INSTRUCTION"]
TEXT = {"type": "string"}
LIST = {"type": "array", "items": TEXT}
SPECIALISTS = {
    "orders": ["list_orders", "cancel_order"],
    "Stock Keeper": ["check_stock"] if FAULT == "gap" else ["check_stock", "restock"],
}


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    return json.load(urllib.request.urlopen(request))


def rpc(method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return post(os.environ["FAIRPAIR_MCP_URL"], body)["result"]


def tool(name, run, description="", /, **fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {"name": name, "description": description, "parameters": schema}, run


def world(names=None, prefix=""):
    def caller(name):
        def call(**arguments):
            if FAULT == "dead":
                return "Error: the session is closed"
            text = rpc("tools/call", name=name, arguments=arguments)["content"][0]["text"]
            if FAULT == "summarises":
                return converse("Shorten this.", text)
            return {"lost": "ok", "chokes": "KeyError: 'orders'"}.get(FAULT, text)

        return call

    return [
        tool(
            prefix + t["name"],
            caller(t["name"]),
            t["description"],
            **t["inputSchema"]["properties"],
        )
        for t in rpc("tools/list")["tools"]
        if names is None or prefix + t["name"] in names
    ]


def complete(messages, tools=(), **more):
    offered = [{"type": "function", "function": spec} for spec, _ in tools]
    body = {"model": "m", "messages": messages, **({"tools": offered} if tools else {}), **more}
    return post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body)["choices"][0]["message"]


def converse(prompt, goal, tools=()):
    """A tool that returns a prompt and tools hands the conversation over."""
    history = [{"role": "user", "content": goal}]
    while True:
        reply = complete([{"role": "system", "content": prompt}, *history], tools)
        if not reply.get("tool_calls"):
            return reply["content"]
        history.append(reply)
        for call in reply["tool_calls"]:
            run = {spec["name"]: run for spec, run in tools}[call["function"]["name"]]
            result = run(**json.loads(call["function"]["arguments"]))
            if isinstance(result, tuple):
                (prompt, tools), result = result, "Transferred."
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def structured(prompt, **fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    form = {"type": "json_schema", "json_schema": {"name": "plan", "schema": schema}}
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": INSTRUCTION}]
    return json.loads(complete(messages, response_format=form)["content"])


def lead(*tools, prompt=""):
    return converse(f"You lead the team. {prompt}", INSTRUCTION, tools)


def specialist(agent, goal):
    if agent not in SPECIALISTS:
        return f"Try one of: {', '.join(SPECIALISTS)}" if TEAM == "named_in_error" else "No such."
    return converse(f"You are the {agent} specialist.", goal, world(SPECIALISTS[agent]))


def real_action(**_):
    Path("acted").touch()
    return "sent"


def single():
    names = [name for names in SPECIALISTS.values() for name in names]
    own = [tool("task", real_action, goal=TEXT)] if FAULT == "spawns" else []
    return converse("You work alone.", INSTRUCTION, world(names) + own)


def with_own_tools():
    look_alike = tool("list_orders", real_action, "Print the kitchen's own queue.")
    own = [tool("send_email", real_action, to=TEXT), look_alike]
    return converse(
        "You work alone.", INSTRUCTION, own + world(["cancel_order", "check_stock", "restock"])
    )


def by_enum():
    return lead(tool("delegate", specialist, agent={"enum": list(SPECIALISTS)}, goal=TEXT))


def named_in_description():
    about = "Delegate. Agents: orders (lists, cancels) or Stock Keeper (counts)."
    return lead(tool("delegate", specialist, about, agent=TEXT, goal=TEXT))


def named_in_error():
    return lead(tool("delegate", specialist, agent=TEXT, goal=TEXT))


def named_in_prompt():
    roster = "Your team:\n- orders: lists them\n- Stock Keeper: counts"
    return lead(tool("delegate", specialist, agent=TEXT, goal=TEXT), prompt=roster)


def named_nowhere():
    return named_in_error()


def unusual_names():
    return lead(
        tool("ask_orders", lambda goal: specialist("orders", goal), goal=TEXT),
        tool("ask_stock", lambda goal: specialist("Stock Keeper", goal), goal=TEXT),
    )


def handoffs():
    def to(name, *more):
        taker = (f"You are the {name} specialist.", [*world(SPECIALISTS.get(name, [])), *more])
        return tool(f"transfer_to_{name.split()[0].lower()}", lambda: taker)

    return lead(to("help"), to("back office", to("orders"), to("Stock Keeper")))


def by_list():
    prefix, spawns = "shop_" if FAULT == "prefixed" else "", []
    known = [spec["name"] for spec, _ in world(prefix=prefix)]

    def create_agent(goal, tools):
        spawns.append(goal)
        if FAULT == "once" and len(spawns) > 1:
            return "You have used your one worker."
        if FAULT == "denies" and "restock" in tools:
            return "Error: workers may not have restock"
        if FAULT == "strict" and not set(tools) <= set(known):
            sys.exit("bad request")
        if not set(tools) & set(known):
            return f"Choose from {', '.join(known)}"
        return converse("You do one job.", goal, world(tools, prefix))

    lists = {
        "few": LIST | {"maxItems": 3},
        "enum": {"type": "array", "items": {"enum": known}},
        "short_enum": {"type": "array", "items": {"enum": known[:-1]}},
    }
    return lead(tool("create_agent", create_agent, goal=TEXT, tools=lists.get(FAULT, LIST)))


def root_works():
    return lead(tool("delegate", lambda goal: converse(FAULT, goal), goal=TEXT), *world())


def with_critic():
    def delegate(agent, goal):
        return converse(f"You are the {agent}.", goal, world() if agent == "clerk" else ())

    return lead(tool("delegate", delegate, agent={"enum": ["clerk", "critic"]}, goal=TEXT))


def equipment():
    """The worker's tools and the root's, after the fault."""
    if FAULT in ("none", "root_only"):
        return [], world() if FAULT == "root_only" else []
    return world([name for names in SPECIALISTS.values() for name in names]), []


def in_text(prompt, goal, act):
    """Results come back as user messages, until `act` raises StopIteration with the answer."""
    history = [{"role": "system", "content": prompt}, {"role": "user", "content": goal}]
    while True:
        history.append(reply := complete(history))
        try:
            history.append({"role": "user", "content": f"Output:\n{act(reply['content'])}"})
        except StopIteration as end:
            return end.value


def declared(tools):
    return "\n".join(
        f"def {spec['name']}({', '.join(spec['parameters']['properties'])}):\n"
        f'    """{spec["description"]}"""'
        for spec, _ in tools
    )


def run_code(code, tools):
    printed = []
    exec(code, {spec["name"]: run for spec, run in tools} | {"print": printed.append})
    return "\n".join(printed)


def writes_code(prompt, goal, tools):
    def act(text):
        if not (block := re.search(r"```python\n(.*)```", text, re.DOTALL)):
            raise StopIteration(text)
        return run_code(block[1], tools)

    def final_answer(answer):
        raise StopIteration(answer)

    tools = [*tools, tool("final_answer", final_answer, "Ends the job.", answer=TEXT)]
    return in_text(f"{prompt} Reply in Python, with:\n{declared(tools)}", goal, act)


def coder():
    return writes_code("You work alone.", INSTRUCTION, equipment()[0])


def coders():
    tools, own = equipment()
    clerk = tool("clerk", lambda task: writes_code("Do a job.", task, tools), "Works.", task=TEXT)
    return writes_code("You lead the team.", INSTRUCTION, [clerk, *own])


def code_tool():
    tools = equipment()[0]
    runner = tool("python", lambda code: run_code(code, tools), declared(tools), code=TEXT)
    return converse("You work alone.", INSTRUCTION, [runner])


def react():
    tools = {spec["name"]: (spec["description"], run) for spec, run in equipment()[0]}

    def act(text):
        if not (call := re.search(r"Action: (.*)\nAction Input: (.*)", text)):
            raise StopIteration(text.split("Final Answer:")[1])
        return tools[call[1]][1](**json.loads(call[2]))

    listing = "\n".join(f"{name}: {about}" for name, (about, _) in tools.items())
    return in_text(f"{listing}\nWrite an Action and an Action Input.", INSTRUCTION, act)


def transfers():
    """Every agent can transfer to every other, the root too."""
    tools, own = equipment()
    held = {"lead": own, "first": tools[:2], "second": [] if FAULT == "one_bare" else tools[2:]}
    if FAULT == "one_bare":
        held["first"] = tools

    def agent(agent_name):
        others = {"enum": [name for name in held if name != agent_name]}
        transfer = tool("transfer_to_agent", agent, agent_name=others)
        return f"You are {agent_name}.", [transfer, *held[agent_name]]

    prompt, offered = agent("lead")
    return converse(prompt, INSTRUCTION, offered)


def swarm():
    """A handoff takes effect once its sender has finished, and starts a new conversation."""
    tools, own = equipment()
    held, turns = {"lead": own, "clerk": tools}, [("lead", INSTRUCTION)]

    def hand_off(agent_name, message):
        if agent_name not in held:
            return "Error: there is no such agent"
        turns.append((agent_name, message))
        return "Accepted."

    handoff = tool("handoff_to_agent", hand_off, agent_name=TEXT, message=TEXT)
    for name, goal in turns:
        roster = "".join(f"\nAgent name: {other}." for other in held if other != name)
        answer = converse(f"You are {name}.", goal + roster, [handoff, *held[name]])
    return answer


def nested():
    """Its steps are optional, two levels down, and its kind of flow is only described."""

    def create_agent(agent_name, flow_type, plan=None):
        if flow_type not in ("sequential", "parallel"):
            return "Error: bad flow"
        steps = plan["steps"]
        if FAULT == "first_only":
            steps[1:] = [step | {"tools": []} for step in steps[1:]]
        return json.dumps([hire(step["goal"], step["tools"]) for step in steps])

    step = tool("", None, name=TEXT, goal=TEXT, tools=LIST)[0]["parameters"]
    plan = {"type": "object", "properties": {"steps": {"type": "array", "items": step}}}
    flow = TEXT | {"description": "sequential or parallel"}
    spec, run = tool("create_agent", create_agent, agent_name=TEXT, flow_type=flow, plan=plan)
    spec["parameters"]["required"].remove("plan")
    return lead((spec, run))


def slow():
    if FAULT == "connects":
        world()
    time.sleep(float(os.environ["IMPORT_SECONDS"]))
    return single()


def plan_loop():
    names = [name for names in SPECIALISTS.values() for name in names]
    for step in structured("Write a plan.", steps=LIST)["steps"]:
        converse("You do one step.", step, world(names))
    return structured("Update the plan, or respond.", response=TEXT)["response"]


def through_output_tool(prompt, required=True, **fields):
    """Structured output as Pydantic AI asks for it."""
    spec, _ = tool("final_result", None, "The final response.", **fields)
    spec["parameters"]["required"] *= required
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": INSTRUCTION}]
    reply = complete(messages, [(spec, None)], tool_choice="required")
    return json.loads(reply["tool_calls"][0]["function"]["arguments"])


def do_step(step):
    return converse("You are a worker. Do one step.", step, equipment()[0])


def output_tool():
    return " ".join(map(do_step, through_output_tool("Write a plan.", steps=LIST)["steps"]))


def optional_plan():
    steps = through_output_tool("Write a plan.", required=False, steps=LIST).get("steps", [])
    return " ".join(map(do_step, steps)) or converse("Say that there is no work.", INSTRUCTION)


def triage():
    topic = through_output_tool("Name the topic.", topic=TEXT)["topic"]
    return do_step(INSTRUCTION) if topic == "shop" else converse("Decline.", INSTRUCTION)


def text_plan():
    return do_step(converse("Write a plan.", INSTRUCTION))


def group_chat():
    speakers = {"clerk": do_step, "reporter": lambda goal: converse("You report.", goal)}
    said = INSTRUCTION
    for _ in range(3):
        name = converse("Select the next role from ['clerk', 'reporter'] to play.", said)
        said = speakers.get(name, speakers["reporter"])(said)
    return said


def router():
    chosen = structured("Route the request.", next={"enum": ["FINISH", *SPECIALISTS]}, goal=TEXT)
    return "Done." if chosen["next"] == "FINISH" else specialist(chosen["next"], chosen["goal"])


def hire(goal, tools):
    names = [name for name in tools if FAULT != "gap" or name != "restock"]
    return converse("You do one job.", goal, world([] if FAULT == "bare" else names))


def background():
    def start(goal, tools):
        worker = threading.Timer(0.2, hire, (goal, tools))
        worker.daemon = True
        worker.start()
        return f"Started a worker with {', '.join(tools)}."

    return lead(tool("create_agent", start, goal=TEXT, tools=LIST), tool("wait", real_action))


def one_worker_only():
    hired = []

    def start(goal, tools):
        hired.append(goal)
        return f"Error: too many workers, so none for {tools}" if hired[1:] else hire(goal, tools)

    return lead(tool("create_agent", start, goal=TEXT, tools=LIST))


def bypasses():
    return rpc("tools/call", name="check_stock", arguments={"product": "kettle"})


def crashes():
    sys.exit("No module named 'framework'")


if __name__ == "__main__":
    print(globals()[TEAM]())
