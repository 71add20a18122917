"""A small shop behind MCP, with a judge. Every framework's example runs in it."""

import copy
from typing import Any

from stdio_server import Json, Server

START: dict[str, Any] = {
    "orders": {
        "ord-101": {"company": "Harbour Cafe", "product": "kettle", "status": "shipped"},
        "ord-102": {"company": "Harbour Cafe", "product": "grinder", "status": "open"},
        "ord-103": {"company": "Hill Bakery", "product": "scale", "status": "open"},
    },
    "stock": {"kettle": 14, "grinder": 3, "scale": 0},
}
state = copy.deepcopy(START)
server = Server("shop")


@server.tool(read_only=True)
def list_orders(company: str) -> Json:
    """List a company's orders, with the id, product and status of each."""
    orders = [{"id": key, **order} for key, order in state["orders"].items()]
    return {"orders": [order for order in orders if company.lower() in order["company"].lower()]}


@server.tool(read_only=False)
def cancel_order(order_id: str) -> Json:
    """Cancel an order that is still open."""
    if state["orders"].get(order_id, {}).get("status") != "open":
        raise ValueError(f"there is no open order {order_id}")
    state["orders"][order_id]["status"] = "cancelled"
    return {"id": order_id, "status": "cancelled"}


@server.tool(read_only=True)
def check_stock(product: str) -> Json:
    """Count the units of a product in the warehouse."""
    return {"product": product, "units": _units(product)}


@server.tool(read_only=False)
def restock(product: str, units: int) -> Json:
    """Add units of a product to the warehouse."""
    state["stock"][product] = _units(product) + units
    return {"product": product, "units": state["stock"][product]}


@server.tool(read_only=True)
def evaluate(case: str, answer: str) -> Json:
    """The judge: the case's change was made and no other, and the answer is right."""
    wanted, says = copy.deepcopy(START), ""
    match case:
        case "cancel-grinder":
            wanted["orders"]["ord-102"]["status"] = "cancelled"
        case "restock-scales":
            wanted["stock"]["scale"] = 20
        case "count-kettles":
            says = "14"
        case _:
            raise ValueError(f"there is no case {case}")
    return {"success": state == wanted and says in answer}


def _units(product: str) -> int:
    if product not in state["stock"]:
        raise ValueError(f"the products are {', '.join(state['stock'])}")
    return int(state["stock"][product])


if __name__ == "__main__":
    server.run()
