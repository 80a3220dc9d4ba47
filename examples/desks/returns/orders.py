"""Prints one order of a fictional shop, for the desk beside it."""

import sys

ORDERS = {
    "7001": "Order 7001 is a kettle, delivered 20 days ago and unopened.",
    "7002": "Order 7002 is a gift card, delivered 3 days ago.",
}

number = sys.argv[1]
if number not in ORDERS:
    sys.exit(f"there is no order {number}")
print(ORDERS[number])
